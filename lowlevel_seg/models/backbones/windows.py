"""Self-attention within windows, for Swin and Hiera."""

import math
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.backbones.attention import (
    append_extra_tokens,
    compute_attention,
    get_edited_weight,
    split_heads,
)
from lowlevel_seg.models.backbones.tokens import Grid
from lowlevel_seg.models.base import PROJECTION_NAMES, Edit

# Projecting the padding costs its fraction times the width per channel. Above this, moving more channels is cheaper.
_MAX_PADDING_COST = 64


class WindowLayout(NamedTuple):
    """Windows that tile a grid, which is first rolled up and left by `shift` and then padded with zeros, as in timm."""

    grid: Grid
    size: Grid
    shift: Grid = (0, 0)

    @property
    def counts(self) -> Grid:
        """The number of windows along each axis."""
        return -(-self.grid[0] // self.size[0]), -(-self.grid[1] // self.size[1])

    @property
    def padded_grid(self) -> Grid:
        """The grid that the windows cover."""
        return self.counts[0] * self.size[0], self.counts[1] * self.size[1]

    def partition(self, tokens: Tensor) -> Tensor:
        """Map tokens (B, h * w, C) to windows (B * window count, window area, C)."""
        x = tokens.unflatten(1, self.grid)
        if any(self.shift):
            x = x.roll((-self.shift[0], -self.shift[1]), (1, 2))
        if self.padded_grid != self.grid:
            x = F.pad(x, (0, 0, 0, self.padded_grid[1] - self.grid[1], 0, self.padded_grid[0] - self.grid[0]))
        x = x.unflatten(2, (-1, self.size[1])).unflatten(1, (-1, self.size[0]))
        return x.transpose(2, 3).reshape(-1, self.size[0] * self.size[1], tokens.shape[-1])

    def merge(self, windows: Tensor) -> Tensor:
        """Invert `partition`."""
        width = windows.shape[-1]
        x = windows.reshape(-1, *self.counts, *self.size, width).transpose(2, 3).reshape(-1, *self.padded_grid, width)
        if self.padded_grid != self.grid:
            x = x[:, : self.grid[0], : self.grid[1]]
        if any(self.shift):
            x = x.roll(self.shift, (1, 2))
        return x.flatten(1, 2)


def project_windows(layer: nn.Linear, x: Tensor, layout: WindowLayout, edit: Edit) -> Tensor:
    """Apply a fused query, key and value projection to (B, h * w, C), and return (B * window count, area, 3 * C')."""
    weight = get_edited_weight(layer, PROJECTION_NAMES, edit)
    padding_fraction = math.prod(layout.padded_grid) / math.prod(layout.grid) - 1
    if padding_fraction * x.shape[-1] <= _MAX_PADDING_COST:
        return F.linear(layout.partition(x), weight, layer.bias)
    # The padding is zero, so its projection is the bias.
    windows = layout.partition(F.linear(x, weight))
    return windows if layer.bias is None else windows.add_(layer.bias)


def compute_window_attention(
    attention: Any, x: Tensor, layout: WindowLayout, edit: Edit, dropout: float = 0.0, bias: Tensor | None = None
) -> Tensor:
    """Compute self-attention within each window, without the output projection.

    Args:
        attention: A timm attention layer, which provides `qkv` and `num_heads`.
        x: Normalized tokens (B, h * w, C).
        layout: The windows.
        edit: Its extra tokens are appended to every window, with zero bias.
        dropout: Probability of dropping an attention weight.
        bias: Added to the attention logits. It broadcasts to (B * window count, heads, window area, window area).

    Returns:
        The concatenated heads (B, h * w, C).
    """
    fused = project_windows(attention.qkv, x, layout, edit)
    query, key, value = split_heads(fused, len(PROJECTION_NAMES), attention.num_heads)
    key, value = append_extra_tokens({PROJECTION_NAMES: attention.qkv}, key, value, edit)
    if bias is not None and edit.tokens is not None:
        bias = F.pad(bias, (0, len(edit.tokens)))
    return layout.merge(compute_attention(query, key, value, dropout, bias))
