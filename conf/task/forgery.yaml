name: forgery
subject: forgery
size: 256
metrics: [f1, auc, iou, false_positive_rate]
stretch: false
foreground_share: 0.1  # approximate; it initializes the light decoder's output bias
train_sets: [casia2]
test_sets: [casia1, imd2020]
paper: {lr: 5.0e-4, epochs: 50, loss: bce}
