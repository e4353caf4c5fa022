extends: student.yaml
model: {type: seteab, subsampling: 4, dropout: 0, normalization: robust}
distillation: {teacher: student-hybrid, scores: 0.9, frames: 1, temperature: 2}
steps: 8000
batch_size: 256
learning_rate: 0.004
weight_decay: 0.06
