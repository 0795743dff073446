"""Image-level detection. An image is positive if its mask has foreground, and its score is its prediction's maximum."""

import numpy as np

from lowlevel_seg.metrics.functional.confusion import compute_auc_from_counts, safe_divide
from lowlevel_seg.metrics.functional.histogram import (
    ConfusionCounts,
    Float64Array,
    PredictionTargetPair,
    to_probabilities,
)

IMAGE_METRICS = ("image_auc", "image_f1", "image_false_positive_rate")


def measure_score_and_label(pair: PredictionTargetPair) -> tuple[float, bool]:
    """Return the image's score, and whether it is positive."""
    return float(to_probabilities(pair.prediction.max())), pair.target.is_positive


def count_image(pair: PredictionTargetPair, threshold: float) -> ConfusionCounts:
    """Return one-hot counts. The image is detected if its score is strictly above `threshold`."""
    score, is_positive = measure_score_and_label(pair)
    is_detected = score > threshold
    return ConfusionCounts(
        true_positives=is_detected and is_positive,
        false_positives=is_detected and not is_positive,
        false_negatives=not is_detected and is_positive,
        true_negatives=not is_detected and not is_positive,
    )


def image_f1(counts: ConfusionCounts) -> Float64Array:
    """Compute F1 from image counts, or NaN if there are only true negatives."""
    error_count = counts.false_positives + counts.false_negatives
    return safe_divide(2 * counts.true_positives, 2 * counts.true_positives + error_count)


def image_false_positive_rate(pair: PredictionTargetPair, threshold: float) -> float:
    """Return 1 if a negative image is detected, 0 if it is not, and NaN for a positive image."""
    return np.nan if pair.target.is_positive else float(count_image(pair, threshold).false_positives)


def image_auc(measurements: Float64Array, weights: Float64Array) -> Float64Array:
    """Compute the area under the ROC curve from (N, 2) scores and labels, per row of image `weights` (..., N)."""
    order = measurements[:, 0].argsort()
    scores, labels = measurements[order].T
    _, bin_starts = np.unique(scores, return_index=True)
    positive_counts = np.add.reduceat(weights[..., order] * labels, bin_starts, -1)
    negative_counts = np.add.reduceat(weights[..., order] * (1 - labels), bin_starts, -1)
    return compute_auc_from_counts(positive_counts, negative_counts)


def compute_placement_values(measurements: Float64Array) -> Float64Array:
    """Compute, per image, the fraction of the other class against which it ranks correctly. Their mean is the AUC."""
    scores, labels = measurements.T
    is_positive = labels == 1
    return np.where(
        is_positive,
        _compute_fraction_below(scores[~is_positive], scores),
        1 - _compute_fraction_below(scores[is_positive], scores),
    )


def _compute_fraction_below(references: Float64Array, scores: Float64Array) -> Float64Array:
    """Return the fraction of `references` below each of `scores`, counting each tie as one half."""
    references = np.sort(references)
    rank_sums = references.searchsorted(scores, "left") + references.searchsorted(scores, "right")
    return safe_divide(rank_sums, 2 * len(references))
