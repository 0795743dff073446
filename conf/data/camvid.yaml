# CamVid's 11-class edition, as a substitute for Rainy WCity.
defaults: [_base, _self_]

kind: datasets
train: [camvid]
test: [camvid]
presets:
  names: [sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, bicyclist]
  colours: [[128, 128, 128], [128, 0, 0], [192, 192, 128], [128, 64, 128], [0, 0, 192], [128, 128, 0],
            [192, 128, 128], [64, 64, 128], [64, 0, 128], [64, 64, 0], [0, 128, 192]]
  ignore: 11
  labelled_fraction: 0.2  # as in Rainy WCity
