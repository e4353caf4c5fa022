format_version: 1
name: release-hybrid-bursts
seed: 0
model:
  type: emotone_hybrid
  semantic_backbone: openai/whisper-small
  semantic_layers:
  - 3
  - 4
  - 5
  - 6
  acoustic_backbone: facebook/wav2vec2-base-960h
  acoustic_layers:
  - 2
  - 3
  - 4
  frame_pooling: 4
  feature_dropout: 0.4
  width: 160
base: null
lora: null
head_only: false
labels: null
fraction: 1.0
mix:
  emogator:
    share: 0.9
    limit: null
    labelled: true
    degraded: 0.1
  commonvoice:
    share: 0.01
    limit: 600
    labelled: false
    degraded: 0.0
  resd:
    share: 0.01
    limit: 300
    labelled: false
    degraded: 0.0
  noise:
    share: 0.025
    limit: null
    labelled: true
    degraded: 0.5
  ambience:
    share: 0.015
    limit: null
    labelled: true
    degraded: 0.0
  music:
    share: 0.01
    limit: null
    labelled: true
    degraded: 1.0
  generated:
    share: 0.03
    limit: 500
    labelled: true
    degraded: 0.0
anchor: null
clips_per_epoch: null
max_seconds: 3.0
find_voice: false
augmentation:
  shift: 0.0
  pitch: 0.0
  speed: 0.0
  stretch: 0.0
  masks: 0.0
  crop: 0.3
  tempo: 0.0
  silence: 0.0
  room: 0.0
  noise: 0.0
  band_limit: 0.0
  codec: 0.0
  compression: 0.0
epochs: 11
steps: 2000
batch_size: 64
gradient_accumulation: 1
precision: auto
optimizer: adamw
learning_rate: 0.002
backbone_rate_factor: 1.0
betas:
- 0.9
- 0.98
weight_decay: 0.5
max_gradient_norm: 1.0
warmup: 0.1
decay_per_epoch: null
label_smoothing: 0.1
focal_gamma: 0.0
class_weights: false
distillation: null
patience: null
monitor: ua
average_epochs: 3
calibration:
  offsets:
    no_voice: 2.0
  softening: 1.0
score_test: true
push_to_hub: null
