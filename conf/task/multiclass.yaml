# Custom classes.
name: multiclass
subject: scene
size: 448  # of the sliding window
metrics: [miou, iou]
stretch: false
train_sets: []
test_sets: []
classes:
  names: ${oc.select:data.presets.names,null}  # null: the export's. For plain masks: in id order, or their number
  colours: ${oc.select:data.presets.colours,null}  # [[r,g,b],...]: for visualizations, and for color-coded masks
  ignore: ${oc.select:data.presets.ignore,255}  # the id of pixels with no label, or null
paper: {lr: 2.0e-4, epochs: 20, loss: cross_entropy}
strong: {loss: cross_entropy}
