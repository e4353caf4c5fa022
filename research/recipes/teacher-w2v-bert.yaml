extends: teacher.yaml
model:
  semantic_backbone: null
  acoustic_backbone: facebook/w2v-bert-2.0
  acoustic_layers: [4, 5, 6, 9, 10, 15, 16]
