"""Finds the void label of a binary mask: the pixels that VOC and LabelMe mark as unannotated."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

#: Mask values up to this one are label ids, not intensities.
MAX_LABEL_ID = 31
_VOID_INDEX = 255
VOID_COLOR = (224, 224, 192)  # entry 255 of the VOC palette
_MAX_COLOR_COUNT = 32  # more colors mean anti-aliasing or image content, where any color may occur


def split_void(image: Image.Image) -> tuple[Image.Image, NDArray[np.bool_] | None]:
    """Return the mask with its void pixels set to black, and those pixels (H, W), or None if there are none."""
    if image.mode not in ("P", "RGB", "RGBA"):
        return image, None
    if image.mode == "P" and _has_void_index(image):
        void = np.asarray(image) == _VOID_INDEX
        without_void = image.copy()
        without_void.paste(0, mask=Image.fromarray(void))
        return without_void, void
    color_counts = (image.convert("RGBA") if image.mode == "P" else image).getcolors(_MAX_COLOR_COUNT)
    if not any(color in (VOID_COLOR, (*VOID_COLOR, 255)) for _, color in color_counts or ()):
        return image, None
    rgba = image.convert("RGBA")
    void = (np.asarray(rgba) == (*VOID_COLOR, 255)).all(2)
    has_transparency = np.asarray(rgba)[..., 3].min() < 255
    rgba.paste((0, 0, 0, 0 if has_transparency else 255), mask=Image.fromarray(void))
    return rgba, void


def _has_void_index(image: Image.Image) -> bool:
    """Return whether index 255 occurs together with object labels, in a palette that is not a gray ramp."""
    indices = [index for index, count in enumerate(image.histogram()) if count]
    if len(indices) < 2 or indices[-1] != _VOID_INDEX or not 0 < indices[-2] <= MAX_LABEL_ID:
        return False
    label = indices[-2]
    label_color = (image.getpalette() or [])[3 * label : 3 * label + 3]
    return label_color != [label] * 3
