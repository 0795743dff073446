"""Scales samples of more than 8 bits to 8 bits. A 16-bit file often stores a camera's 10, 12 or 14 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.errors import InputError

_MAX_14_BIT_VALUE = 2**14 - 1
_SCALE_8_TO_16_BITS = 257  # 65535 / 255


def is_bit_depth_ambiguous(values: NDArray[Any]) -> bool:
    """Return whether `values` could be either a dark 16-bit image or an image of at most 14 bits."""
    if values.dtype.kind == "f" or values.max() > _MAX_14_BIT_VALUE or _is_widened_8_bit(values):
        return False
    return bool((values % _SCALE_8_TO_16_BITS).any())


def scale_to_8_bits(values: NDArray[Any], bit_depth: int | None, name: object) -> NDArray[np.uint8]:
    """Scale integers of `bit_depth` bits (by default 16), or floats from 0 to 1, to uint8.

    Raises:
        InputError: A value is outside that range. The message starts with `name`.
    """
    min_value = values.min()
    max_value = values.max()
    if values.dtype.kind == "f" and (max_value <= 1 or not bit_depth):
        full_scale = 1
    elif bit_depth:
        full_scale = 2**bit_depth - 1
    else:
        full_scale = 255 if _is_widened_8_bit(values) else 65535
    if not 0 <= min_value <= max_value <= full_scale:
        remedy = f"Correct bit_depth={bit_depth}" if bit_depth else "Save it with 8 or 16 bits per channel"
        raise InputError(f"{name} has values outside 0 to {full_scale} ({min_value:g} to {max_value:g}). {remedy}.")
    scaled = np.multiply(values, 255 / full_scale, dtype=np.float32)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _is_widened_8_bit(values: NDArray[Any]) -> bool:
    """Return whether `values` are 8-bit values cast to 32 or 64 bits, types that have no conventional range."""
    return values.dtype.itemsize > 2 and bool(values.max() <= 255)
