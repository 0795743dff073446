name: rain
subject: street
size: 769  # of a training crop, and of the sliding window
metrics: [miou, iou]
stretch: false
train_sets: [rainy_wcity]
test_sets: [rainy_wcity]
# Rainy WCity has 18 classes, whose names and colours are not public. data=camvid defines its own classes.
classes:
  names: ${oc.select:data.presets.names,18}  # in the order of their ids, or just their number
  colours: ${oc.select:data.presets.colours,null}  # [[r,g,b],...]: for visualizations, and for color-coded masks
  ignore: ${oc.select:data.presets.ignore,255}  # the id of pixels with no label, or null
paper: {lr: 1.0e-2, epochs: 200, loss: ohem, batch_size: 2}
strong: {loss: cross_entropy}
