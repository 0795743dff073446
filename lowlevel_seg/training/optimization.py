"""Builds the optimizer and the learning-rate scheduler that a config selects."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.errors import InputError


@dataclass(frozen=True)
class OptimizationConfig:
    """Factories of an optimizer and its scheduler.

    A scheduler with a `total_iters` keyword steps after each optimizer step, and None there stands for the whole run.
    Any other scheduler steps after each epoch.
    """

    create_optimizer: Callable[[Iterable[Any]], Optimizer]
    create_scheduler: partial[LRScheduler]
    backbone_lr: float | None = None

    @classmethod
    def from_train_config(cls, config: TrainConfig) -> Self:
        """Resolve the `optimizer` and `scheduler` groups of `config`."""
        create_optimizer = instantiate(config.optimizer, _partial_=True)
        create_scheduler = instantiate(config.scheduler, _partial_=True)
        return cls(create_optimizer, create_scheduler, config.backbone_lr)

    def build_optimizer(
        self, parameters: Iterable[nn.Parameter], backbone: nn.Module, count_steps: Callable[[], int]
    ) -> OptimizerLRSchedulerConfig:
        """Return what `configure_optimizers` returns, for the trainable ones of `parameters`."""
        backbone_parameters = dict.fromkeys(backbone.parameters() if self.backbone_lr else ())
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in trainable if parameter not in backbone_parameters]}
        ]
        if backbone_parameters:
            groups.append({"params": list(backbone_parameters), "lr": self.backbone_lr})
        optimizer = self.create_optimizer(groups)
        if "total_iters" not in self.create_scheduler.keywords:
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": self.create_scheduler(optimizer)}}
        step_count = self.create_scheduler.keywords["total_iters"] or count_steps()
        scheduler = self.create_scheduler(optimizer, total_iters=step_count)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


def validate_optimization(config: TrainConfig) -> None:
    """Take one trial step, so that an invalid optimizer or scheduler setting fails before any weights are loaded."""
    try:
        optimization = OptimizationConfig.from_train_config(config)
        optimizer = optimization.create_optimizer([torch.zeros(1)])
        scheduler_arguments = {"total_iters": 2} if "total_iters" in config.scheduler else {}
        scheduler = optimization.create_scheduler(optimizer, **scheduler_arguments)
        optimizer.step()
        scheduler.step()
        min_lr = min(config.lr, config.backbone_lr or config.lr)
        if getattr(scheduler, "eta_min", 0) > min_lr:
            raise ValueError(f"a learning rate of {min_lr} would rise to scheduler.eta_min. Lower that too.")
    except (InstantiationException, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(f"The optimizer or scheduler settings are invalid: {str(error).splitlines()[0]}") from error
