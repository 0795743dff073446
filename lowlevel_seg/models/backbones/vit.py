"""Plain vision transformers: ViT, DINOv2 and their variants."""

from typing import Any, ClassVar

from pydantic import NonNegativeInt
from timm.layers import Attention, PatchEmbed
from timm.models import vision_transformer
from torch import Tensor, nn

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.attention import (
    Projections,
    append_extra_tokens,
    compute_attention,
    get_dropout_probability,
    project_query_key_value,
)
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.tokens import Grid, tokens_to_feature_map
from lowlevel_seg.models.base import PROJECTION_NAMES, Edit, Stage, Tuner, validate_arguments


class ViTBackbone(Backbone):
    """Returns the outputs of selected blocks, without the final norm.

    Args:
        architecture: A timm model name.
        weights: A Hugging Face hub id with an optional "@revision", a local file or directory, or "random".
        options: Keyword arguments for `timm.create_model`.
        taps: Zero-based indices of the blocks to return. The default is four, evenly spaced up to the last block.
            Blocks after the last index are removed.
    """

    timm_class: ClassVar[type[nn.Module]] = vision_transformer.VisionTransformer
    unused_layers: ClassVar[tuple[str, ...]] = ("norm", "fc_norm", "attn_pool", "pre_logits", "head")
    fixed_options: ClassVar[dict[str, Any]] = {"dynamic_img_size": True}

    @validate_arguments
    def __init__(
        self,
        architecture: str,
        weights: str,
        options: dict[str, Any] | None = None,
        taps: list[NonNegativeInt] | None = None,
    ) -> None:
        super().__init__(architecture, weights, (options or {}) | self.fixed_options)
        depth = len(self.net.blocks)
        width = self.net.embed_dim
        patch_size = self.net.patch_embed.patch_size[0]
        default_taps = [(depth * quarter - 1) // 4 for quarter in (1, 2, 3, 4)]
        self.taps = sorted(set(default_taps if taps is None else taps))
        if not self.taps or self.taps[-1] >= depth:
            raise InputError(f"backbone.taps={taps}: expected one or more block indices from 0 to {depth - 1}.")
        self.net.blocks = self.net.blocks[: self.taps[-1] + 1]
        self.stages = (
            Stage(width, len(self.net.blocks), kernel=patch_size, stride=patch_size, padding=0, normed=False),
        )
        self.feature_widths = (width,) * len(self.taps)
        self.size_multiple = patch_size

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        patches = self.net.patch_embed(image)
        grid = (patches.shape[1], patches.shape[2])
        edits = tuner.generate_edits(0, patches.flatten(1, 2), tuner.encode_image(image)[0])
        x, attention_arguments = self.encode_positions(patches)
        x = self.net.norm_pre(x)
        features = []
        for index, (block, edit) in enumerate(zip(self.net.blocks, edits, strict=True)):
            x = self.run_block(block, x, grid, edit, **attention_arguments[index])
            if index in self.taps:
                features.append(tokens_to_feature_map(x[:, -grid[0] * grid[1] :], grid))
        return features

    def encode_positions(self, patches: Tensor) -> tuple[Tensor, list[dict[str, Any]]]:
        """Map patches (B, h, w, C) to tokens (B, N, C), and to each block's further arguments of `run_attention`."""
        return self.add_position_embedding(patches), [{} for _ in self.net.blocks]

    def add_position_embedding(self, patches: Tensor) -> Tensor:
        """Map patches (B, h, w, C) to tokens (B, N, C), with any class and register tokens first."""
        return self.net._pos_embed(patches)

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        attention = block.attn
        output = attention.norm(self.compute_self_attention(attention, x, grid, edit))
        return block.ls1(attention.proj_drop(attention.proj(output)))

    def compute_self_attention(self, attention: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        """Compute self-attention on (B, N, C), without the output projection."""
        projections: Projections = {PROJECTION_NAMES: attention.qkv}
        query, key, value = project_query_key_value(projections, x, attention.num_heads, edit)
        key, value = append_extra_tokens(projections, key, value, edit)
        return self.compute_heads(attention, attention.q_norm(query), attention.k_norm(key), value, grid)

    def compute_heads(self, attention: Any, query: Tensor, key: Tensor, value: Tensor, grid: Grid) -> Tensor:
        """Compute attention over (B, heads, N, C / heads), and concatenate the heads to (B, N, C)."""
        return compute_attention(query, key, value, get_dropout_probability(attention))

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        return block.ls2(block.mlp(x))

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        return [{PROJECTION_NAMES: block.attn.qkv} for block in self.net.blocks]

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return vision_transformer.checkpoint_filter_fn(state, self.net)

    def supports_model(self, net: Any) -> bool:
        return type(net.patch_embed) is PatchEmbed and all(
            type(block) is vision_transformer.Block and type(block.attn) is Attention and block.attn.gate is None
            for block in net.blocks
        )
