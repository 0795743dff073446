"""The config of `serve`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from lowlevel_seg.config.schema.base import BitDepth, ModelLocations
from lowlevel_seg.config.schema.model import SavedModelConfig


class ServeConfig(SavedModelConfig):
    """The config of `serve`."""

    model: ModelLocations
    port: Annotated[int, Field(ge=0, le=65535)]
    max_upload_mb: PositiveFloat
    max_megapixels: PositiveFloat
    min_area: NonNegativeInt
    bit_depth: BitDepth | None
    device: str
    speed: Literal["exact", "fast"]

    @property
    def max_upload_bytes(self) -> int:
        """`max_upload_mb` in bytes, with the binary megabytes that Gradio displays."""
        return round(self.max_upload_mb * 2**20)
