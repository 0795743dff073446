"""IoU for arrays of class ids, from one confusion matrix over all pixels of a dataset."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.metrics.functional.confusion import safe_divide
from lowlevel_seg.metrics.functional.definitions import MetricDefinition
from lowlevel_seg.metrics.functional.histogram import Float64Array
from lowlevel_seg.resize import resize_mask

CLASS_METRICS = ("miou", "iou")


def compute_confusion_matrix(prediction: NDArray[Any], mask: NDArray[Any], class_count: int) -> NDArray[np.intp]:
    """Count uint8 (target, predicted) class ids at the mask's size, as (C, C). Ids from `class_count` are ignored."""
    flat_indices = mask.astype(np.uint16) * 256 + resize_mask(prediction, mask.shape)
    counts = np.bincount(flat_indices.ravel(), minlength=256**2).reshape(256, 256)
    return counts[:class_count, :class_count]


def count_intersections_and_unions(confusion_matrix: NDArray[Any]) -> Float64Array:
    """Convert a (C, C) confusion matrix to (2 * C,) pixel counts: C intersections, then C unions."""
    intersections = confusion_matrix.diagonal()
    unions = confusion_matrix.sum(0) + confusion_matrix.sum(1) - intersections
    return np.concatenate([intersections, unions], dtype=np.float64)


def class_iou(counts: Float64Array) -> Float64Array:
    """Compute IoU (..., C) from intersections and unions (..., 2 * C). NaN for a class whose union is empty."""
    intersections, unions = np.split(counts, 2, axis=-1)
    return safe_divide(intersections, unions)


def mean_iou(counts: Float64Array) -> Float64Array:
    """Average `class_iou` over the classes whose union is not empty. NaN if there are none."""
    class_scores = class_iou(counts)
    present_class_count = (~np.isnan(class_scores)).sum(-1)
    return safe_divide(np.nansum(class_scores, -1), present_class_count)


def build_class_definitions(metrics: Sequence[str], class_names: Sequence[str]) -> dict[str, MetricDefinition]:
    """Build definitions that measure `count_intersections_and_unions`. `iou` expands to `iou/NAME` per class."""
    class_count = len(class_names)
    definitions = {}
    for metric in metrics:
        if metric == "miou":
            definitions["miou"] = MetricDefinition(np.ravel, mean_iou, measurement_length=2 * class_count)
            continue
        for class_id, class_name in enumerate(class_names):
            select_counts = partial(np.take, indices=[class_id, class_count + class_id])
            definitions[f"iou/{class_name}"] = MetricDefinition(select_counts, mean_iou, measurement_length=2)
    return definitions
