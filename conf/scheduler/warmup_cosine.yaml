_target_: lowlevel_seg.training.schedulers.create_warmup_cosine_scheduler
total_iters: null  # steps, not epochs; null: the run's step count
warm_up: 0.05  # the fraction of the steps in which the learning rate rises
