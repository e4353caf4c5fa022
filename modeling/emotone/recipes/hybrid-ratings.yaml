# Ratings such as arousal from a few hundred clips: the bundled hybrid's fusion trains on, with new heads.
extends: hybrid
base: hybrid
model: {}
mix: {generated: {share: 0.1, limit: 90}}
steps: 500
learning_rate: 0.001
weight_decay: 0.3
rating_weight: 2
