# The hybrid for anyone's data: both backbones frozen and cut short, so each runs once for each clip.
model:
  type: emotone_hybrid
  semantic_backbone: openai/whisper-base
  semantic_layers: [3, 4, 5, 6]
  acoustic_backbone: facebook/w2v-bert-2.0
  acoustic_layers: [4, 5]
  frame_pooling: 4
  feature_dropout: 0.4
steps: 2000
learning_rate: 0.002
weight_decay: 1
max_gradient_norm: 1
label_smoothing: 0.1
class_weights: true
average_epochs: 3
augmentation: {crop: 0.5}
