format_version: 1
name: release-hybrid
seed: 0
model:
  type: emotone_hybrid
  semantic_backbone: openai/whisper-base
  semantic_layers:
  - 3
  - 4
  - 5
  - 6
  acoustic_backbone: facebook/w2v-bert-2.0
  acoustic_layers:
  - 4
  - 5
  frame_pooling: 4
  feature_dropout: 0.4
  pooling: mean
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
    share: 0.22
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
    share: 0.12
    limit: null
    labelled: true
    degraded: 2.0
    weights: {}
  breton-chess:
    share: 0.03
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
  certainty: 1.0
  called_neutral: 0.96
  degraded: 0.0
clips_per_epoch: 9000
max_seconds: 5.0
find_voice: false
augmentation:
  shift: 0.0
  pitch: 0.0
  speed: 0.0
  stretch: 0.0
  masks: 0.0
  crop: 0.25
  tempo: 0.0
  vocal_tract: 0.0
  silence: 0.0
  room: 0.0
  noise: 0.0
  band_limit: 0.0
  codec: 0.0
  compression: 0.0
epochs: 8
steps: 2000
batch_size: 96
gradient_accumulation: 1
precision: auto
optimizer: adamw
learning_rate: 0.0006
backbone_rate_factor: 1.0
betas:
- 0.9
- 0.98
weight_decay: 10.0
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
    angry: -0.5
    disgust: -1.5
    fear: -1.5
    happy: -0.5
    no_voice: 1.0
  softening: 1.3
save_float16: false
score_validation: false
score_test: false
push_to_hub: null
public: false
