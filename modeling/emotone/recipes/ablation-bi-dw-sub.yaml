# Table 2, "Bi-DW-Sub + BiF + SE-Res2": each direction has its own subsampling.
extends: seteab-r4
model: {subsampling: 2, subsample_each_direction: true}
