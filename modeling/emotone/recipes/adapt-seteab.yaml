# SETEAB on new labels. It is small enough to train whole.
# Generated sounds keep `no_voice` in practice while the rest moves.
base: seteab-r4
mix: {generated: {share: 0.1, limit: 240}}
steps: 600
fold_epochs: 8
batch_size: 16
max_seconds: 3
learning_rate: 0.001
label_smoothing: 0.1
augmentation: {crop: 0.3, tempo: 0.7, pitch: 0.5, masks: 0.5, noise: 0.2}
