"""Compares an exported model with the PyTorch model that it came from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine

_TOLERANCES = {"fp32": 1e-4, "fp16": 0.05}  # on probabilities
_MIN_PIXEL_AGREEMENT = 0.99
_MIN_MEAN_IOU = 0.95  # Pixel agreement alone would miss the loss of a rare foreground.


def validate_probabilities(exported: Engine, reference: Engine, images: UInt8Array, precision: str) -> str:
    """Describe the largest difference on `images` (B, size, size, 3), or raise `InputError` if it is too large."""
    difference = np.max([np.abs(exported(batch) - reference(batch)).max() for batch in (images[:1], images)])
    if not difference <= _TOLERANCES[precision]:
        remedy = "Use the PyTorch model" if precision == "fp32" else "Use precision=fp32"
        raise InputError(
            f"The export differs from PyTorch by {difference:.1e}, expected at most {_TOLERANCES[precision]:g}, "
            f"so it was not written. {remedy}."
        )
    return f"within {difference:.1e} of PyTorch"


def validate_labels(exported: Engine, reference: Engine, images: Sequence[UInt8Array]) -> str:
    """Describe the agreement of the labels on `images`, or raise `InputError` if it is too low."""
    class_count = len(reference.task_type.class_names) or 2
    confusion = np.zeros((class_count, class_count), np.int64)  # the reference's classes along the rows
    for image in images:
        pair_indices = _predict_labels(reference, image) * class_count + _predict_labels(exported, image)
        confusion += np.bincount(pair_indices.ravel(), minlength=confusion.size).reshape(confusion.shape)
    is_present = confusion.sum(1) > 0
    if is_present.sum() < 2:
        raise InputError(
            f"The model predicts a single class on all {len(images)} calibration images, so they cannot validate "
            "precision=int8. Give images that show what it detects."
        )
    unions = confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
    mean_iou = np.mean(confusion.diagonal()[is_present] / unions[is_present])
    agreement = confusion.trace() / confusion.sum()
    summary = f"masks equal fp32's on {agreement:.2%} of the pixels of {len(images)} images (mean IoU {mean_iou:.3f})"
    if agreement < _MIN_PIXEL_AGREEMENT or mean_iou < _MIN_MEAN_IOU:
        raise InputError(
            f"The int8 {summary}, expected at least {_MIN_PIXEL_AGREEMENT:.0%} and {_MIN_MEAN_IOU}, so it was not "
            "written. Use precision=fp32."
        )
    return f"whose {summary}"


def _predict_labels(engine: Engine, image: UInt8Array) -> NDArray[np.int64]:
    (probabilities,) = engine(image[None])
    prediction = engine.task_type.probabilities_to_prediction(probabilities)
    return engine.task_type.prediction_to_labels(prediction).astype(np.int64)
