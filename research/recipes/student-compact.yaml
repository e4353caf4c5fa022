extends: student.yaml
model: {type: emotone_hybrid, acoustic_backbone: null, semantic_backbone: openai/whisper-tiny, semantic_layers: [2], trains_semantic: true, semantic_units: 896, temporal: relu, pooling: attention, frame_pooling: 2, width: 192, dropout: 0, feature_dropout: 0}
distillation: {teacher: student-hybrid, scores: 0.95, frames: 1, temperature: 2}
steps: 10000
batch_size: 256
learning_rate: 0.002
backbone_rate_factor: 0.7
weight_decay: 0.06
save_float16: true
