# The hybrid paper's ablation "Cross-Attention": the whole model.
extends: hybrid
model: {fusion: cross_attention}
