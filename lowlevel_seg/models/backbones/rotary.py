"""Plain ViTs with rotary position embeddings, which timm builds as `Eva`: DINOv3, EVA-02 and Perception Encoder."""

from typing import Any, NamedTuple

import torch
from timm.layers import apply_rot_embed_cat
from timm.models import eva
from torch import Tensor, nn

from lowlevel_seg.models.backbones.attention import Projections, append_extra_tokens, project_query_key_value
from lowlevel_seg.models.backbones.tokens import Grid
from lowlevel_seg.models.backbones.vit import ViTBackbone
from lowlevel_seg.models.base import PROJECTION_NAMES, Edit


class _FusedProjection(NamedTuple):
    """A fused projection whose bias timm stores in three parts, because the key's is fixed at zero."""

    weight: Tensor
    bias: Tensor


class RotaryViTBackbone(ViTBackbone):
    """Rotates the patches' queries and keys. A tuner's extra tokens, like register tokens, are not rotated.

    See `ViTBackbone` for the arguments.
    """

    timm_class = eva.Eva
    unused_layers = ("norm", "fc_norm", "attn_pool", "head")

    def encode_positions(self, patches: Tensor) -> tuple[Tensor, list[dict[str, Any]]]:
        with patches.device:  # timm would create the coordinates on the CPU, and a CUDA graph cannot capture the copy.
            x, rotation = self.net._pos_embed(patches)
        rotations = rotation.unbind() if self.net.rope_mixed else [rotation] * len(self.net.blocks)
        return x, [{"rotation": block_rotation} for block_rotation in rotations]

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit, rotation: Tensor | None = None) -> Tensor:
        attention = block.attn
        projections: Projections = _get_projection_layers(attention)
        if getattr(attention, "q_bias", None) is not None:
            bias = torch.cat([attention.q_bias, attention.k_bias, attention.v_bias])
            projections = {PROJECTION_NAMES: _FusedProjection(attention.qkv.weight, bias)}
        query, key, value = project_query_key_value(projections, x, attention.num_heads, edit)
        key, value = append_extra_tokens(projections, key, value, edit)
        query = attention.q_norm(query)
        key = attention.k_norm(key)
        if rotation is not None:
            query = _rotate_patches(attention, query, rotation).type_as(value)
            key = _rotate_patches(attention, key, rotation).type_as(value)
        output = attention.norm(self.compute_heads(attention, query, key, value, grid))
        return _scale_residual(block.gamma_1, attention.proj_drop(attention.proj(output)))

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        return _scale_residual(block.gamma_2, block.mlp(x))

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        return [_get_projection_layers(block.attn) for block in self.net.blocks]

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return eva.checkpoint_filter_fn(state, self.net)

    def supports_model(self, net: Any) -> bool:
        return net.patch_drop is None and all(
            type(block) is eva.EvaBlock and block.attn.gate is None and getattr(block.attn, "num_kv_groups", 1) == 1
            for block in net.blocks
        )


def _get_projection_layers(attention: Any) -> dict[tuple[str, ...], nn.Linear]:
    if attention.qkv is not None:
        return {PROJECTION_NAMES: attention.qkv}
    return {("query",): attention.q_proj, ("key",): attention.k_proj, ("value",): attention.v_proj}


def _rotate_patches(attention: Any, heads: Tensor, rotation: Tensor) -> Tensor:
    """Rotate the patch tokens of (B, heads, N, C / heads), which lie between the prefix tokens and any extra tokens."""
    start = attention.num_prefix_tokens
    end = start + rotation.shape[-2]
    patches = apply_rot_embed_cat(heads[:, :, start:end], rotation, half=attention.rotate_half)
    parts = [heads[:, :, :start], patches, heads[:, :, end:]]
    return torch.cat([part for part in parts if part.shape[2]], 2)


def _scale_residual(layer_scale: Tensor | None, residual: Tensor) -> Tensor:
    return residual if layer_scale is None else layer_scale * residual
