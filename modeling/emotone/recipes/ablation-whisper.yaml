# The hybrid paper's ablation "Whisper ASR Only": the semantic stream alone.
extends: hybrid
model: {acoustic_backbone: null}
