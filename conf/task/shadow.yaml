name: shadow
subject: shadow
size: 400
metrics: [ber, shadow_error, non_shadow_error, iou]
stretch: false
train_sets: [istd]
test_sets: [istd]
paper: {lr: 5.0e-4, epochs: 50, loss: balanced_bce}
strong: {loss: balanced_bce}  # BER weights both classes equally, so the loss must too
