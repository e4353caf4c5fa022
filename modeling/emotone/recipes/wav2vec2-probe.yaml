# The SETEAB paper's wav2vec 2.0 row, as EmoBox builds it: frozen, last layer, linear - ReLU - mean - linear.
model:
  type: emotone_hybrid
  semantic_backbone: null
  acoustic_backbone: facebook/wav2vec2-base-960h
  acoustic_layers: [12]
  temporal: relu
  pooling: mean
  frame_pooling: 1
  dropout: 0
  feature_dropout: 0
steps: 6000
learning_rate: 0.001
label_smoothing: 0.1
class_weights: true
