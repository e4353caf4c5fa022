# A hybrid on new labels: LoRA on the upper half of its acoustic layers, with the fusion and a new head.
# Generated sounds keep `no_voice` in practice while the rest moves.
base: hybrid
lora: {rank: 8, alpha: 16, dropout: 0}
mix: {generated: {share: 0.1, limit: 90}}
steps: 80
fold_epochs: 4
batch_size: 16
max_seconds: 6
learning_rate: 0.0005
max_gradient_norm: 1
label_smoothing: 0.1
augmentation: {crop: 0.5}
