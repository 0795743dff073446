# Generated scenes, seeded with split_seed.
defaults: [_base, _self_]

kind: synthetic
train_scenes: 128
test_scenes: 32
