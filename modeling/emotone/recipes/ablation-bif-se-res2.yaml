# Table 2, "BiF + SE-Res2": no subsampling.
extends: seteab-r4
model: {subsampling: 1}
