"""Reads a prediction from a grayscale image or a `.npy` file, and validates its shape and value range."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.data.io.bit_depth import is_bit_depth_ambiguous, scale_to_8_bits
from lowlevel_seg.data.io.decoding import read_label_pixels, report_decoding_errors
from lowlevel_seg.data.io.images import drop_alpha
from lowlevel_seg.data.io.pixel_limit import validate_pixel_count
from lowlevel_seg.data.io.raster import Raster
from lowlevel_seg.errors import InputError, format_truncated_list

NUMPY_SUFFIX = ".npy"
_MAX_SIZE_ERROR = 8  # pixels by which a network's padding or rounding can change the height or width
_MAX_LISTED_PATHS = 5

#: "ambiguous" integers may have a smaller range than their dtype: 0 and 1 in 8 bits, or at most 14 bits in 16.
#: "binary" values are all 0 or full scale, and "continuous" ones include intermediate values.
ValueRange = Literal["ambiguous", "continuous", "binary"]


class StoredPrediction(NamedTuple):
    """The contents of one prediction file."""

    values: NDArray[Any]  # (H, W): uint8, or the float probabilities of a `.npy` file
    value_range: ValueRange


def read_prediction(path: Path, bit_depth: int | None = None) -> StoredPrediction:
    """Read a prediction. `bit_depth` applies to integers wider than 8 bits whose file specifies no bit depth."""
    is_numpy_file = path.suffix.lower() == NUMPY_SUFFIX
    raster = Raster(_read_numpy_array(path)) if is_numpy_file else read_label_pixels(path)
    values = _get_gray_channel(raster.pixels, path)
    if values.dtype.kind == "f" and is_numpy_file:
        _validate_probabilities(values, path)
        probabilities = values.astype(np.promote_types(values.dtype, np.float32))
        return StoredPrediction(probabilities, _classify_range(values, full_scale=1))

    bit_depth = raster.bit_depth or bit_depth
    uint8_values = values if values.dtype == np.uint8 else scale_to_8_bits(values, bit_depth, path)
    is_zero_or_one = values.dtype.kind != "f" and values.max() == 1
    is_bit_depth_unknown = values.dtype != np.uint8 and not bit_depth
    if is_zero_or_one or (is_bit_depth_unknown and is_bit_depth_ambiguous(values)):
        return StoredPrediction(uint8_values, "ambiguous")
    return StoredPrediction(uint8_values, _classify_range(uint8_values, full_scale=255))


def validate_prediction_shape(path: Path, shape: tuple[int, ...], mask_shape: tuple[int, ...]) -> None:
    """Reject a prediction whose aspect ratio is the inverse of its mask's. Any other shape can be resized."""
    if shape == mask_shape:
        return
    height, width = shape
    mask_height, mask_width = mask_shape
    log_aspect_ratio = math.log(width / height)
    mask_log_aspect_ratio = math.log(mask_width / mask_height)
    transposed_aspect_error = abs(log_aspect_ratio + mask_log_aspect_ratio)
    aspect_error = abs(log_aspect_ratio - mask_log_aspect_ratio)
    has_transposed_aspect = transposed_aspect_error < aspect_error / 8
    is_within_size_error = max(abs(height - mask_height), abs(width - mask_width)) <= _MAX_SIZE_ERROR
    if shape == mask_shape[::-1] or (has_transposed_aspect and not is_within_size_error):
        raise InputError(
            f"{path} is {width}x{height}, but its mask is {mask_width}x{mask_height}: it is transposed or "
            "rotated. Save it in the mask's orientation; check for swapped width and height, and EXIF orientation."
        )


def validate_value_ranges(
    paths: Sequence[Path], value_ranges: Sequence[ValueRange], has_foreground: Sequence[bool]
) -> None:
    """Reject a method's ambiguous predictions, unless enough continuous ones show that they are low probabilities."""
    ambiguous_indices = [index for index, value_range in enumerate(value_ranges) if value_range == "ambiguous"]
    if not ambiguous_indices:
        return
    continuous_count = value_ranges.count("continuous")
    # Low values are the expected prediction for an empty mask, so those files do not indicate another range.
    ambiguous_foreground_count = sum(has_foreground[index] for index in ambiguous_indices)
    if not continuous_count or ambiguous_foreground_count > continuous_count:
        ambiguous_paths = [paths[index] for index in ambiguous_indices]
        raise InputError(
            "These predictions hold only the values 0 and 1, or only the low bits of a wider dtype, so their range is "
            f"ambiguous: {format_truncated_list(ambiguous_paths, _MAX_LISTED_PATHS)}. "
            "Save foreground as 255 in 8 bits, or for 16-bit files set bit_depth."
        )


def _read_numpy_array(path: Path) -> NDArray[Any]:
    with report_decoding_errors(path):
        memory_map = np.lib.format.open_memmap(path, mode="r")  # rejects pickled objects, and reads only the header
        validate_pixel_count(memory_map.size)
    shape = memory_map.shape if memory_map.ndim == 2 else memory_map.squeeze().shape
    if len(shape) != 2 or not memory_map.size or memory_map.dtype.kind not in "buif":
        raise InputError(
            f"{path} has dtype {memory_map.dtype} and shape {memory_map.shape}, expected a numeric (H, W) array. "
            "Save one prediction per file."
        )
    values = np.array(memory_map, order="C").reshape(shape)
    return values * np.uint8(255) if values.dtype == bool else values


def _get_gray_channel(pixels: Image.Image | NDArray[Any], path: Path) -> NDArray[Any]:
    if isinstance(pixels, Image.Image):
        pixels = np.asarray(pixels.convert("L" if pixels.mode in ("L", "1") else "RGBA"))
    if pixels.ndim == 2:
        return pixels
    opaque_alpha = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    has_transparency = pixels.shape[2] in (2, 4) and pixels[..., -1].min() < opaque_alpha
    has_color = (np.atleast_3d(drop_alpha(pixels)) != pixels[..., :1]).any()
    if has_transparency or has_color:
        raise InputError(
            f"{path} has colours or transparency, expected an opaque grayscale image. "
            "Save predictions in grayscale, with white for foreground."
        )
    return np.ascontiguousarray(pixels[..., 0])


def _validate_probabilities(values: NDArray[Any], path: Path) -> None:
    if not 0 <= values.min() <= values.max() <= 1:
        raise InputError(
            f"{path} holds values from {values.min():g} to {values.max():g}, expected probabilities from 0 to 1. "
            "Apply a sigmoid to logits."
        )


def _classify_range(values: NDArray[Any], full_scale: int) -> ValueRange:
    return "binary" if np.count_nonzero(values) == np.count_nonzero(values == full_scale) else "continuous"
