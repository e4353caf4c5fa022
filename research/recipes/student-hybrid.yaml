extends: student.yaml
model:
  type: emotone_hybrid
  semantic_backbone: openai/whisper-tiny
  semantic_layers: [2, 3]
  acoustic_backbone: facebook/w2v-bert-2.0
  acoustic_layers: [3, 4]
  acoustic_halved: true
  pooling: mean
  frame_pooling: 4
  dropout: 0.05
  feature_dropout: 0.1
lora: {rank: 40}
distillation: {teacher: "teacher-whisper,teacher-w2v-bert", scores: 0.9, frames: 1, temperature: 2}
steps: 4000
batch_size: 128
learning_rate: 0.001
backbone_rate_factor: 1
weight_decay: 0.1
