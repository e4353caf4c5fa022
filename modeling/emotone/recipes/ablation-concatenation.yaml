# The hybrid paper's ablation "Simple Concatenation": both streams, joined frame by frame.
extends: hybrid-wav2vec2
model: {fusion: concatenation}
