# A hybrid on new labels, with its backbones frozen. They run once for each clip, so the folds cost little.
extends: adapt-hybrid
lora: null
mix: {generated: {limit: 30}}
steps: 300
fold_epochs: 8
