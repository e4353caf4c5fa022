# The hybrid paper's ablation "Simple Concatenation": both streams, joined frame by frame.
extends: hybrid
model: {fusion: concatenation}
