# The hybrid on Whisper-medium, for when accuracy matters more than time: twice the work for each clip.
extends: hybrid
model: {semantic_backbone: openai/whisper-medium, semantic_layers: [8, 9, 10, 11, 12, 13]}
