"""Converts torch tensors to arrays of pixels, without importing torch."""

import sys
from typing import TYPE_CHECKING, Any, TypeGuard

from numpy.typing import NDArray

from lowlevel_seg.data.io.bit_depth import scale_to_8_bits
from lowlevel_seg.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_CHANNEL_COUNTS = (1, 3, 4)


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    """Return whether `value` is a torch tensor. None can exist before torch is imported."""
    return "torch" in sys.modules and sys.modules["torch"].is_tensor(value)


def tensor_to_array(tensor: "Tensor") -> NDArray[Any]:
    """Convert an image (C, H, W), (H, W, C) or (H, W) to (H, W, C) or (H, W), and floats from 0 to 1 to uint8."""
    is_channels_first = tensor.ndim == 3 and tensor.shape[0] in _CHANNEL_COUNTS
    is_channels_last = tensor.ndim == 3 and tensor.shape[2] in _CHANNEL_COUNTS
    if not tensor.numel() or not (is_channels_first or is_channels_last or tensor.ndim == 2):
        raise InputError(f"Expected an image tensor of (3, H, W) or (1, H, W), not {tuple(tensor.shape)}.")
    if is_channels_first:
        tensor = tensor.permute(1, 2, 0)
    if tensor.ndim == 3:
        tensor = tensor.squeeze(2)
    if not tensor.is_floating_point():
        return tensor.numpy(force=True)
    values = tensor.float().numpy(force=True)
    # Resizing a float image overshoots by rounding errors.
    if not -0.5 / 255 < values.min() <= values.max() < 255.5 / 255:
        raise InputError(
            f"The image tensor has values from {values.min():g} to {values.max():g}, expected 0 to 1. "
            "The model normalizes its input itself, so give uint8 pixels, or those divided by 255."
        )
    return scale_to_8_bits(values.clip(0, 1), None, "The image tensor")
