# The bundled hybrid. Ordinary speech anchors `neutral`, and the degraded copies keep a poor microphone or a
# room from coming to mean an emotion.
extends: hybrid
model:
  # Deviations over time tell corpora apart more than emotions.
  pooling: mean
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
class_weights: false
clips_per_epoch: 9000
epochs: 12
max_seconds: 5
