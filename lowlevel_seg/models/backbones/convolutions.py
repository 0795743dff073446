"""MiT's two convolutions, computed with less time or memory than `nn.Conv2d` takes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.backbones.tokens import Grid


def apply_spatial_reduction(convolution: nn.Conv2d, tokens: Tensor, grid: Grid) -> Tensor:
    """Apply a convolution whose stride equals its kernel size to tokens (B, h * w, C), as one matrix product."""
    stride = convolution.stride[0]
    row_count = grid[0] // stride
    column_count = grid[1] // stride
    cropped = tokens.unflatten(1, grid)[:, : row_count * stride, : column_count * stride]
    patches = cropped.unflatten(2, (column_count, stride)).unflatten(1, (row_count, stride)).transpose(2, 3)
    patches = patches.flatten(3).flatten(1, 2)  # (B, row_count * column_count, stride * stride * C)
    return F.linear(patches, convolution.weight.permute(0, 2, 3, 1).flatten(1), convolution.bias)


def apply_depthwise_convolution(convolution: nn.Conv2d, feature_map: Tensor) -> Tensor:
    """Apply a 3x3 depthwise convolution with padding 1 to (B, C, h, w)."""
    if feature_map.requires_grad and not convolution.weight.requires_grad:
        return _FrozenDepthwiseConvolution.apply(feature_map, convolution.weight, convolution.bias)
    return convolution(feature_map)


class _FrozenDepthwiseConvolution(torch.autograd.Function):
    """Saves only the weight. PyTorch also saves the input, which here is a quarter of a training step's memory."""

    @staticmethod
    def forward(ctx: Any, feature_map: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return F.conv2d(feature_map, weight, bias, padding=1, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (weight,) = ctx.saved_tensors
        return F.conv2d(gradient, weight.flip(2, 3).to(gradient.dtype), padding=1, groups=len(weight)), None, None
