"""The config of `predict`."""

from numbers import Real
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from lowlevel_seg.config.schema.base import (
    BitDepth,
    ModelLocations,
    OutputDirectory,
    UserPath,
)
from lowlevel_seg.config.schema.model import SavedModelConfig
from lowlevel_seg.config.schema.refine import RefineConfig
from lowlevel_seg.errors import InputError


def validate_threshold(threshold: object) -> object:
    """Return `threshold`, or raise `InputError` unless it is None, "best", or a number from 0 to below 1."""
    is_best = isinstance(threshold, str) and threshold == "best"
    is_fraction = isinstance(threshold, Real) and not isinstance(threshold, bool) and 0 <= float(threshold) < 1
    if not (threshold is None or is_best or is_fraction):
        raise InputError(f"threshold={threshold!r}: expected 'best', or a number of at least 0 and below 1.")
    return threshold


class PredictConfig(SavedModelConfig):
    """The config of `predict`."""

    model: ModelLocations
    input: UserPath
    output: OutputDirectory
    masks: OutputDirectory | None
    overlays: OutputDirectory | None
    csv: UserPath | None
    regions: UserPath | None = None
    min_area: NonNegativeInt | None = None
    threshold: Annotated[float | Literal["best"] | None, BeforeValidator(validate_threshold)]
    flip: bool
    tile: PositiveInt | None
    bit_depth: BitDepth | None = None
    batch_size: PositiveInt
    device: str
    speed: Literal["exact", "fast"]
    refine: RefineConfig | None
    steps: OutputDirectory | None

    @model_validator(mode="after")
    def _validate_steps(self) -> Self:
        if self.steps and not self.refine:
            raise InputError(f"steps={self.steps} visualizes the steps of refinement. Add refine=sam.")
        return self

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if self.threshold is None:
            return self
        if self.refine:
            raise InputError("refine assigns each pixel a class, so threshold would be ignored. Remove it.")
        if not (self.masks or self.overlays or self.csv or self.regions):
            raise InputError(
                "threshold applies to masks, overlays, csv and regions, not to probability maps. Set one of those."
            )
        return self

    @model_validator(mode="after")
    def _validate_csv_suffix(self) -> Self:
        if self.csv and self.csv.suffix.lower() != ".csv":
            raise InputError(f"csv={self.csv} should name a .csv file.")
        return self

    @model_validator(mode="after")
    def _validate_regions(self) -> Self:
        if self.regions and self.regions.suffix.lower() != ".json":
            raise InputError(f"regions={self.regions} should name a .json file.")
        if self.min_area is not None and not self.regions:
            raise InputError(f"min_area={self.min_area} applies only to regions. Set regions=FILE.json, or remove it.")
        return self

    @model_validator(mode="after")
    def _validate_output_directories(self) -> Self:
        for key, directory in (("masks", self.masks), ("overlays", self.overlays), ("steps", self.steps)):
            if str(directory).lower() in ("true", "false"):
                raise InputError(f"{key}={directory}: expected a directory, not a boolean. Write {key}=my_{key}.")
        return self
