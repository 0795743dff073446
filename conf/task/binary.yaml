# A custom foreground, such as cracks or defects.
name: binary
subject: object
size: 448
metrics: [iou, f1, mae, auc]
stretch: false
train_sets: []
test_sets: []
paper: {lr: 2.0e-4, epochs: 20, loss: bce_iou}  # recipe=paper: the EVP paper's values for camouflage
