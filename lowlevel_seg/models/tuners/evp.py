"""Explicit Visual Prompting (section 3.2): prompts from the patch embedding and from a cue image."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.base import Edit, Stage, Tuner, validate_arguments
from lowlevel_seg.models.tuners import cues
from lowlevel_seg.models.tuners.bottleneck import build_linear, compute_bottleneck_dim

_PAPER_TAU = 0.25
_NO_CUE = "none"


class CueEmbedding(nn.Module):
    """Embeds the previous stage's cue (B, C, H, W) as (B, h, w, C'), with this stage's kernel, stride and padding."""

    def __init__(self, in_channels: int, out_channels: int, stage: Stage) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, stage.kernel, stage.stride, stage.padding)
        self.norm = nn.LayerNorm(out_channels) if stage.normed else nn.Identity()
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out")
        nn.init.zeros_(self.conv.get_parameter("bias"))

    def forward(self, cue: Tensor) -> Tensor:
        return self.norm(self.conv(cue).permute(0, 2, 3, 1))


class Adaptor(nn.Module):
    """Generates one stage's prompts: `up(gelu(tune(embed(embedding) + cue_features)))` for each block."""

    def __init__(
        self, stage: Stage, bottleneck_dim: int, use_embedding: bool, share_tune: bool, share_up: bool
    ) -> None:
        super().__init__()
        self.depth = stage.depth
        tune_count = 1 if share_tune else stage.depth
        up_count = 1 if share_up else stage.depth
        self.embed = build_linear(stage.width, bottleneck_dim) if use_embedding else None
        self.tune = nn.ModuleList(build_linear(bottleneck_dim, bottleneck_dim) for _ in range(tune_count))
        self.up = nn.ModuleList(build_linear(bottleneck_dim, stage.width) for _ in range(up_count))

    def forward(self, embedding: Tensor, cue_features: Tensor | None) -> Iterator[Edit]:
        features = cue_features
        if self.embed is not None:
            features = self.embed(embedding) if cue_features is None else self.embed(embedding) + cue_features
        for block_index in range(self.depth):
            tune_layer = self.tune[block_index % len(self.tune)]
            up_layer = self.up[block_index % len(self.up)]
            yield Edit(prompt=up_layer(F.gelu(tune_layer(features))))


class EVP(Tuner):
    """Adds a prompt to the input of every block in the tuned stages.

    Args:
        stages: The backbone's stages.
        r: Reduction factor: the bottleneck has `stage.width // r` channels.
        cue: A key of `cues.SPECTRAL_CUES` or `cues.SPATIAL_CUES`, or "none".
        tau: Fraction of the spectrum that a spectral cue's mask covers.
        embedding: Whether the prompts also depend on the patch embedding.
        share_tune: Whether a stage's blocks share the bottleneck layer.
        share_up: Whether a stage's blocks share the up-projection.
        tuned_stages: One-based stage numbers, as in Table 8. The default is all stages.

    Raises:
        InputError: If an argument is out of range or has no effect, or if the prompts would have no input.
    """

    @validate_arguments
    def __init__(
        self,
        stages: Sequence[Stage],
        r: PositiveInt = 4,
        cue: str = "highpass",
        tau: Annotated[float, Field(ge=0, le=1)] = _PAPER_TAU,
        embedding: bool = True,
        share_tune: bool = False,
        share_up: bool = True,
        tuned_stages: list[PositiveInt] | None = None,
    ) -> None:
        super().__init__(stages)
        stage_indices = _resolve_stage_indices(tuned_stages, len(stages))
        self.compute_cue = _resolve_cue_function(cue, tau)
        if cue == _NO_CUE and not embedding:
            raise InputError("tuner.cue=none with tuner.embedding=false leaves no prompt. Use tuner=decoder.")
        # Each cue embedding reads the previous one, so untuned stages before the last tuned stage also need one.
        bottleneck_dims = [compute_bottleneck_dim(stage, r) for stage in stages[: stage_indices[-1] + 1]]
        self.cue_embeddings = nn.ModuleList()
        if self.compute_cue is not None:
            in_channels = [3, *bottleneck_dims]
            self.cue_embeddings.extend(map(CueEmbedding, in_channels, bottleneck_dims, stages))
        self.adaptors = nn.ModuleDict()
        for index in stage_indices:
            self.adaptors[str(index)] = Adaptor(stages[index], bottleneck_dims[index], embedding, share_tune, share_up)

    def encode_image(self, image: Tensor) -> Sequence[Tensor | None]:
        cue_features = list(super().encode_image(image))
        if self.compute_cue is None:
            return cue_features
        # High frequencies are a small difference of large numbers, which half precision would lose.
        with torch.autocast(image.device.type, enabled=False):
            cue_map = self.compute_cue(image)
        for stage_index, cue_embedding in enumerate(self.cue_embeddings):
            patches = cue_embedding(cue_map)
            cue_features[stage_index] = patches.flatten(1, 2)
            cue_map = patches.permute(0, 3, 1, 2)
        return cue_features

    def generate_edits(self, stage_index: int, embedding: Tensor, cue_features: Tensor | None) -> Iterator[Edit]:
        if str(stage_index) not in self.adaptors:
            return super().generate_edits(stage_index, embedding, cue_features)
        return self.adaptors[str(stage_index)](embedding, cue_features)


def _resolve_stage_indices(tuned_stages: list[int] | None, stage_count: int) -> list[int]:
    if tuned_stages is None:
        return list(range(stage_count))
    if not tuned_stages or max(tuned_stages) > stage_count:
        raise InputError(f"tuner.tuned_stages={tuned_stages}: expected one or more of stages 1 to {stage_count}.")
    return sorted({stage_number - 1 for stage_number in tuned_stages})


def _resolve_cue_function(cue: str, tau: float) -> Callable[[Tensor], Tensor] | None:
    cue_names = [*cues.SPECTRAL_CUES, *cues.SPATIAL_CUES, _NO_CUE]
    if cue not in cue_names:
        raise InputError(f"tuner.cue={cue} is unknown. Choose one of: {', '.join(cue_names)}.")
    if cue in cues.SPECTRAL_CUES:
        return partial(cues.SPECTRAL_CUES[cue], tau=tau)
    if tau != _PAPER_TAU:
        raise InputError(f"tuner.tau={tau} has no effect with tuner.cue={cue}. Remove one of the two.")
    return cues.SPATIAL_CUES.get(cue)
