# The hybrid on the paper's pair of backbones, Wav2Vec2 and Whisper, frozen and cut short.
extends: hybrid
model:
  semantic_backbone: openai/whisper-small
  semantic_layers: [3, 4, 5, 6]
  acoustic_backbone: facebook/wav2vec2-base-960h
  acoustic_layers: [2, 3, 4]
