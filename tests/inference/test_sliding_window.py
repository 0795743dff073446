"""Sliding-window prediction for multi-class models."""

import math

import numpy as np
import pytest

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.inference.sliding_window import predict_sliding_window
from lowlevel_seg.task_types import MulticlassTaskType

WINDOW_SIZE = 64
WINDOW_STRIDE = WINDOW_SIZE * 2 / 3


class IdentityEngine:
    """A fake engine that returns the RGB channels as class probabilities, and records each window's shape."""

    size = WINDOW_SIZE
    task_type = MulticlassTaskType(ClassConfig(names=3, colours=None, ignore=None))

    def __init__(self):
        self.window_shapes = []

    def __call__(self, images):
        self.window_shapes.extend(image.shape for image in images)
        return np.moveaxis(images / np.float32(255), -1, 1)


def count_windows(length):
    return 1 + math.ceil(max(0, length - WINDOW_SIZE) / WINDOW_STRIDE)


@pytest.mark.parametrize(("height", "width"), [(64, 64), (30, 200), (150, 107)])
def test_sliding_window_reconstructs_image(height, width):
    engine = IdentityEngine()
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    actual = predict_sliding_window(engine, image, 3, flip=True)
    np.testing.assert_allclose(actual, np.moveaxis(image, -1, 0) / 255, atol=1e-5)
    expected_window_count = 2 * count_windows(height) * count_windows(width)  # flip=True doubles it
    assert engine.window_shapes == [(WINDOW_SIZE, WINDOW_SIZE, 3)] * expected_window_count
