# The bundled hybrid. Common Voice anchors `neutral`, and the degraded copies keep a poor microphone from
# coming to mean it.
extends: hybrid
# Deviations over time tell corpora apart more than emotions.
model: {pooling: mean}
labels: [angry, disgust, fear, happy, neutral, sad]
mix:
  cremad: {share: 0.48, degraded: 0.35}
  emodb: {share: 0.13, degraded: 3}
  resd: {share: 0.15, degraded: 0.5}
  commonvoice: {share: 0.06, limit: 1800, degraded: 0.35}
  noise: {share: 0.03, degraded: 0.5}
  ambience: {share: 0.015}
  music: {share: 0.015, degraded: 1}
  generated: {share: 0.04, limit: 420}
anchor: {corpus: commonvoice}
class_weights: false
clips_per_epoch: 8000
epochs: 9
max_seconds: 5
