"""Resizes predictions and masks. Inference and scoring share it, so that their scores are equal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def resize_bilinear(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Resize a 2D array to `shape` (H, W) with antialiasing. A resized array is uint8 if it was, else float32."""
    if values.shape == shape:
        return values
    if values.dtype != np.uint8:
        values = values.astype(np.float32, copy=False)
    image = Image.fromarray(values)
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def resize_mask(mask: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Resize a bool or uint8 mask to `shape` (H, W) by nearest neighbor. A masked array keeps its void pixels."""
    if mask.shape == shape:
        return mask
    if isinstance(mask, np.ma.MaskedArray):
        return np.ma.MaskedArray(resize_mask(mask.data, shape), resize_mask(np.ma.getmaskarray(mask), shape))
    image = Image.fromarray(mask.view(np.uint8))
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.NEAREST)).astype(mask.dtype)


def quantize_probabilities(probabilities: NDArray[Any], shape: tuple[int, ...] | None = None) -> NDArray[np.uint8]:
    """Resize to `shape` (H, W), if given, and round to the uint8 values that `predict` writes."""
    resized_values = resize_bilinear(probabilities, shape or probabilities.shape)
    if resized_values.dtype == np.uint8:
        return resized_values
    scaled_values = resized_values * 255
    return np.rint(scaled_values, out=scaled_values).astype(np.uint8)
