_target_: torch.optim.lr_scheduler.PolynomialLR
total_iters: null  # steps, not epochs; null: the run's step count
power: 0.9
