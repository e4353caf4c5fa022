# The hybrid paper's ablation "Cross-Attention": the whole model.
extends: hybrid-wav2vec2
model: {fusion: cross_attention}
