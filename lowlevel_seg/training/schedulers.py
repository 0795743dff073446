"""Learning-rate schedules that torch lacks."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def create_warmup_cosine_scheduler(optimizer: Optimizer, total_iters: int, warm_up: float) -> LambdaLR:
    """Raise the learning rate linearly for the fraction `warm_up` of `total_iters` steps, then decay it to 0."""
    if not 0 <= warm_up < 1:
        raise ValueError(f"scheduler.warm_up={warm_up}, expected a fraction of the steps from 0 to below 1.")
    warm_up_steps = int(warm_up * total_iters)

    def compute_factor(step: int) -> float:
        if step < warm_up_steps:
            return (step + 1) / (warm_up_steps + 1)
        progress = min(1, (step - warm_up_steps) / (total_iters - warm_up_steps))
        return (1 + math.cos(math.pi * progress)) / 2

    return LambdaLR(optimizer, compute_factor)
