name: camouflage
subject: camouflage
size: 352
metrics: [s_measure, e_measure, weighted_f, mae, e_max, e_adaptive, f_mean, f_max, f_adaptive, iou]
stretch: true
foreground_share: 0.1  # approximate; it initializes the light decoder's output bias
train_sets: [cod10k, camo]
test_sets: [camo, cod10k, chameleon]
paper: {lr: 2.0e-4, epochs: 20, loss: bce_iou}
