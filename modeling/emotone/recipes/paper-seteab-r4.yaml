# Section 3.1.2 of the SETEAB paper. It gives no last epoch; early stopping comes long before this one.
model: {type: seteab, subsampling: 4}
epochs: 300
batch_size: 32
max_seconds: 30
optimizer: adam
learning_rate: 0.001
betas: [0.93, 0.98]
weight_decay: 0.000001
decay_per_epoch: 0.98
label_smoothing: 0.1
patience: 20
augmentation: {shift: 0.2, pitch: 0.2, speed: 0.2, stretch: 0.2, masks: 0.2}
