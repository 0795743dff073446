defaults:
  - shadow
  - _self_

name: shadow_sbu
train_sets: [sbu]
test_sets: [sbu]
paper: {epochs: 20}
