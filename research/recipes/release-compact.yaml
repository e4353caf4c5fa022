# The default model, taught by the bundled hybrid. It has the hybrid's clips and degraded copies, so the
# teacher's features are already cached.
extends: compact
labels: [angry, disgust, fear, happy, neutral, sad]
mix:
  cremad: {share: 0.32, degraded: 0.5, weights: {angry: 0.5, sad: 0.22}}
  emodb: {share: 0.1, degraded: 2, weights: {angry: 0.3, sad: 1.5}}
  resd: {share: 0.07, degraded: 0.4, weights: {angry: 0.3, sad: 1.5}}
  ysed: {share: 0.07, degraded: 0.8, weights: {angry: 0.3, sad: 1.5}}
  banglaser: {share: 0.08, degraded: 0.8, weights: {angry: 0.3, sad: 1.5}}
  javanese: {share: 0.06, limit: 800, degraded: 0.7, weights: {angry: 0.3, sad: 1.5}}
  indowave: {share: 0.02, degraded: 0.5}
  commonvoice: {share: 0.17, limit: 1500, degraded: 0.5}
  speechocean: {share: 0.05, limit: 500, degraded: 0.4}
  sarawak: {share: 0.08, degraded: 2}
  breton-chess: {share: 0.02, degraded: 2}
  emogator: {share: 0.02, limit: 700, labelled: false}
  noise: {share: 0.02}
  sounds: {share: 0.025, degraded: 0.5}
  ambience: {share: 0.01}
  music: {share: 0.01, degraded: 1}
  generated: {share: 0.03, limit: 300}
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 0.6, called_neutral: 0.92}
calibration: {offsets: {no_voice: 1}}
distillation: {teacher: hybrid, scores: 0.85, frames: 1, temperature: 0.7}
model: {dropout: 0}
class_weights: false
label_smoothing: 0.05
optimizer: muon
batch_size: 64
backbone_rate_factor: 0.7
weight_decay: 0.05
warmup: 0.04
clips_per_epoch: 19200
epochs: 20
max_seconds: 3.5
save_float16: true
augmentation:
  crop: 0.6
  shift: 1
  tempo: 0.6
  pitch: 0.4
  vocal_tract: 0.1
  masks: 0.15
  silence: 0.15
  room: 0.15
  noise: 0.3
  band_limit: 0.15
  codec: 0.25
  compression: 0.3
find_voice: false
score_validation: false
score_test: false
