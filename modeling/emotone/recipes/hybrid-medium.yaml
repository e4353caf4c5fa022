# The hybrid on Whisper-medium, a download of 3 GB, at about twice the work for each clip.
extends: hybrid-wav2vec2
model: {semantic_backbone: openai/whisper-medium, semantic_layers: [8, 9, 10, 11, 12, 13]}
