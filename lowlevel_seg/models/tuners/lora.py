"""LoRA (Hu et al., 2022): low-rank updates to the query, key and value projections."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from lowlevel_seg.models.base import PROJECTION_NAMES, Edit, Stage, validate_arguments
from lowlevel_seg.models.tuners.per_block import PerBlockTuner


class LowRankUpdates(nn.Module):
    """One block's low-rank factors, whose product is initially zero."""

    def __init__(self, width: int, rank: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        bound = width**-0.5
        self.down = nn.Parameter(torch.empty(len(PROJECTION_NAMES), rank, width).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(len(PROJECTION_NAMES), width, rank))

    def compute_deltas(self) -> dict[str, Tensor]:
        """Return the (C, C) weight update of each projection."""
        deltas = (self.scale * self.up) @ self.down
        return dict(zip(PROJECTION_NAMES, deltas.unbind(), strict=True))

    def forward(self, embedding: Tensor) -> Edit:
        return Edit(deltas=self.compute_deltas())


class LoRA(PerBlockTuner):
    """Adds a low-rank update to every block's query, key and value weights.

    Args:
        stages: The backbone's stages.
        rank: Rank of each update.
        scale: Factor on each update: alpha / rank in the paper's notation.
    """

    @validate_arguments
    def __init__(self, stages: Sequence[Stage], rank: PositiveInt = 4, scale: PositiveFloat = 1.0) -> None:
        super().__init__(stages, lambda stage: LowRankUpdates(stage.width, rank, scale))

    def compute_deltas(self) -> list[dict[str, Tensor]]:
        """Return each block's weight updates, which do not depend on the image."""
        return [editor.compute_deltas() for editor in self.modules() if isinstance(editor, LowRankUpdates)]
