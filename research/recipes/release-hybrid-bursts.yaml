# The bundled hybrid for wordless bursts. Without some speech, it would take words for no voice at all.
extends: hybrid-wav2vec2
model: {width: 160, feature_dropout: 0.4}
mix:
  emogator: {share: 0.9, degraded: 0.1}
  commonvoice: {share: 0.01, limit: 600, labelled: false}
  resd: {share: 0.01, limit: 300, labelled: false}
  noise: {share: 0.025, degraded: 0.5}
  ambience: {share: 0.015}
  music: {share: 0.01, degraded: 1}
  generated: {share: 0.03, limit: 500}
# The voice threshold is raised to reject unfamiliar sounds. Validation bursts still pass it.
calibration: {offsets: {no_voice: 2}}
class_weights: false
batch_size: 64
epochs: 11
weight_decay: 0.5
max_seconds: 3
augmentation: {crop: 0.3}
find_voice: false
