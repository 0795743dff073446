"""Metrics as functions of the threshold that `predict` applies to an unstretched uint8 prediction."""

from collections.abc import Sequence

import numpy as np

from lowlevel_seg.metrics.functional import confusion
from lowlevel_seg.metrics.functional.histogram import (
    THRESHOLD_COUNT,
    ConfusionCounts,
    Float64Array,
    PredictionTargetPair,
)

#: `THRESHOLDS[k]` selects the uint8 values above k. It lies midway to k + 1, so rounding cannot change its effect.
THRESHOLDS = np.round((np.arange(THRESHOLD_COUNT - 1) + 0.5) / 255, 3)
_PER_IMAGE_METRICS = {
    "precision": confusion.precision,
    "recall": confusion.recall,
    "f1": confusion.f1,
    "f_beta": confusion.f_measure,
    "iou": confusion.iou,
}
# An error rate of one class, such as `shadow_error`, has its optimum at a threshold of 0 or 1.
_SELECTION_METRICS = ("ber", "f1", "f_beta", "iou")
_DEFAULT_SELECTION_METRIC = "iou"


def get_selection_metric(metrics: Sequence[str]) -> str:
    """Return the first of `metrics` by which a threshold can be selected, or else IoU."""
    return next((metric for metric in metrics if metric in _SELECTION_METRICS), _DEFAULT_SELECTION_METRIC)


def count_at_each_threshold(pair: PredictionTargetPair) -> Float64Array:
    """Count a uint8 prediction's annotated pixels at each of `THRESHOLDS`, as (4, 255) in `ConfusionCounts` order."""
    pair = pair.without_void
    if not pair.prediction.size:
        return np.zeros((len(ConfusionCounts._fields), len(THRESHOLDS)))
    values, foreground_counts, background_counts = pair.histogram
    counts_per_value = np.zeros((2, THRESHOLD_COUNT))
    counts_per_value[:, values] = foreground_counts, background_counts
    return np.stack(pair.count_at_each_bin(*counts_per_value))[:, 1:]


def compute_threshold_curves(image_counts: Sequence[Float64Array], metric: str) -> dict[str, Float64Array]:
    """Aggregate the results of `count_at_each_threshold` as the standard protocol does.

    Args:
        image_counts: One (4, 255) array per image.
        metric: A result of `get_selection_metric`.

    Returns:
        The (255,) curves of `precision`, `recall`, `f1` and `metric`. They are NaN if no image has foreground.
    """
    counts = np.stack(image_counts, 1)
    all_counts = ConfusionCounts(*counts)
    has_foreground = (all_counts.true_positives + all_counts.false_negatives)[:, 0] > 0
    foreground_counts = ConfusionCounts(*counts[:, has_foreground])

    def compute_curve(name: str) -> Float64Array:
        if name == "ber":
            return confusion.ber(ConfusionCounts(*counts.sum(1)))
        return confusion.safe_divide(_PER_IMAGE_METRICS[name](foreground_counts).sum(0), has_foreground.sum())

    return {name: compute_curve(name) for name in ("precision", "recall", "f1", metric)}
