"""The config of `evaluate`."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from lowlevel_seg.config.schema.base import (
    Fraction,
    ModelLocation,
    Names,
    OutputDirectory,
    UserPath,
)
from lowlevel_seg.config.schema.data import (
    AsTrainedDataConfig,
    CatalogDataConfig,
    DataRootConfig,
    DirectoryDataConfig,
    SyntheticDataConfig,
)
from lowlevel_seg.config.schema.model import SavedModelConfig
from lowlevel_seg.config.schema.refine import RefineConfig
from lowlevel_seg.config.schema.train import DeviceConfig
from lowlevel_seg.errors import InputError

PERTURBATION_NAMES = ("jpeg", "blur", "noise", "resize")


class EvaluateConfig(DataRootConfig, SavedModelConfig):
    """The config of `evaluate`."""

    model: ModelLocation
    data: Annotated[
        CatalogDataConfig | DirectoryDataConfig | SyntheticDataConfig | AsTrainedDataConfig, Field(discriminator="kind")
    ]
    metrics: Annotated[Names, Field(min_length=1)] | None
    output: OutputDirectory | None
    batch_size: PositiveInt
    workers: NonNegativeInt | None
    cache_gb: NonNegativeFloat
    trainer: DeviceConfig
    limit: PositiveInt | None
    refine: RefineConfig | None
    ablation: bool
    negatives: UserPath | None = None
    perturbations: Names = Field(default=[])
    threshold: Fraction | Literal["best"] | None = None

    @field_validator("perturbations")
    @classmethod
    def _validate_perturbations(cls, names: list[str]) -> list[str]:
        if not set(names) <= set(PERTURBATION_NAMES):
            raise ValueError(f"each should be one of {', '.join(PERTURBATION_NAMES)}")
        return names

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _validate_threshold(cls, value: object, handler: ValidatorFunctionWrapHandler) -> object:
        try:
            return handler(value)
        except ValidationError:  # It has one error per member of the union.
            raise ValueError("it should be best, or a number of at least 0 and less than 1") from None

    @model_validator(mode="after")
    def _validate_refinement_keys(self) -> Self:
        is_set = {
            "negatives": self.negatives,
            "perturbations": self.perturbations,
            "threshold": self.threshold is not None,
        }
        for key in is_set:
            if self.refine and is_set[key]:
                raise InputError(f"{key} cannot be combined with refine. Remove one of them.")
        return self

    @model_validator(mode="after")
    def _validate_ablation(self) -> Self:
        if self.ablation and not self.refine:
            raise InputError("ablation=true compares the steps of refinement. Add refine=sam.")
        return self

    @model_validator(mode="after")
    def _validate_refinement_device(self) -> Self:
        is_single_device = self.trainer.num_nodes == 1 and self.trainer.device_count == 1
        is_full_precision = self.trainer.precision in ("32-true", None)
        if self.refine and not (is_single_device and is_full_precision):
            raise InputError(
                "refine runs on one device in full precision. "
                "Remove trainer.devices, trainer.num_nodes and trainer.precision."
            )
        return self
