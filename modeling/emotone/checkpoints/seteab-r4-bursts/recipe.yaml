format_version: 1
name: release-seteab-r4-bursts
seed: 0
model:
  type: seteab
  subsampling: 4
  dropout: 0
base: null
lora: null
head_only: false
labels: null
fraction: 1.0
mix:
  emogator:
    share: 0.92
    limit: null
    labelled: true
    degraded: 0.0
  commonvoice:
    share: 0.008
    limit: 600
    labelled: false
    degraded: 0.0
  resd:
    share: 0.007
    limit: 300
    labelled: false
    degraded: 0.0
  noise:
    share: 0.02
    limit: null
    labelled: true
    degraded: 0.0
  ambience:
    share: 0.005
    limit: null
    labelled: true
    degraded: 0.0
  music:
    share: 0.01
    limit: null
    labelled: true
    degraded: 0.0
  generated:
    share: 0.025
    limit: 1800
    labelled: true
    degraded: 0.0
anchor: null
clips_per_epoch: null
max_seconds: 3.0
find_voice: false
augmentation:
  shift: 0.0
  pitch: 0.3
  speed: 0.0
  stretch: 0.0
  masks: 0.0
  crop: 0.0
  tempo: 0.3
  vocal_tract: 0.0
  silence: 0.05
  room: 0.05
  noise: 0.15
  band_limit: 0.1
  codec: 0.1
  compression: 0.0
epochs: 20
steps: 6000
batch_size: 48
gradient_accumulation: 1
precision: auto
optimizer: adamw
learning_rate: 0.004
backbone_rate_factor: 1.0
betas:
- 0.9
- 0.98
weight_decay: 0.05
max_gradient_norm: 0.0
warmup: 0.1
decay_per_epoch: null
label_smoothing: 0.0
focal_gamma: 0.0
class_weights: false
distillation:
  teacher: hybrid-bursts
  scores: 0.6
  features: 2.0
  temperature: 1.0
patience: null
monitor: ua
average_epochs: 3
calibration:
  offsets: {}
  softening: 1.0
score_test: true
push_to_hub: null
