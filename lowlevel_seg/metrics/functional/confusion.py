"""The metrics that are computed from confusion counts or a histogram. NaN means undefined on this image."""

from typing import Any

import numpy as np

from lowlevel_seg.metrics.functional.histogram import (
    EPSILON,
    ConfusionCounts,
    Float64Array,
    PredictionTargetPair,
    to_probabilities,
)

DEFAULT_THRESHOLD = 0.5
SHADOW_THRESHOLD = 125 / 255
F_BETA_SQUARED = 0.3
_CONFUSION_LABELS = ((1, 1), (1, 0), (0, 1), (0, 0))  # (predicted, target), in the field order of ConfusionCounts


def safe_divide(numerator: Any, denominator: Any, zero_division: float = np.nan) -> Float64Array:
    """Divide element-wise in float64, with the value `zero_division` where `denominator` is 0."""
    numerator, denominator = np.broadcast_arrays(np.asarray(numerator, np.float64), denominator)
    quotient = np.full(numerator.shape, float(zero_division))
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)


def quantize_threshold(threshold: float) -> float:
    """Return the probability of the highest uint8 value that `predict` treats as background at `threshold`."""
    return int(255 * threshold) / 255


def precision(counts: ConfusionCounts) -> Float64Array:
    """Compute TP / (TP + FP), or 0 if no pixel is predicted as foreground."""
    return safe_divide(counts.true_positives, counts.true_positives + counts.false_positives, zero_division=0)


def recall(counts: ConfusionCounts) -> Float64Array:
    """Compute TP / (TP + FN), or 0 if the target has no foreground."""
    return safe_divide(counts.true_positives, counts.true_positives + counts.false_negatives, zero_division=0)


def f_measure(counts: ConfusionCounts, beta_squared: float = F_BETA_SQUARED) -> Float64Array:
    """Compute the F-beta score, or 0 if neither the prediction nor the target has foreground."""
    numerator = (1 + beta_squared) * counts.true_positives
    denominator = numerator + beta_squared * counts.false_negatives + counts.false_positives
    return safe_divide(numerator, denominator, zero_division=0)


def f1(counts: ConfusionCounts) -> Float64Array:
    """Compute the F1 score, or 0 if neither the prediction nor the target has foreground."""
    return f_measure(counts, beta_squared=1)


def iou(counts: ConfusionCounts) -> Float64Array:
    """Compute the foreground's intersection over union."""
    return safe_divide(counts.true_positives, counts.true_positives + counts.false_positives + counts.false_negatives)


def shadow_error(counts: ConfusionCounts) -> Float64Array:
    """Compute the false negative rate, in percent."""
    return 100 * safe_divide(counts.false_negatives, counts.true_positives + counts.false_negatives)


def non_shadow_error(counts: ConfusionCounts) -> Float64Array:
    """Compute the false positive rate, in percent."""
    return 100 * safe_divide(counts.false_positives, counts.false_positives + counts.true_negatives)


def ber(counts: ConfusionCounts) -> Float64Array:
    """Compute the balanced error rate, in percent."""
    return (shadow_error(counts) + non_shadow_error(counts)) / 2


def e_measure(counts: ConfusionCounts) -> Float64Array:
    """Compute enhanced alignment (Fan et al., 2018). As published, it divides by N - 1, so it can exceed 1."""
    pixel_count = sum(counts)
    foreground_count = counts.true_positives + counts.false_negatives
    prediction_mean = (counts.true_positives + counts.false_positives) / pixel_count
    target_mean = foreground_count / pixel_count
    enhanced_sum = 0.0
    for count, (predicted_label, target_label) in zip(counts, _CONFUSION_LABELS, strict=True):
        prediction_bias = predicted_label - prediction_mean
        target_bias = target_label - target_mean
        alignment = 2 * prediction_bias * target_bias / (prediction_bias**2 + target_bias**2 + EPSILON)
        enhanced_sum = enhanced_sum + count * (alignment + 1) ** 2 / 4
    is_single_class = (foreground_count == 0) | (foreground_count == pixel_count)
    numerator = np.where(is_single_class, counts.true_positives + counts.true_negatives, enhanced_sum)
    return safe_divide(numerator, np.maximum(pixel_count - 1, 1))


def mae(pair: PredictionTargetPair, stretch: bool = False) -> float:
    """Compute the mean absolute error, of the min-max normalized prediction if `stretch` is set."""
    values, foreground_counts, background_counts = pair.histogram
    probabilities = pair.stretched_values if stretch else to_probabilities(values).astype(np.float64)
    error_sum = (foreground_counts * (1 - probabilities) + background_counts * probabilities).sum()
    return float(error_sum / pair.prediction.size)


def max_f1(pair: PredictionTargetPair) -> float:
    """Compute the maximum of this image's F1 over all thresholds."""
    counts = pair.count_at_each_bin(*pair.rank_counts)
    return float(f1(counts).max())


def auc(pair: PredictionTargetPair) -> Float64Array:
    """Compute the exact area under the ROC curve, counting each tie as one half."""
    return compute_auc_from_counts(*pair.rank_counts)


def compute_auc_from_counts(positive_counts: Float64Array, negative_counts: Float64Array) -> Float64Array:
    """Compute the area under the ROC curve from each class's counts (..., bins), in ascending order of score."""
    concordant_count = (positive_counts * (negative_counts.cumsum(-1) - negative_counts / 2)).sum(-1)
    return safe_divide(concordant_count, positive_counts.sum(-1) * negative_counts.sum(-1))


def false_positive_rate(pair: PredictionTargetPair, threshold: float = DEFAULT_THRESHOLD) -> float:
    """Compute the fraction of pixels predicted as foreground, or NaN if the target has foreground."""
    if pair.target.foreground_count:
        return np.nan
    return pair.count_at_threshold(threshold).false_positives / pair.target.background_count


def count_paper_defocus(pair: PredictionTargetPair) -> ConfusionCounts:
    """Count pixels as the EVP authors do: threshold the prediction and the mask, each at 1.5 times its mean."""
    values, foreground_counts, background_counts = pair.histogram
    uint8_values = values if values.dtype == np.uint8 else (values * 255).astype(np.uint8)
    prediction_mean = (uint8_values * (foreground_counts + background_counts)).sum() / pair.prediction.size
    counts = pair.count_confusion(uint8_values > min(1.5 * prediction_mean, 255))
    if pair.target.foreground_count < 2 * pair.target.background_count:
        return counts
    # With at least 2/3 foreground, the mask's threshold reaches 255, so the thresholded mask is empty.
    return ConfusionCounts(
        true_positives=0,
        false_positives=counts.true_positives + counts.false_positives,
        false_negatives=0,
        true_negatives=counts.false_negatives + counts.true_negatives,
    )
