"""The config of refinement."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from lowlevel_seg.config.schema.base import (
    BaseConfig,
    Seed,
    UnitInterval,
)


def _validate_odd(window: int) -> int:
    if window % 2 == 0:
        raise ValueError("it should be odd, so that it has a center")
    return window


class RefineConfig(BaseConfig):
    """The parameters of refinement with SAM."""

    weights: Annotated[str, BeforeValidator(str)]
    window: Annotated[int, Field(gt=0, le=255), AfterValidator(_validate_odd)]
    entropy: UnitInterval
    anchors: Annotated[int, Field(gt=0, le=100_000)]
    seed: Seed
    score: UnitInterval
    area: Annotated[float, Field(gt=0, le=1)]
    balance: UnitInterval
