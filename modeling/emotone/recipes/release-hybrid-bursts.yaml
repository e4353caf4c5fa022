# The bundled hybrid for wordless bursts.
extends: hybrid
model: {width: 160, feature_dropout: 0.3}
mix:
  emogator: {share: 0.95}
  noise: {share: 0.015}
  ambience: {share: 0.005}
  music: {share: 0.005}
  generated: {share: 0.025, limit: 420}
class_weights: false
batch_size: 64
epochs: 10
weight_decay: 0.5
augmentation: {crop: 0.3}
