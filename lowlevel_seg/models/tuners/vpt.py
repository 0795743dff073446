"""VPT-Deep (Jia et al., 2022). Its tokens are dropped after each block, so they are only keys and values."""

import math
from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from lowlevel_seg.models.base import Edit, Stage, validate_arguments
from lowlevel_seg.models.tuners.per_block import PerBlockTuner


class PromptTokens(nn.Module):
    """One block's learned tokens."""

    def __init__(self, token_count: int, width: int, patch_size: int) -> None:
        super().__init__()
        bound = math.sqrt(6 / (3 * patch_size**2 + width))
        self.tokens = nn.Parameter(torch.empty(token_count, width).uniform_(-bound, bound))

    def forward(self, embedding: Tensor) -> Edit:
        return Edit(tokens=self.tokens)


class VPT(PerBlockTuner):
    """Adds learned tokens to every block's attention.

    Args:
        stages: The backbone's stages.
        tokens: Number of tokens per block.
    """

    @validate_arguments
    def __init__(self, stages: Sequence[Stage], tokens: PositiveInt = 10) -> None:
        super().__init__(stages, lambda stage: PromptTokens(tokens, stage.width, stages[0].stride))
