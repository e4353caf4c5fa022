extends: teacher.yaml
model:
  acoustic_backbone: null
  semantic_backbone: openai/whisper-large-v3
  semantic_layers: [16, 20, 24, 28, 32]
