# What the teachers share. They learn from labels alone, and so hear more of the emotional corpora.
extends: student.yaml
mix:
  cremad: {share: 0.36}
  commonvoice: {share: 0.05}
  speechocean: {share: 0.015}
  sarawak: {share: 0.03}
  emogator: {share: 0}
  noise: {share: 0}
  sounds: {share: 0}
  ambience: {share: 0}
  music: {share: 0}
  generated: {share: 0}
anchor: {certainty: 0.5}
model: {type: emotone_hybrid, temporal: relu, pooling: mean, width: 256, frame_pooling: 4, feature_dropout: 0.3}
lora: {rank: 16}
optimizer: adamw
steps: 500
batch_size: 64
learning_rate: 0.001
backbone_rate_factor: 0.4
weight_decay: 0.1
warmup: 0.1
label_smoothing: 0.05
augmentation: {room: 0.25, noise: 0.25, band_limit: 0.1}
