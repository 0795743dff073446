"""The config of `export`."""

import re
from typing import Literal, Self

from pydantic import model_validator

from lowlevel_seg.config.schema.base import BitDepth, ModelLocation, UserPath
from lowlevel_seg.config.schema.model import SavedModelConfig
from lowlevel_seg.errors import InputError

_REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)


class ExportConfig(SavedModelConfig):
    """The config of `export`."""

    model: ModelLocation
    output: UserPath
    format: Literal["onnx", "hub"] = "onnx"
    precision: Literal["fp32", "fp16", "int8"]
    calibration: UserPath | None
    bit_depth: BitDepth | None
    repository: str | None = None
    signatures: bool = False

    @model_validator(mode="after")
    def _validate_format_keys(self) -> Self:
        if self.format == "onnx" and (self.repository or self.signatures):
            raise InputError("repository and signatures are for format=hub, not format=onnx. Remove them.")
        if self.format == "hub" and self.precision != "fp32":
            raise InputError(f"precision={self.precision} is for format=onnx, not format=hub. Remove it.")
        if self.format == "hub" and self.output.suffix in (".onnx", ".safetensors"):
            raise InputError(f"output={self.output} should name a directory, since format=hub writes two files.")
        return self

    @model_validator(mode="after")
    def _validate_repository(self) -> Self:
        if self.repository and not _REPOSITORY_PATTERN.fullmatch(self.repository):
            raise InputError(f"repository={self.repository}: expected a hub id of the form OWNER/NAME.")
        return self

    @model_validator(mode="after")
    def _validate_calibration(self) -> Self:
        if self.precision == "int8" and not self.calibration:
            raise InputError("precision=int8 is validated on your images. Give a directory of them as calibration=DIR.")
        if self.precision != "int8" and (self.calibration or self.bit_depth):
            raise InputError(f"calibration and bit_depth are for precision=int8, not {self.precision}. Remove them.")
        return self
