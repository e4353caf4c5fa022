extends: paper-seteab-r4
model: {subsampling: 2}
