# The first two layers of Whisper-tiny, trained whole. It is the hybrid with one small stream and no MS-TCT.
model:
  type: emotone_hybrid
  acoustic_backbone: null
  semantic_backbone: openai/whisper-tiny
  semantic_layers: [2]
  trains_semantic: true
  semantic_units: 896
  temporal: relu
  pooling: attention
  frame_pooling: 2
  width: 192
  dropout: 0.1
  feature_dropout: 0
steps: 2000
max_seconds: 5
learning_rate: 0.002
backbone_rate_factor: 0.15
max_gradient_norm: 1
label_smoothing: 0.1
class_weights: true
augmentation: {crop: 0.3, tempo: 0.7, pitch: 0.5, masks: 0.5, noise: 0.2}
