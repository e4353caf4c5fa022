# Only the last linear layer learns, so embeddings and `no_voice` stay exactly as they were. Suits any base.
base: hybrid
head_only: true
steps: 300
batch_size: 16
learning_rate: 0.01
label_smoothing: 0.1
class_weights: true
augmentation: {crop: 0.5}
