"""Layers that several decoders and heads use."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def resize_feature_map(feature_map: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (B, C, h, w) bilinearly to `size`, with `align_corners=False`."""
    if feature_map.shape[-2:] == tuple(size):
        return feature_map
    return F.interpolate(feature_map, size=tuple(size), mode="bilinear")


def build_interpolation_matrix(input_size: int, output_size: int, like: Tensor) -> Tensor:
    """Build the matrix (output_size, input_size) that `resize_feature_map` applies along one axis."""
    identity = torch.eye(input_size, device=like.device)
    return F.interpolate(identity[None], output_size, mode="linear")[0].T.to(like.dtype)


def build_conv_norm_relu(
    in_channels: int, out_channels: int, stride: int = 1, bias: bool = False, kernel: int = 3, dilation: int = 1
) -> nn.Sequential:
    """Build a padded convolution followed by BatchNorm and ReLU."""
    padding = kernel // 2 * dilation
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=bias),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def build_conv_head(in_channels: int, hidden_channels: int, out_channels: int) -> nn.Sequential:
    """Build the layers of U2PL's classifier or representation head."""
    return nn.Sequential(
        build_conv_norm_relu(in_channels, hidden_channels),
        nn.Dropout2d(0.1),
        build_conv_norm_relu(hidden_channels, hidden_channels),
        nn.Dropout2d(0.1),
        nn.Conv2d(hidden_channels, out_channels, 1),
    )
