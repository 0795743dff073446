"""SAM's image encoder: a plain ViT with windowed attention and relative positions."""

from typing import Any, ClassVar

from timm.layers import resample_abs_pos_embed_nhwc
from timm.models import vision_transformer_sam as timm_sam
from torch import Tensor

from lowlevel_seg.models.backbones.attention import compute_sam_attention, get_dropout_probability
from lowlevel_seg.models.backbones.tokens import Grid
from lowlevel_seg.models.backbones.vit import ViTBackbone
from lowlevel_seg.models.backbones.weights import rename_keys
from lowlevel_seg.models.base import Edit

_MAX_UNCHUNKED_TOKENS = 1024  # Above this, attention runs one head at a time to limit memory.
TRANSFORMERS_ENCODER_KEY_RULES = (
    (r"^vision_encoder\.", "image_encoder."),
    (r"^image_encoder\.layers", "image_encoder.blocks"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"layer_norm", "norm"),
)


class SamBackbone(ViTBackbone):
    """Appends a tuner's extra tokens to every window, with no position bias. See `ViTBackbone` for the arguments."""

    timm_class = timm_sam.VisionTransformerSAM
    unused_layers = ("neck", "head")
    fixed_options: ClassVar[dict[str, Any]] = {}

    def add_position_embedding(self, patches: Tensor) -> Tensor:
        position_embedding = resample_abs_pos_embed_nhwc(self.net.pos_embed, list(patches.shape[1:3]))
        return self.net.pos_drop(patches + position_embedding).flatten(1, 2)

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        window_size = block.window_size
        if window_size:
            window_grid = (window_size, window_size)
            windows, padded_grid = timm_sam.window_partition(x.unflatten(1, grid), window_size)
            output = self.compute_self_attention(block.attn, windows.flatten(1, 2), window_grid, edit)
            output = output.unflatten(1, window_grid).contiguous()
            output = timm_sam.window_unpartition(output, window_size, grid, padded_grid).flatten(1, 2)
        else:
            output = self.compute_self_attention(block.attn, x, grid, edit)
        return block.ls1(block.attn.proj_drop(block.attn.proj(output)))

    def compute_heads(self, attention: Any, query: Tensor, key: Tensor, value: Tensor, grid: Grid) -> Tensor:
        heads_per_chunk = 1 if grid[0] * grid[1] > _MAX_UNCHUNKED_TOKENS else attention.num_heads
        dropout = get_dropout_probability(attention)
        return compute_sam_attention(attention, query, key, value, grid, heads_per_chunk, dropout)

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        return timm_sam.checkpoint_filter_fn(rename_keys(state, TRANSFORMERS_ENCODER_KEY_RULES), self.net)

    def supports_model(self, net: Any) -> bool:
        return net.pos_embed is not None and all(block.attn.use_rel_pos for block in net.blocks)
