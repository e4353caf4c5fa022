# The bundled SETEAB for wordless bursts, taught by the bundled hybrid-bursts.
extends: seteab-r4
mix:
  emogator: {share: 0.92}
  commonvoice: {share: 0.008, limit: 600, labelled: false}
  resd: {share: 0.007, limit: 300, labelled: false}
  noise: {share: 0.02}
  ambience: {share: 0.005}
  music: {share: 0.01}
  generated: {share: 0.025, limit: 1800}
distillation: {teacher: hybrid-bursts, scores: 0.6, features: 2}
model: {dropout: 0}
class_weights: false
label_smoothing: 0
batch_size: 48
epochs: 20
average_epochs: 3
max_seconds: 3
augmentation: {crop: 0, tempo: 0.3, pitch: 0.3, masks: 0, silence: 0.05, room: 0.05, noise: 0.15, band_limit: 0.1, codec: 0.1}
find_voice: false
