"""The types that the image decoders return and raise."""

from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.data.io.orientation import swaps_axes


class MultiplePagesError(Exception):
    """An image file has more than one page or animation frame."""

    def __init__(self, page_count: int) -> None:
        super().__init__(page_count)
        self.page_count = page_count


class ImageHeader(NamedTuple):
    """The properties of an image file that are known without decoding its pixels."""

    stored_size: tuple[int, int]  # (width, height)
    orientation: int
    is_lossy: bool

    @property
    def oriented_size(self) -> tuple[int, int]:
        """The (width, height) after applying `orientation`."""
        width, height = self.stored_size
        return (height, width) if swaps_axes(self.orientation) else (width, height)


class Raster(NamedTuple):
    """EXIF-oriented pixels. Pillow truncates color to 8 bits, so wider samples are an array (H, W) or (H, W, C)."""

    pixels: Image.Image | NDArray[Any]
    bit_depth: int | None = None  # of an array's values, where the file states it
    is_min_white: bool = False  # a TIFF that displays 0 as white. Pillow inverts its image; an array is as stored
