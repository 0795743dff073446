"""EXIF orientations, applied to Pillow images and to arrays."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

_TRANSPOSE_METHODS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
#: The axes to reverse, after orientations 5 to 8 have swapped rows and columns.
_REVERSED_AXES = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


def parse_orientation(tag_value: Any) -> int:
    """Return the orientation from 1 to 8. A missing or invalid `tag_value` gives 1."""
    return int(tag_value) if isinstance(tag_value, int) and tag_value in _REVERSED_AXES else 1


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation from 1 to 8. Missing or unreadable EXIF gives 1."""
    try:
        return parse_orientation(image.getexif().get(ExifTags.Base.Orientation))
    except (SyntaxError, struct.error):  # viewers, too, show an image with unreadable EXIF as it is stored
        return 1


def swaps_axes(orientation: int) -> bool:
    """Return whether `orientation` swaps width and height."""
    return orientation > 4


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Apply a loaded image's EXIF orientation."""
    # Not ImageOps.exif_transpose, which rewrites the EXIF and fails on tags of the wrong type, which cameras do write.
    orientation = 1 if image.format == "TIFF" else get_orientation(image)  # Pillow orients TIFFs as it loads them
    return image if orientation == 1 else image.transpose(_TRANSPOSE_METHODS[orientation])


def orient_array(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Apply `orientation` to stored pixels (H, W) or (H, W, C)."""
    if swaps_axes(orientation):
        pixels = pixels.swapaxes(0, 1)
    return np.ascontiguousarray(np.flip(pixels, _REVERSED_AXES[orientation]))
