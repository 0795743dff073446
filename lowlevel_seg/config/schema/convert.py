"""The config of `convert`."""

from typing import Any, Self

from pydantic import (
    model_validator,
)

from lowlevel_seg.config.schema.base import (
    BaseConfig,
    Size,
    UserPath,
    validate_overrides_absent,
)
from lowlevel_seg.config.schema.data import (
    TaskConfig,
)
from lowlevel_seg.config.schema.train import BackboneConfig
from lowlevel_seg.errors import InputError


class ConvertConfig(BaseConfig):
    """The config of `convert`."""

    task: TaskConfig
    source: UserPath
    output: UserPath
    backbone: BackboneConfig
    size: Size
    cue: str | None
    tau: float | None
    decoder: dict[str, Any]
    overrides: list[str]

    @model_validator(mode="after")
    def _validate_binary_task(self) -> Self:
        if self.task.is_multiclass:
            raise InputError(
                f"The EVP authors' checkpoints are for the binary tasks, not task={self.task.name}. Choose one of them."
            )
        return self

    @model_validator(mode="after")
    def _validate_decoder_overrides(self) -> Self:
        validate_overrides_absent(self.overrides, ("decoder",), "The checkpoint defines the decoder")
        return self
