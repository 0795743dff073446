"""Hiera, SAM 2's image encoder: a pyramid with windowed and global attention, which downsamples by pooling queries."""

import math
from itertools import pairwise
from typing import Any

from timm.models import hieradet_sam2
from torch import Tensor, nn

from lowlevel_seg.models.backbones.attention import compute_attention, split_heads
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.tokens import Grid, feature_map_to_tokens, tokens_to_feature_map
from lowlevel_seg.models.backbones.weights import rename_keys
from lowlevel_seg.models.backbones.windows import WindowLayout, compute_window_attention, project_windows
from lowlevel_seg.models.base import PROJECTION_NAMES, Edit, Stage, Tuner, validate_arguments

_POOLING_STRIDE = 2
_ENCODER_PREFIXES = ("vision_encoder.backbone.", "image_encoder.trunk.")  # of transformers' and of Meta's whole SAM 2
_TRANSFORMERS_KEY_RULES = (
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"layer_norm", "norm"),
    (r"mlp\.proj_in", "mlp.fc1"),
    (r"mlp\.proj_out", "mlp.fc2"),
)


class HieraBackbone(Backbone):
    """Returns the output of each stage, at strides 4, 8, 16 and 32. See `Backbone` for the arguments.

    The first block of each later stage halves the resolution and doubles the width, so no `Edit` fits it. It is that
    stage's patch embedding, and tuners edit the other blocks.
    """

    timm_class = hieradet_sam2.HieraDet
    unused_layers = ("head",)

    @validate_arguments
    def __init__(self, architecture: str, weights: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(architecture, weights, options)
        self.feature_widths = tuple(feature["num_chs"] for feature in self.net.feature_info)
        convolution = self.net.patch_embed.proj
        stem_geometry = (convolution.kernel_size[0], convolution.stride[0], convolution.padding[0])
        geometries = [stem_geometry, *[(_POOLING_STRIDE, _POOLING_STRIDE, 0)] * len(self.net.q_pool_blocks)]
        self.stages = tuple(
            Stage(width, len(blocks), *geometry, normed=False)
            for width, blocks, geometry in zip(self.feature_widths, self._get_edited_blocks(), geometries, strict=True)
        )
        # The position embedding tiles the first stage with whole windows.
        grid_multiple = math.lcm(self.net.window_spec[0], _POOLING_STRIDE ** len(self.net.q_pool_blocks))
        self.size_multiple = convolution.stride[0] * grid_multiple

    def _get_edited_blocks(self) -> list[list[Any]]:
        """Return each stage's blocks, without the one that pools."""
        blocks = list(self.net.blocks)
        return [blocks[start + 1 : end] for start, end in pairwise([-1, *self.net.q_pool_blocks, len(blocks)])]

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        features = []
        patches = self.net.patch_embed(image)
        grid = (patches.shape[1], patches.shape[2])
        embedding = patches.flatten(1, 2)
        x = self.net._pos_embed(patches).flatten(1, 2)
        stage_inputs = zip(self._get_edited_blocks(), tuner.encode_image(image), strict=True)
        for stage_index, (blocks, cue_features) in enumerate(stage_inputs):
            if stage_index:
                pooling_block = self.net.blocks[self.net.q_pool_blocks[stage_index - 1]]
                x = embedding = self.run_checkpointed(self._run_pooling_block, pooling_block, x, grid)
                grid = _pool_grid(grid)
            for block, edit in zip(blocks, tuner.generate_edits(stage_index, embedding, cue_features), strict=True):
                x = self.run_block(block, x, grid, edit)
            features.append(tokens_to_feature_map(x, grid))
        return features

    def _run_pooling_block(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        """Map tokens (B, N, C) to (B, N / 4, 2 * C), by max-pooling the shortcut and the queries."""
        attention = block.attn
        layout = _get_window_layout(block, grid)
        pooled_layout = WindowLayout(_pool_grid(grid), _pool_grid(layout.size))
        x = block.norm1(x)
        query, key, value = project_windows(attention.qkv, x, layout, Edit()).chunk(len(PROJECTION_NAMES), -1)
        query = _pool_tokens(block, query, layout.size)
        query, key, value = (split_heads(tensor, 1, attention.num_heads)[0] for tensor in (query, key, value))
        output = pooled_layout.merge(compute_attention(query, key, value, dropout=0.0))
        x = _pool_tokens(block, block.proj(x), grid) + block.drop_path1(block.ls1(attention.proj(output)))
        return x + block.drop_path2(self.run_mlp(block, block.norm2(x), pooled_layout.grid))

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        output = compute_window_attention(block.attn, x, _get_window_layout(block, grid), edit)
        return block.ls1(block.attn.proj(output))

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        return block.ls2(block.mlp(x))

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        return [{PROJECTION_NAMES: block.attn.qkv} for blocks in self._get_edited_blocks() for block in blocks]

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        prefix = next((prefix for prefix in _ENCODER_PREFIXES if f"{prefix}pos_embed" in state), "")
        return rename_keys(hieradet_sam2.checkpoint_filter_fn(state, prefix=prefix), _TRANSFORMERS_KEY_RULES)

    def supports_model(self, net: Any) -> bool:
        pooling_blocks = [net.blocks[index] for index in net.q_pool_blocks]
        return (
            type(net.patch_embed) is hieradet_sam2.HieraPatchEmbed
            and tuple(net.q_stride) == (_POOLING_STRIDE, _POOLING_STRIDE)
            and len(pooling_blocks) == len(net.stage_ends) - 1
            and not set(net.q_pool_blocks) & set(net.stage_ends)  # Each stage needs a block to edit.
            and all(block.dim != block.dim_out and block.window_size[0] % 2 == 0 for block in pooling_blocks)
        )


def _get_window_layout(block: Any, grid: Grid) -> WindowLayout:
    return WindowLayout(grid, block.window_size if block.is_windowed else grid)


def _pool_grid(grid: Grid) -> Grid:
    return grid[0] // _POOLING_STRIDE, grid[1] // _POOLING_STRIDE


def _pool_tokens(block: Any, tokens: Tensor, grid: Grid) -> Tensor:
    return feature_map_to_tokens(block.pool(tokens_to_feature_map(tokens, grid)))
