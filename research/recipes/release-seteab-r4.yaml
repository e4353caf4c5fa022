# The bundled SETEAB for speech, taught by the bundled hybrid on the hybrid's own clips and degraded copies.
extends: seteab-r4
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
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 0.5, called_neutral: 0.88}
calibration: {offsets: {no_voice: 1}, softening: 1.3}
model: {dropout: 0, normalization: robust}
optimizer: muon
distillation: {teacher: hybrid, scores: 0.7, frames: 1, temperature: 0.7}
weight_decay: 0.08
class_weights: false
label_smoothing: 0.05
clips_per_epoch: 19200
epochs: 28
average_epochs: 3
max_seconds: 3.5
augmentation:
  crop: 0.5
  shift: 1
  tempo: 0.7
  pitch: 0.7
  vocal_tract: 0.3
  masks: 0.2
  silence: 0.2
  room: 0.15
  noise: 0.3
  band_limit: 0.15
  codec: 0.3
  compression: 0.35
find_voice: false
score_validation: false
score_test: false
