"""AdaptFormer (Chen et al., 2022): a bottleneck MLP in parallel with each block's MLP."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from lowlevel_seg.models.base import Edit, Stage, validate_arguments
from lowlevel_seg.models.tuners.per_block import PerBlockTuner


class ParallelAdapter(nn.Module):
    """One block's bottleneck MLP, whose output is initially zero."""

    def __init__(self, width: int, bottleneck_dim: int, scale: float, dropout: float) -> None:
        super().__init__()
        self.scale = scale
        self.down = nn.Linear(width, bottleneck_dim)
        self.dropout = nn.Dropout(dropout)
        self.up = nn.Linear(bottleneck_dim, width)
        for tensor in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(tensor)

    def compute_residual(self, x: Tensor) -> Tensor:
        """Map tokens (B, N, C) to a residual of the same shape."""
        return self.scale * self.up(self.dropout(self.down(x).relu()))

    def forward(self, embedding: Tensor) -> Edit:
        return Edit(branch=self.compute_residual)


class AdaptFormer(PerBlockTuner):
    """Adds a bottleneck MLP to every block.

    Args:
        stages: The backbone's stages.
        width: Bottleneck channels. The default is the EVP paper's: 2 on a pyramid, 4 on a plain ViT.
        scale: Factor on the adapter's output.
        dropout: Dropout probability in the bottleneck.
    """

    @validate_arguments
    def __init__(
        self,
        stages: Sequence[Stage],
        width: PositiveInt | None = None,
        scale: PositiveFloat = 0.1,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
    ) -> None:
        bottleneck_dim = width or (2 if len(stages) > 1 else 4)
        super().__init__(stages, lambda stage: ParallelAdapter(stage.width, bottleneck_dim, scale, dropout))
