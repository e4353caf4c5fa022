# The hybrid paper's ablation "Whisper ASR Only": the semantic stream alone.
extends: hybrid-wav2vec2
model: {acoustic_backbone: null}
