"""Conversions between token sequences and feature maps."""

from torch import Tensor

Grid = tuple[int, int]  # (h, w), in patches


def tokens_to_feature_map(tokens: Tensor, grid: Grid) -> Tensor:
    """View tokens (B, h * w, C) as a channels-last feature map (B, C, h, w), without copying."""
    return tokens.unflatten(1, grid).permute(0, 3, 1, 2)


def feature_map_to_tokens(feature_map: Tensor) -> Tensor:
    """Flatten a feature map (B, C, h, w) to tokens (B, h * w, C)."""
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)
