"""MiT, SegFormer's encoder, which is timm's PVTv2 with other widths and depths."""

from typing import Any

import torch
from timm.models import pvt_v2
from torch import Tensor, nn

from lowlevel_seg.models.backbones.attention import compute_attention, get_dropout_probability, project_heads
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.convolutions import apply_depthwise_convolution, apply_spatial_reduction
from lowlevel_seg.models.backbones.tokens import Grid, feature_map_to_tokens, tokens_to_feature_map
from lowlevel_seg.models.backbones.weights import rename_keys
from lowlevel_seg.models.base import Edit, Stage, Tuner, validate_arguments

_TRANSFORMERS_KEY_RULES = (
    (r"^(segformer\.)?encoder\.", ""),
    (r"^patch_embeddings\.0", "patch_embed"),
    (r"^patch_embeddings\.(\d)", r"stages.\1.downsample"),
    (r"^block\.(\d)", r"stages.\1.blocks"),
    (r"^layer_norm\.(\d)", r"stages.\1.norm"),
    (r"layer_norm_?", "norm"),
    (r"attention\.self\.query", "attn.q"),
    (r"attention\.self", "attn"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"dwconv\.dwconv", "dwconv"),
    (r"dense", "fc"),
)


class PyramidBackbone(Backbone):
    """Returns the output of each stage, at strides 4, 8, 16 and 32. See `Backbone` for the arguments."""

    timm_class = pvt_v2.PyramidVisionTransformerV2
    unused_layers = ("head",)

    @validate_arguments
    def __init__(self, architecture: str, weights: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(architecture, weights, options)
        stages = []
        for patch_embedding, stage in zip(self._get_patch_embeddings(), self.net.stages, strict=True):
            convolution = patch_embedding.proj
            stages.append(
                Stage(
                    width=convolution.out_channels,
                    depth=len(stage.blocks),
                    kernel=convolution.kernel_size[0],
                    stride=convolution.stride[0],
                    padding=convolution.padding[0],
                    normed=True,
                )
            )
        self.stages = tuple(stages)
        self.feature_widths = tuple(stage.width for stage in self.stages)

    def _get_patch_embeddings(self) -> list[Any]:
        return [stage.downsample or self.net.patch_embed for stage in self.net.stages]

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        features = []
        feature_map = image
        stage_inputs = zip(self._get_patch_embeddings(), self.net.stages, tuner.encode_image(image), strict=True)
        for stage_index, (patch_embedding, stage, cue_features) in enumerate(stage_inputs):
            patches = patch_embedding(feature_map)
            grid = (patches.shape[1], patches.shape[2])
            x = patches.flatten(1, 2)
            for block, edit in zip(stage.blocks, tuner.generate_edits(stage_index, x, cue_features), strict=True):
                x = self.run_block(block, x, grid, edit)
            feature_map = tokens_to_feature_map(stage.norm(x), grid)
            features.append(feature_map)
        return features

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        attention = block.attn
        context = x
        if attention.pool:
            context = feature_map_to_tokens(attention.sr(attention.pool(tokens_to_feature_map(x, grid))))
        elif attention.sr is not None:
            context = apply_spatial_reduction(attention.sr, x, grid)
        if edit.tokens is not None:
            context = torch.cat([edit.tokens.expand(x.shape[0], -1, -1), context], 1)
        if attention.norm is not None:
            context = attention.norm(context)
        if attention.act is not None:
            context = attention.act(context)
        (query,) = project_heads(attention.q, x, ("query",), attention.num_heads, edit)
        key, value = project_heads(attention.kv, context, ("key", "value"), attention.num_heads, edit)
        output = compute_attention(query, key, value, get_dropout_probability(attention))
        return attention.proj_drop(attention.proj(output))

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        mlp = block.mlp
        hidden = tokens_to_feature_map(mlp.relu(mlp.fc1(x)), grid)
        hidden = feature_map_to_tokens(apply_depthwise_convolution(mlp.dwconv, hidden))
        if torch.is_grad_enabled() or torch.compiler.is_compiling():
            hidden = mlp.act(hidden)
        else:  # In place, because allocating the output takes longer than computing it.
            hidden = torch.ops.aten.gelu_(hidden)
        return mlp.drop(mlp.fc2(mlp.drop(hidden)))

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        blocks = [block for stage in self.net.stages for block in stage.blocks]
        return [{("query",): block.attn.q, ("key", "value"): block.attn.kv} for block in blocks]

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        is_transformers_format = any("patch_embeddings" in name for name in state)
        if not is_transformers_format:
            return pvt_v2.checkpoint_filter_fn(state, self.net)
        encoder_state = {name: tensor for name, tensor in state.items() if "encoder." in name}
        state = rename_keys(encoder_state, _TRANSFORMERS_KEY_RULES)
        # timm fuses the key and value projections.
        key_projection_names = [name for name in state if ".key." in name]
        for name in key_projection_names:
            key_tensor = state.pop(name)
            value_tensor = state.pop(name.replace("key", "value"))
            state[name.replace(".key.", ".kv.")] = torch.cat([key_tensor, value_tensor])
        return state
