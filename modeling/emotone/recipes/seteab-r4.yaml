# SETEAB at R = 4, for anyone's data. `steps` sets the number of epochs from the number of clips.
model: {type: seteab, subsampling: 4}
steps: 6000
learning_rate: 0.004
weight_decay: 0.05
label_smoothing: 0.1
class_weights: true
augmentation: {crop: 0.3, tempo: 0.7, pitch: 0.5, masks: 0.5, noise: 0.2}
