# Table 2, "BiF": no subsampling and no SE-Res2Block.
extends: seteab-r4
model: {subsampling: 1, se_res2: false}
