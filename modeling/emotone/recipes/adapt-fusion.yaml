# A hybrid on new labels, with its backbones frozen. They run once for each clip, so the folds cost little.
extends: adapt-hybrid
lora: null
epochs: 8
