# The default model, taught by the bundled hybrid. It is sized for `python -m research.distil` on a GPU.
extends: compact
labels: [angry, disgust, fear, happy, neutral, sad]
mix:
  cremad: {share: 0.25, weights: {sad: 0.5}}
  emodb: {share: 0.06}
  resd: {share: 0.12}
  ysed: {share: 0.08}
  banglaser: {share: 0.1}
  javanese: {share: 0.05}
  indowave: {share: 0.02}
  commonvoice: {share: 0.16, limit: 3500}
  speechocean: {share: 0.04, limit: 1000}
  sarawak: {share: 0.045}
  breton-chess: {share: 0.012}
  emogator: {share: 0.025, limit: 1500, labelled: false}
  noise: {share: 0.015}
  sounds: {share: 0.02}
  ambience: {share: 0.005}
  music: {share: 0.005}
  generated: {share: 0.02, limit: 600}
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 0.6, called_neutral: 0.9}
calibration: {offsets: {no_voice: 1}}
distillation: {teacher: hybrid, scores: 0.8, frames: 1, temperature: 0.7}
model: {dropout: 0}
class_weights: false
label_smoothing: 0.05
optimizer: muon
steps: 12000
batch_size: 320
backbone_rate_factor: 0.8
weight_decay: 0.06
warmup: 0.02
max_seconds: 4.5
save_float16: true
augmentation:
  crop: 0.5
  speed: 0.75
  pitch: 0.4
  vocal_tract: 0.5
  silence: 0.15
  room: 0.3
  noise: 0.35
  compression: 0.25
  band_limit: 0.15
  codec: 0.1
  tempo: 0
  masks: 0
find_voice: false
score_validation: false
score_test: false
