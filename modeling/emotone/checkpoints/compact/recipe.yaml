format_version: 1
name: release-compact
seed: 0
model:
  type: emotone_hybrid
  acoustic_backbone: null
  semantic_backbone: openai/whisper-tiny
  semantic_layers:
  - 2
  trains_semantic: true
  semantic_units: 896
  temporal: relu
  pooling: attention
  frame_pooling: 2
  width: 192
  dropout: 0
  feature_dropout: 0
base: null
lora: null
head_only: false
labels:
- angry
- disgust
- fear
- happy
- neutral
- sad
fraction: 1.0
mix:
  cremad:
    share: 0.32
    limit: null
    labelled: true
    degraded: 0.5
    weights:
      angry: 0.5
      sad: 0.22
  emodb:
    share: 0.1
    limit: null
    labelled: true
    degraded: 2.0
    weights:
      angry: 0.3
      sad: 1.5
  resd:
    share: 0.07
    limit: null
    labelled: true
    degraded: 0.4
    weights:
      angry: 0.3
      sad: 1.5
  ysed:
    share: 0.07
    limit: null
    labelled: true
    degraded: 0.8
    weights:
      angry: 0.3
      sad: 1.5
  banglaser:
    share: 0.08
    limit: null
    labelled: true
    degraded: 0.8
    weights:
      angry: 0.3
      sad: 1.5
  javanese:
    share: 0.06
    limit: 800
    labelled: true
    degraded: 0.7
    weights:
      angry: 0.3
      sad: 1.5
  indowave:
    share: 0.02
    limit: null
    labelled: true
    degraded: 0.5
    weights: {}
  commonvoice:
    share: 0.17
    limit: 1500
    labelled: true
    degraded: 0.5
    weights: {}
  speechocean:
    share: 0.05
    limit: 500
    labelled: true
    degraded: 0.4
    weights: {}
  sarawak:
    share: 0.08
    limit: null
    labelled: true
    degraded: 2.0
    weights: {}
  breton-chess:
    share: 0.02
    limit: null
    labelled: true
    degraded: 2.0
    weights: {}
  emogator:
    share: 0.02
    limit: 700
    labelled: false
    degraded: 0.0
    weights: {}
  noise:
    share: 0.02
    limit: null
    labelled: true
    degraded: 0.0
    weights: {}
  sounds:
    share: 0.025
    limit: null
    labelled: true
    degraded: 0.5
    weights: {}
  ambience:
    share: 0.01
    limit: null
    labelled: true
    degraded: 0.0
    weights: {}
  music:
    share: 0.01
    limit: null
    labelled: true
    degraded: 1.0
    weights: {}
  generated:
    share: 0.03
    limit: 300
    labelled: true
    degraded: 0.0
    weights: {}
anchor:
  corpus: commonvoice,speechocean,sarawak,breton-chess
  certainty: 0.6
  called_neutral: 0.92
  degraded: 0.0
clips_per_epoch: 19200
max_seconds: 3.5
find_voice: false
augmentation:
  shift: 1.0
  pitch: 0.4
  speed: 0.0
  stretch: 0.0
  masks: 0.15
  crop: 0.6
  tempo: 0.6
  vocal_tract: 0.1
  silence: 0.15
  room: 0.15
  noise: 0.3
  band_limit: 0.15
  codec: 0.25
  compression: 0.3
epochs: 20
steps: 2000
batch_size: 64
gradient_accumulation: 1
precision: auto
optimizer: muon
learning_rate: 0.002
backbone_rate_factor: 0.7
betas:
- 0.9
- 0.98
weight_decay: 0.05
max_gradient_norm: 1.0
warmup: 0.04
decay_per_epoch: null
label_smoothing: 0.05
focal_gamma: 0.0
class_weights: false
distillation:
  teacher: hybrid
  scores: 0.85
  features: 0.0
  frames: 1.0
  temperature: 0.7
patience: null
monitor: ua
average_epochs: 1
calibration:
  offsets:
    no_voice: 1.0
  softening: 1.0
save_float16: true
score_validation: false
score_test: false
push_to_hub: null
public: false
