"""S-measure (Fan et al., 2017): the mean of object-aware and region-aware structural similarity."""

from itertools import product

import numpy as np

from lowlevel_seg.metrics.functional.histogram import (
    EPSILON,
    Float64Array,
    GroundTruth,
    Histogram,
    PredictionTargetPair,
)

_Quadrant = tuple[slice, slice]


def s_measure(pair: PredictionTargetPair) -> float:
    """Compute the S-measure of the stretched prediction. For a single-class target, it is 1 - MAE."""
    target = pair.target
    values = pair.stretched_values
    _, foreground_counts, background_counts = pair.histogram
    if not target.foreground_count or not target.background_count:
        return float((foreground_counts * values + background_counts * (1 - values)).sum() / target.mask.size)
    foreground_term = target.foreground_count * _compute_object_similarity(values, foreground_counts)
    background_term = target.background_count * _compute_object_similarity(1 - values, background_counts)
    region_term = sum(_compute_weighted_ssim(pair, quadrant) for quadrant in _split_at_centroid(target))
    return max(0.0, (foreground_term + background_term + region_term) / (2 * target.mask.size))


def _compute_object_similarity(values: Float64Array, counts: Float64Array) -> float:
    pixel_count = counts.sum()
    mean = (counts * values).sum() / pixel_count
    standard_deviation = np.sqrt((counts * (values - mean) ** 2).sum() / max(pixel_count - 1, 1))
    return float(2 * mean / (mean**2 + 1 + standard_deviation + EPSILON))


def _split_at_centroid(target: GroundTruth) -> list[_Quadrant]:
    """Return four quadrants. The top-left one includes the foreground's centroid."""
    split_row = _compute_centroid_index(target, summed_axis=1) + 1
    split_column = _compute_centroid_index(target, summed_axis=0) + 1
    row_slices = (slice(split_row), slice(split_row, None))
    column_slices = (slice(split_column), slice(split_column, None))
    return list(product(row_slices, column_slices))


def _compute_centroid_index(target: GroundTruth, summed_axis: int) -> int:
    foreground_counts = target.mask.view(np.uint8).sum(summed_axis, np.uint32)
    index_sum = int(foreground_counts @ np.arange(len(foreground_counts)))
    return round(index_sum / target.foreground_count)


def _compute_weighted_ssim(pair: PredictionTargetPair, quadrant: _Quadrant) -> float:
    """Compute the quadrant's SSIM, multiplied by its pixel count."""
    mask = pair.target.mask[quadrant]
    if not mask.size:
        return 0.0
    values, foreground_counts, background_counts = Histogram.from_prediction(pair.prediction[quadrant], mask)
    prediction_mean = pair.stretched_prediction[quadrant].mean()
    target_mean = foreground_counts.sum() / mask.size
    centered_values = pair.stretch_values(values) - prediction_mean
    degrees_of_freedom = mask.size - 1 + EPSILON

    prediction_sum_of_squares = ((foreground_counts + background_counts) * centered_values**2).sum()
    target_sum_of_squares = mask.size * target_mean * (1 - target_mean)
    sum_of_squares = prediction_sum_of_squares + target_sum_of_squares
    centered_target_sums = foreground_counts * (1 - target_mean) - background_counts * target_mean
    sum_of_products = (centered_values * centered_target_sums).sum()

    numerator = 4 * prediction_mean * target_mean * sum_of_products / degrees_of_freedom
    denominator = (prediction_mean**2 + target_mean**2) * sum_of_squares / degrees_of_freedom
    if numerator:
        return mask.size * float(numerator / (denominator + EPSILON))
    # The reference implementation defines 0 / 0 as an SSIM of 1.
    return float(mask.size) if denominator == 0 else 0.0
