# The bundled SETEAB for wordless bursts, taught by the bundled hybrid-bursts.
extends: seteab-r4
mix:
  emogator: {share: 0.94}
  noise: {share: 0.02}
  ambience: {share: 0.005}
  music: {share: 0.01}
  generated: {share: 0.025, limit: 1200}
distillation: {teacher: hybrid-bursts, scores: 0.7, features: 2}
model: {dropout: 0}
class_weights: false
label_smoothing: 0
batch_size: 48
epochs: 18
max_seconds: 3
augmentation: {crop: 0, tempo: 0.3, pitch: 0.3, masks: 0, silence: 0.05, room: 0.05, noise: 0.15, band_limit: 0.1, codec: 0.1}
