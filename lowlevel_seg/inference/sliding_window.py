"""Sliding-window inference, for models that take images at their own scale."""

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.data.io.images import PADDING_VALUE, UInt8Array
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference import tiling
from lowlevel_seg.inference.engine import Engine, predict_in_batches

MAX_PROBABILITY_COUNT = 10**9  # 4 GB: 55 megapixels with 18 classes
_OVERLAP = 1 / 3


def validate_image_size(engine: Engine, width: int, height: int, name: object = "The image") -> None:
    """Raise `InputError` if the image's probabilities would exceed `MAX_PROBABILITY_COUNT`."""
    class_count = len(engine.task_type.class_names)
    if width * height * class_count > MAX_PROBABILITY_COUNT:
        max_megapixels = MAX_PROBABILITY_COUNT // class_count // 10**6
        raise InputError(
            f"{name} is {width}x{height}, over the limit of {max_megapixels} megapixels for {class_count} classes. "
            "Downscale it."
        )


def predict_sliding_window(
    engine: Engine, image: UInt8Array, batch_size: int = 1, flip: bool = False
) -> NDArray[np.float32]:
    """Map an image (H, W, 3) to probabilities (classes, H, W). A small image is padded, as in training."""
    height, width = image.shape[:2]
    validate_image_size(engine, width, height)
    padded = pad_to_window(image, engine.size)
    boxes = tiling.compute_tile_boxes(padded.shape[1], padded.shape[0], engine.size, _OVERLAP)
    windows = [padded[top:bottom, left:right] for left, top, right, bottom in boxes]
    return tiling.blend_tiles(predict_in_batches(engine, windows, batch_size, flip), boxes)[:, :height, :width]


def pad_to_window(image: UInt8Array, size: int) -> UInt8Array:
    """Pad an image (H, W, 3) at the bottom and the right to at least `size` x `size` pixels."""
    margins = [(0, max(0, size - length)) for length in image.shape[:2]]
    return np.pad(image, [*margins, (0, 0)], constant_values=PADDING_VALUE)


def compute_class_ids(probabilities: NDArray[np.float32]) -> UInt8Array:
    """Return the argmax (H, W) of `probabilities` (classes, H, W)."""
    # NumPy's argmax over a leading axis would first copy the whole array.
    class_ids = np.zeros(probabilities.shape[1:], np.uint8)
    max_probabilities = probabilities[0].copy()
    for class_id, channel in enumerate(probabilities[1:], 1):
        np.copyto(class_ids, np.uint8(class_id), where=channel > max_probabilities)
        np.maximum(max_probabilities, channel, out=max_probabilities)
    return class_ids
