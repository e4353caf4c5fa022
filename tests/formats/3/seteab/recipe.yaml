format_version: 1
name: seteab-r4
seed: 0
model:
  type: seteab
  subsampling: 4
  hidden_size: 4
  num_levels: 2
  normalization: robust
base: null
lora: null
head_only: false
labels: null
fraction: 1.0
mix:
  generated:
    share: 0.2
    limit: 6
    labelled: true
    degraded: 0.0
anchor: null
clips_per_epoch: null
max_seconds: 1.0
augmentation:
  shift: 0.0
  pitch: 0.0
  speed: 0.0
  stretch: 0.0
  masks: 0.0
  crop: 0.0
  tempo: 0.0
  vocal_tract: 0.0
  silence: 0.0
  room: 0.0
  noise: 0.0
  band_limit: 0.0
  codec: 0.0
  compression: 0.0
epochs: 4
steps: 6000
batch_size: 6
gradient_accumulation: 1
precision: float32
optimizer: adamw
learning_rate: 0.01
backbone_rate_factor: 1.0
betas:
- 0.9
- 0.98
weight_decay: 0.05
max_gradient_norm: 0.0
warmup: 0.1
decay_per_epoch: null
label_smoothing: 0.1
focal_gamma: 0.0
class_weights: true
distillation: null
patience: null
monitor: ua
average_epochs: 1
calibration:
  offsets: {}
  softening: 1.0
save_float16: false
score_test: true
push_to_hub: null
public: false
