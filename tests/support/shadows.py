"""Inputs for the `model` fixture, which detects dark regions."""

import numpy as np

from tests.support.images import generate_region

SHADOW_COLOR = (60, 66, 76)
BACKGROUND_COLOR = (170, 170, 170)


def generate_shadow_pixels(size):
    """Return a uint8 (H, W, 3) image whose shadow is `generate_region(size)`."""
    return np.where(generate_region(size)[..., None], SHADOW_COLOR, BACKGROUND_COLOR).astype(np.uint8)
