_target_: torch.optim.SGD
lr: ${lr}
momentum: 0.9
weight_decay: 5.0e-4
