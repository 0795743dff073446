"""Reads a binary mask in any common encoding: gray levels, a color, a palette or an alpha channel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.decoding import read_label_pixels
from lowlevel_seg.data.io.void import MAX_LABEL_ID, split_void
from lowlevel_seg.errors import InputError, format_truncated_list

# Results store the encoding and defect strings of this module, so their wording and spelling are fixed.
_BLACK_ON_TRANSPARENT_ENCODING = "black on clear"
_AMBIGUOUS_MASK_DEFECT = "ambiguous masks, cut at half their range"

_SEVERAL_LABELS = "has several labels"
_MAX_LOSSLESS_VALUE_COUNT = 8  # lossy compression produces more distinct values
_DOMINANT_FRACTION = 0.9
_CONSTANT_REGION_KERNEL = np.ones((5, 5), np.uint8)  # larger than any constant region within an anti-aliased edge
# As fractions of the mask's maximum value.
_LOSSLESS_TOLERANCE = 0.02
_LOSSY_TOLERANCE = 0.15  # covers JPEG ringing


class Mask(NamedTuple):
    """A decoded mask.

    Attributes:
        pixels: (H, W), bool and true on the foreground, or uint8 class ids.
        encoding: How the file stored the mask.
        defects: The irregularities that were tolerated while reading it.
        void: (H, W) bool, a binary mask's unannotated pixels, which are false in `pixels`. None if it has none.
    """

    pixels: NDArray[Any]
    encoding: str
    defects: tuple[str, ...] = ()
    void: NDArray[np.bool_] | None = None

    @property
    def training_target(self) -> NDArray[Any]:
        """`pixels`; with void, as uint8 that is `IGNORE_INDEX` there."""
        return self.pixels if self.void is None else np.where(self.void, np.uint8(IGNORE_INDEX), self.pixels)

    @property
    def scoring_target(self) -> NDArray[Any]:
        """`pixels`; with void, as a masked array, because the metrics read a uint8 255 as foreground."""
        return self.pixels if self.void is None else np.ma.MaskedArray(self.pixels, self.void)

    def apply_transform(self, transform: Callable[[NDArray[Any]], NDArray[Any]]) -> "Mask":
        """Apply a flip or a rotation to both `pixels` and `void`."""
        void = None if self.void is None else np.ascontiguousarray(transform(self.void))
        return self._replace(pixels=np.ascontiguousarray(transform(self.pixels)), void=void)


def read_binary_mask(path: Path, invert: bool = False, tolerant: bool = False) -> Mask:
    """Read a mask whose foreground is every value above half of its maximum.

    Args:
        path: The mask file.
        invert: Swap foreground and background.
        tolerant: Record an ambiguous encoding in `defects` instead of raising.

    Returns:
        A mask with bool pixels (H, W).

    Raises:
        InputError: The file is unreadable, or it is ambiguous which pixels are foreground.
    """
    decoded = read_label_pixels(path).pixels
    void = None
    if isinstance(decoded, Image.Image):
        decoded, void = split_void(decoded)
    channels, channel_encoding = _extract_mask_channels(decoded)
    intensity = _compute_intensity(channels)
    max_value = intensity.max().item()
    has_hard_edges = not max_value or np.count_nonzero(intensity) == np.count_nonzero(intensity == max_value)
    threshold = max_value / 2 if intensity.dtype.kind == "f" else max_value // 2
    foreground = intensity > threshold

    ambiguity: str | None
    if not np.isfinite(max_value):
        ambiguity = "contains NaN or infinity"
    elif not max_value:
        ambiguity = None
    elif channel_encoding == _BLACK_ON_TRANSPARENT_ENCODING and foreground.mean() > _DOMINANT_FRACTION:
        ambiguity = "is nearly all opaque black, which could be background or foreground"
    elif 1 < max_value <= MAX_LABEL_ID and intensity.min() == max_value:
        ambiguity = f"has the constant value {max_value:g}, which could be background or foreground"
    elif has_hard_edges and channels.ndim == 2:
        ambiguity = None
    else:
        ambiguity = _describe_extra_labels(channels, intensity, max_value)
    if ambiguity and not tolerant:
        alternative = " To learn several classes, use task=multiclass." if _SEVERAL_LABELS in ambiguity else ""
        raise InputError(f"{path} {ambiguity}. Save the foreground as one color on black, in 8 bits.{alternative}")

    encoding = _format_encoding(channel_encoding, max_value, has_hard_edges)
    if invert:
        foreground = ~foreground
    if void is not None:
        foreground = foreground & ~void
        encoding += " with void"
    defects = (_AMBIGUOUS_MASK_DEFECT,) if ambiguity else ()
    return Mask(foreground, encoding, defects, void)


def create_binary_mask(ids: NDArray[np.uint8], encoding: str, invert: bool) -> Mask:
    """Create a mask from ids (H, W) that are 0 on the background, 1 on the foreground and `IGNORE_INDEX` on void."""
    foreground = ids == (0 if invert else 1)
    void = ids == IGNORE_INDEX
    return Mask(foreground, f"{encoding} with void", void=void) if void.any() else Mask(foreground, encoding)


def _format_encoding(channel_encoding: str, max_value: float, has_hard_edges: bool) -> str:
    if not max_value:
        return "all black"
    encoding = f"{channel_encoding} 0/{max_value:g}"
    return encoding if has_hard_edges else f"{encoding} with soft edges"


def _compute_intensity(channels: NDArray[Any]) -> NDArray[Any]:
    """Return the maximum (H, W) over the channels."""
    if channels.ndim == 2:
        return channels
    return np.maximum(np.maximum(channels[..., 0], channels[..., 1]), channels[..., 2])


def _extract_mask_channels(decoded: Image.Image | NDArray[Any]) -> tuple[NDArray[Any], str]:
    """Return the channels that contain the mask, (H, W) or (H, W, 3), and their encoding."""
    if isinstance(decoded, np.ndarray):
        if decoded.ndim == 2:
            return decoded, "deep grey"
        return _select_channels(_expand_to_rgba(decoded), "deep RGB")
    if decoded.mode == "L":
        return np.asarray(decoded), "grey"
    if decoded.mode == "1":
        return np.asarray(decoded).astype(np.uint8), "1-bit"
    if decoded.mode == "RGB":
        return _collapse_gray(np.asarray(decoded), "RGB")
    rgba = np.asarray(decoded.convert("RGBA"))
    if decoded.mode == "P" and _is_uniform(rgba) and not any(decoded.getpalette() or ()):
        return np.asarray(decoded), "ids with no palette"
    return _select_channels(rgba, "palette" if decoded.mode == "P" else decoded.mode)


def _expand_to_rgba(values: NDArray[Any]) -> NDArray[Any]:
    if values.shape[2] == 3:
        return np.dstack([values, np.ones_like(values[..., 0])])
    return values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values


def _select_channels(rgba: NDArray[Any], encoding: str) -> tuple[NDArray[Any], str]:
    """Return the alpha, gray or color channels of `rgba`, whichever contain the mask, and their encoding."""
    colors = rgba[..., :3]
    alpha = np.ascontiguousarray(rgba[..., 3])  # it is scanned several times, which is slow with a stride
    if not alpha.max() and _is_uniform(colors):
        return alpha, "alpha"
    if alpha.min() < alpha.max() / 2:
        is_opaque = alpha > alpha.max() / 2
        opaque_colors = colors[is_opaque]
        opaque_intensity = opaque_colors.max(1)
        is_extreme = (opaque_intensity == opaque_intensity.max()) | (opaque_intensity == 0)
        has_image_content = np.mean(is_extreme) < _DOMINANT_FRACTION
        if has_image_content or _is_uniform(opaque_colors):
            return alpha, "alpha" if opaque_intensity.any() else _BLACK_ON_TRANSPARENT_ENCODING
        colors = colors * is_opaque[..., None]
    return _collapse_gray(colors, encoding)


def _collapse_gray(colors: NDArray[Any], encoding: str) -> tuple[NDArray[Any], str]:
    """Return one channel of `colors` (H, W, 3) if all three are equal, otherwise all, and their encoding."""
    if (colors[..., 0] == colors[..., 1]).all() and (colors[..., 0] == colors[..., 2]).all():
        return np.ascontiguousarray(colors[..., 0]), encoding
    return np.ascontiguousarray(colors), f"{encoding} colour"


def _is_uniform(colors: NDArray[Any]) -> bool:
    first_color = colors[(0,) * (colors.ndim - 1)]
    return bool((colors == first_color).all())


def _describe_extra_labels(channels: NDArray[Any], intensity: NDArray[Any], max_value: float) -> str | None:
    """Return why the mask is not binary, or None if it is.

    Intermediate values along edges are anti-aliasing. A constant region of a third value is another label.
    """
    normalized = channels.astype(np.float32).reshape(*intensity.shape, -1) / max_value
    if _is_uniform(normalized):
        return None
    unique_values = np.unique(intensity)
    min_value = unique_values[0]
    is_lossless = min_value == 0 and len(unique_values) <= _MAX_LOSSLESS_VALUE_COUNT
    if intensity.dtype.kind != "f" and len(unique_values) > 2:
        max_label = unique_values[-2 if is_lossless else -1]  # a lossless mask's maximum may be an ignore label
        if max_label <= MAX_LABEL_ID:
            return f"{_SEVERAL_LABELS} ({format_truncated_list(unique_values.tolist())}), expected 2"
    if min_value > 2 * _LOSSY_TOLERANCE * max_value:
        return "has no black background, so its foreground is ambiguous"

    tolerance = _LOSSLESS_TOLERANCE if is_lossless else _LOSSY_TOLERANCE
    foreground_color = normalized[np.unravel_index(intensity.argmax(), intensity.shape)]
    differs_from_foreground = np.abs(normalized - foreground_color).max(2) > 2 * tolerance
    is_third_value = (intensity > tolerance * max_value) & differs_from_foreground
    local_range = cv2.morphologyEx(normalized, cv2.MORPH_GRADIENT, _CONSTANT_REGION_KERNEL)
    is_locally_constant = local_range.reshape(normalized.shape).max(2) < _LOSSLESS_TOLERANCE
    has_only_nonzero_ids = max_value <= MAX_LABEL_ID and min_value > 0
    if (is_third_value & is_locally_constant).any() or has_only_nonzero_ids:
        return f"{_SEVERAL_LABELS}, expected 2"
    if is_third_value.mean() > 0.5:
        return "has continuous values like an image, expected 2 labels"
    return None
