format_version: 1
name: release-seteab-r4
seed: 0
model:
  type: seteab
  subsampling: 4
  dropout: 0
  normalization: robust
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
  certainty: 0.5
  called_neutral: 0.88
  degraded: 0.0
clips_per_epoch: 19200
max_seconds: 3.5
find_voice: false
augmentation:
  shift: 1.0
  pitch: 0.7
  speed: 0.0
  stretch: 0.0
  masks: 0.2
  crop: 0.5
  tempo: 0.7
  vocal_tract: 0.3
  silence: 0.2
  room: 0.15
  noise: 0.3
  band_limit: 0.15
  codec: 0.3
  compression: 0.35
epochs: 28
steps: 6000
batch_size: 32
gradient_accumulation: 1
precision: auto
optimizer: muon
learning_rate: 0.004
backbone_rate_factor: 1.0
betas:
- 0.9
- 0.98
weight_decay: 0.08
max_gradient_norm: 0.0
warmup: 0.1
decay_per_epoch: null
label_smoothing: 0.05
focal_gamma: 0.0
class_weights: false
distillation:
  teacher: hybrid
  scores: 0.7
  features: 0.0
  frames: 1.0
  temperature: 0.7
patience: null
monitor: ua
average_epochs: 3
calibration:
  offsets:
    no_voice: 1.0
  softening: 1.3
save_float16: false
score_validation: false
score_test: false
push_to_hub: null
public: false
