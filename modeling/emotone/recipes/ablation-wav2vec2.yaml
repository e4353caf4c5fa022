# The hybrid paper's ablation "Wav2Vec 2.0 Base": the acoustic stream alone.
extends: hybrid-wav2vec2
model: {semantic_backbone: null}
