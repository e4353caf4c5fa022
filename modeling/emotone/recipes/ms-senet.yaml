# MS-SENet: multi-scale convolutions on 39 MFCCs, before a TIM-Net of 10 levels.
extends: timnet
model: {multi_scale: true, num_levels: 10}
