name: defocus
subject: defocus
size: 320
metrics: [f_beta, mae, iou]
stretch: false
train_sets: [cuhk]
test_sets: [cuhk, dut]
paper: {lr: 2.0e-4, epochs: 50, loss: bce}
