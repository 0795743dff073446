"""Multi-head attention as functions, so that an `Edit` can modify its projections."""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from timm.models.vision_transformer_sam import get_decomposed_rel_pos_bias
from torch import Tensor
from torch.nn import functional as F

from lowlevel_seg.models.backbones.tokens import Grid
from lowlevel_seg.models.base import Edit


class Projection(Protocol):
    """The tensors of a linear layer."""

    @property
    def weight(self) -> Tensor:
        """(output channels, input channels)."""

    @property
    def bias(self) -> Tensor | None:
        """(output channels,)."""


#: A block's layers, keyed by the `PROJECTION_NAMES` that each computes, in that order.
Projections = Mapping[tuple[str, ...], Projection]


def add_deltas(weight: Tensor, projection_names: tuple[str, ...], deltas: Mapping[str, Tensor]) -> Tensor:
    """Add one (C, C) update per name to the weight (len(projection_names) * C, C) of a fused projection."""
    return weight + torch.cat([deltas[name] for name in projection_names])


def get_edited_weight(layer: Projection, projection_names: tuple[str, ...], edit: Edit) -> Tensor:
    """Return the weight of a fused projection, with any `edit.deltas` added."""
    return layer.weight if edit.deltas is None else add_deltas(layer.weight, projection_names, edit.deltas)


def split_heads(fused: Tensor, projection_count: int, head_count: int) -> list[Tensor]:
    """Split (B, N, projection_count * C) into one (B, head_count, N, C / head_count) per projection."""
    projections = fused.chunk(projection_count, -1) if projection_count > 1 else (fused,)
    return [projection.unflatten(-1, (head_count, -1)).transpose(1, 2) for projection in projections]


def project_heads(
    layer: Projection, x: Tensor, projection_names: tuple[str, ...], head_count: int, edit: Edit
) -> list[Tensor]:
    """Apply a fused projection to (B, N, C), and return (B, head_count, N, C / head_count) for each name."""
    fused = F.linear(x, get_edited_weight(layer, projection_names, edit), layer.bias)
    return split_heads(fused, len(projection_names), head_count)


def project_query_key_value(projections: Projections, x: Tensor, head_count: int, edit: Edit) -> list[Tensor]:
    """Project (B, N, C) to the query, key and value, each (B, head_count, N, C / head_count)."""
    heads = []
    for projection_names, layer in projections.items():
        heads += project_heads(layer, x, projection_names, head_count, edit)
    return heads


def append_extra_tokens(projections: Projections, key: Tensor, value: Tensor, edit: Edit) -> tuple[Tensor, Tensor]:
    """Project any `edit.tokens` (T, C), and append them to `key` and `value` (B, heads, N, C / heads)."""
    if edit.tokens is None:
        return key, value
    _, extra_key, extra_value = project_query_key_value(projections, edit.tokens[None], key.shape[1], edit)
    batch_shape = (key.shape[0], -1, -1, -1)
    return torch.cat([key, extra_key.expand(batch_shape)], 2), torch.cat([value, extra_value.expand(batch_shape)], 2)


def get_dropout_probability(attention: Any) -> float:
    """Return the probability that a timm attention layer drops a weight in its current mode."""
    return attention.attn_drop.p if attention.training else 0.0


def compute_attention(query: Tensor, key: Tensor, value: Tensor, dropout: float, bias: Tensor | None = None) -> Tensor:
    """Compute attention over (B, heads, N, C / heads), and concatenate the heads to (B, N, C)."""
    output = F.scaled_dot_product_attention(query, key, value, bias, dropout).transpose(1, 2)
    if torch.compiler.is_exporting():  # The exporter's attention has strides that `flatten` cannot view.
        output = output.clone(memory_format=torch.contiguous_format)
    return output.flatten(2)


def compute_sam_attention(
    attention: Any, query: Tensor, key: Tensor, value: Tensor, grid: Grid, heads_per_chunk: int, dropout: float = 0.0
) -> Tensor:
    """Compute attention with SAM's relative position bias, in chunks: at 1024 px, all heads' biases take 800 MB.

    Args:
        attention: A timm or segment_anything attention layer, which provides `rel_pos_h` and `rel_pos_w`.
        query: (B, heads, h * w, C / heads).
        key: (B, heads, h * w + T, C / heads). The T extra tokens have zero bias.
        value: The same shape as `key`.
        grid: (h, w).
        heads_per_chunk: A divisor of the number of heads.
        dropout: Probability of dropping an attention weight.

    Returns:
        The concatenated heads (B, h * w, C).
    """
    extra_token_count = key.shape[2] - query.shape[2]
    chunks = [tensor.split(heads_per_chunk, 1) for tensor in (query, key, value)]
    outputs = []
    for query_chunk, key_chunk, value_chunk in zip(*chunks, strict=True):
        with query.device:  # timm would create its indices on the CPU, and a CUDA graph cannot capture their copy.
            bias = get_decomposed_rel_pos_bias(
                query_chunk.flatten(0, 1), attention.rel_pos_h, attention.rel_pos_w, grid, grid
            )
        bias = bias.unflatten(0, (-1, heads_per_chunk))
        if extra_token_count:
            bias = F.pad(bias, (0, extra_token_count))
        outputs.append(compute_attention(query_chunk, key_chunk, value_chunk, dropout, bias))
    return torch.cat(outputs, -1)
