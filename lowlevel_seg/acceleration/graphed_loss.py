"""Replays a loss and its gradients from a CUDA graph.

To autograd the result is one node, so gradient accumulation, clipping, schedulers and DDP need no special case.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from lowlevel_seg.acceleration.cuda_graphs import GraphedFunction
from lowlevel_seg.acceleration.precision import find_autocast_parameters

LossFunction = Callable[[Tensor, Tensor], Tensor]


class GraphedLoss:
    """Computes `loss_function(model(inputs), targets)`, with the model under `autocast_dtype` unless that is None."""

    def __init__(self, model: nn.Module, loss_function: LossFunction, autocast_dtype: torch.dtype | None) -> None:
        trainable_parameters = {
            name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad
        }
        self._parameters = list(trainable_parameters.values())
        # An alias shares its parameter's storage but has its own AccumulateGrad node, which DDP has not hooked.
        parameter_overrides: dict[str, Tensor] = {
            name: nn.Parameter(parameter.detach()) for name, parameter in trainable_parameters.items()
        }
        if autocast_dtype is not None:
            for name, parameter in find_autocast_parameters(model).items():
                if not parameter.requires_grad:  # Cast once, instead of in every step.
                    parameter_overrides[name] = parameter.detach().to(autocast_dtype)
        function = partial(_compute_loss_and_gradient, model, parameter_overrides, loss_function, autocast_dtype)
        self._graphed_function = GraphedFunction(function, model)

    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Return the scalar loss, differentiable with respect to the model's trainable parameters."""
        loss, flat_gradient = self._graphed_function(inputs, targets)
        return _AttachGradient.apply(loss, flat_gradient, *self._parameters)


def _compute_loss_and_gradient(
    model: nn.Module,
    parameter_overrides: dict[str, Tensor],
    loss_function: LossFunction,
    autocast_dtype: torch.dtype | None,
    inputs: Tensor,
    targets: Tensor,
) -> Sequence[Tensor]:
    device_type = inputs.device.type
    # autocast's cache would hold casts made before the capture, and the graph would never refresh them.
    with torch.autocast(device_type, autocast_dtype, enabled=autocast_dtype is not None, cache_enabled=False):
        logits = functional_call(model, parameter_overrides, (inputs,))
        loss = loss_function(logits.float(), targets.float())
    with torch.autocast(device_type, enabled=False):
        trainable_aliases = [alias for alias in parameter_overrides.values() if alias.requires_grad]
        gradients = torch.autograd.grad(loss, trainable_aliases)
        return loss.detach(), torch.cat([gradient.flatten() for gradient in gradients])


class _AttachGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, loss: Tensor, flat_gradient: Tensor, *parameters: Tensor) -> Tensor:
        ctx.flat_gradient = flat_gradient
        ctx.shapes = [parameter.shape for parameter in parameters]
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        # The product is new memory: a `.grad` that aliased the graph's output would be overwritten while accumulating.
        chunks = (ctx.flat_gradient * scale).split([shape.numel() for shape in ctx.shapes])
        return None, None, *(chunk.view(shape) for chunk, shape in zip(chunks, ctx.shapes, strict=True))
