"""The config of `score`."""

from typing import Annotated, Self

from pydantic import (
    Field,
    PositiveInt,
    model_validator,
)

from lowlevel_seg.config.schema.base import (
    Fraction,
    Names,
    Seed,
    Size,
    UserPath,
    UserPaths,
)
from lowlevel_seg.config.schema.data import (
    DataRootConfig,
    TaskConfig,
)
from lowlevel_seg.errors import InputError


class ScoreConfig(DataRootConfig):
    """The config of `score`."""

    task: TaskConfig
    predictions: UserPaths
    masks: UserPath | None
    invert_masks: bool
    dataset: str | None
    metrics: Annotated[Names, Field(min_length=1)]
    size: Size
    output: UserPath | None
    resamples: Annotated[int, Field(ge=100, le=100_000)]
    seed: Seed
    workers: PositiveInt | None
    negatives: UserPaths | None = None
    threshold: Fraction | None = None
    names: Names | None = None

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if self.names is None:
            return self
        if len(self.names) != len(self.predictions) or not all(name.strip() for name in self.names):
            raise InputError(
                f"names has the distinct values {self.names}, expected {len(self.predictions)} that are not empty. "
                "Give each method its own name, in the order of predictions."
            )
        return self

    @model_validator(mode="after")
    def _validate_negative_directories(self) -> Self:
        if self.negatives and len(self.negatives) != len(self.predictions):
            raise InputError(
                f"negatives lists {len(self.negatives)} directories, expected {len(self.predictions)}. "
                "Give each method's predictions for the images with no foreground, in the order of predictions."
            )
        return self

    @model_validator(mode="after")
    def _validate_binary_task(self) -> Self:
        if self.task.is_multiclass:
            raise InputError(
                f"score reads binary predictions. For task={self.task.name}, use evaluate, or MeanIoU in Python."
            )
        return self

    @model_validator(mode="after")
    def _validate_mask_source(self) -> Self:
        if (self.masks is None) == (self.dataset is None):
            raise InputError("Give either masks=DIR or dataset=NAME.")
        if self.dataset and self.invert_masks:
            raise InputError(
                f"The mask polarity of dataset={self.dataset} is known. Remove invert_masks, or use masks=DIR."
            )
        if self.masks and self.data_root:
            raise InputError("data_root applies to dataset=NAME, and masks=DIR would ignore it. Remove it.")
        return self
