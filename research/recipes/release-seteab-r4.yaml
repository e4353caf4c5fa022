# The bundled SETEAB for speech. It takes its lessons beside the default model, from the same teacher.
extends: release-compact.yaml
model: {type: seteab, subsampling: 4, dropout: 0, normalization: robust}
anchor: {certainty: 0.5, called_neutral: 0.88}
calibration: {softening: 1.3}
distillation: {frames: 0.7}
learning_rate: 0.004
weight_decay: 0.05
save_float16: false
