# The compact model on new labels. It trains whole, and its pretrained layers move slowly.
# Generated sounds keep `no_voice` in practice while the rest moves.
base: compact
mix: {generated: {share: 0.1, limit: 240}}
steps: 200
fold_epochs: 3
batch_size: 16
max_seconds: 3
learning_rate: 0.001
backbone_rate_factor: 0.1
max_gradient_norm: 1
label_smoothing: 0.1
augmentation: {crop: 0.3, tempo: 0.7, pitch: 0.5, masks: 0.5, noise: 0.2}
