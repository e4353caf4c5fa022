# Sections 2.4 and 3 of the hybrid's paper. It gives no width for the fusion; this is the backbones'.
model:
  type: emotone_hybrid
  semantic_backbone: openai/whisper-small
  semantic_layers: [12]
  acoustic_backbone: facebook/wav2vec2-base
  acoustic_layers: [12]
  trainable_layers: 6
  width: 768
  attention_heads: 8
  frame_pooling: 1
  pooling: mean
  dropout: 0.3
  feature_dropout: 0
  trim_silence: true
epochs: 200
batch_size: 64
learning_rate: 0.0001
betas: [0.9, 0.999]
warmup: 0
focal_gamma: 2
class_weights: true
patience: 15
monitor: loss
