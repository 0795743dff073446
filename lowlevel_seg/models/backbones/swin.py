"""Swin Transformer: a pyramid whose blocks attend within windows, which every second block shifts."""

from typing import Any

import torch
from timm.layers import PatchEmbed
from timm.models import swin_transformer
from torch import Tensor, nn

from lowlevel_seg.models.backbones.attention import get_dropout_probability
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.tokens import Grid, tokens_to_feature_map
from lowlevel_seg.models.backbones.windows import WindowLayout, compute_window_attention
from lowlevel_seg.models.base import PROJECTION_NAMES, Edit, Stage, Tuner, validate_arguments

_MASKED_LOGIT = -100.0  # The authors' value.


class SwinBackbone(Backbone):
    """Returns the output of each stage, at strides 4, 8, 16 and 32. See `Backbone` for the arguments.

    Windows keep their pretrained size and shift at every image size.
    """

    timm_class = swin_transformer.SwinTransformer
    unused_layers = ("norm", "head")

    @validate_arguments
    def __init__(self, architecture: str, weights: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(architecture, weights, (options or {}) | {"dynamic_img_size": True})
        self.feature_widths = tuple(feature["num_chs"] for feature in self.net.feature_info)
        strides = [self.net.patch_embed.patch_size[0], *[2] * (len(self.net.layers) - 1)]
        self.stages = tuple(
            Stage(width, layer.depth, kernel=stride, stride=stride, padding=0, normed=True)
            for width, layer, stride in zip(self.feature_widths, self.net.layers, strides, strict=True)
        )
        self.size_multiple = self.net.feature_info[-1]["reduction"]

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        features = []
        patches = self.net.patch_embed(image)
        stage_inputs = zip(self.net.layers, tuner.encode_image(image), strict=True)
        for stage_index, (layer, cue_features) in enumerate(stage_inputs):
            patches = layer.downsample(patches)
            grid = (patches.shape[1], patches.shape[2])
            x = patches.flatten(1, 2)
            for block, edit in zip(layer.blocks, tuner.generate_edits(stage_index, x, cue_features), strict=True):
                x = self.run_block(block, x, grid, edit)
            features.append(tokens_to_feature_map(x, grid))
            patches = x.unflatten(1, grid)
        return features

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        attention = block.attn
        layout = WindowLayout(grid, block.window_size, block.shift_size)
        bias = attention._get_rel_pos_bias()
        if any(layout.shift):
            bias = (bias + _build_shift_mask(layout, bias)).repeat(x.shape[0], 1, 1, 1)
        output = compute_window_attention(attention, x, layout, edit, get_dropout_probability(attention), bias)
        return attention.proj_drop(attention.proj(output))

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        return block.mlp(x)

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        return [{PROJECTION_NAMES: block.attn.qkv} for layer in self.net.layers for block in layer.blocks]

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        try:
            return swin_transformer.checkpoint_filter_fn(state, self.net)
        except AttributeError as error:  # timm looks up each block that the file names.
            raise KeyError(str(error)) from error

    def supports_model(self, net: Any) -> bool:
        projections = [block.attn.proj for layer in net.layers for block in layer.blocks]
        return type(net.patch_embed) is PatchEmbed and all(
            projection.in_features == projection.out_features for projection in projections
        )


def _build_shift_mask(layout: WindowLayout, like: Tensor) -> Tensor:
    """Build the bias (window count, 1, area, area) that separates the last `shift` rows and columns from the rest."""
    height, width = layout.padded_grid
    is_wrapped_row = torch.arange(height, device=like.device) >= height - layout.shift[0]
    is_wrapped_column = torch.arange(width, device=like.device) >= width - layout.shift[1]
    region_ids = 2 * is_wrapped_row[:, None].to(like.dtype) + is_wrapped_column.to(like.dtype)
    window_region_ids = WindowLayout(layout.padded_grid, layout.size).partition(region_ids.view(1, -1, 1))
    return _MASKED_LOGIT * (window_region_ids != window_region_ids.mT)[:, None].to(like.dtype)
