# The default model, taught by the bundled hybrid. It has the hybrid's clips and degraded copies, so the
# teacher's features are already cached.
extends: compact
labels: [angry, disgust, fear, happy, neutral, sad]
mix:
  cremad: {share: 0.28, degraded: 0.5}
  emodb: {share: 0.08, degraded: 2}
  resd: {share: 0.08, degraded: 0.4}
  ysed: {share: 0.07, degraded: 0.8}
  banglaser: {share: 0.09, degraded: 0.8}
  javanese: {share: 0.05, limit: 800, degraded: 0.7}
  indowave: {share: 0.02, degraded: 0.5}
  commonvoice: {share: 0.1, limit: 1500, degraded: 0.5}
  speechocean: {share: 0.03, limit: 500, degraded: 0.4}
  sarawak: {share: 0.06, degraded: 2}
  breton-chess: {share: 0.015, degraded: 2}
  # A laugh or a sigh is a voice too.
  emogator: {share: 0.02, limit: 700, labelled: false}
  noise: {share: 0.02}
  sounds: {share: 0.025, degraded: 0.5}
  ambience: {share: 0.01}
  music: {share: 0.01, degraded: 1}
  generated: {share: 0.03, limit: 300}
anchor: {corpus: "commonvoice,speechocean,sarawak,breton-chess", certainty: 0.35, called_neutral: 0.85}
distillation: {teacher: hybrid, scores: 0.7, frames: 2}
model: {dropout: 0}
class_weights: false
label_smoothing: 0.05
weight_decay: 0.05
warmup: 0.04
clips_per_epoch: 19200
epochs: 12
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
