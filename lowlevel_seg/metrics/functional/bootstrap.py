"""Percentile bootstrap intervals over images."""

import numpy as np

from lowlevel_seg.metrics.functional.definitions import MetricDefinition
from lowlevel_seg.metrics.functional.histogram import Float64Array

CONFIDENCE_LEVEL = 0.95
_MAX_WEIGHTS_PER_CHUNK = 2**22  # bounds the memory of the (resamples, images) weight matrix


def resample_scores(
    definition: MetricDefinition, measurements: Float64Array, resample_count: int, seed: int
) -> Float64Array:
    """Compute the score of each resample. Equal seeds draw equal images, which pairs the scores of two methods."""
    rng = np.random.default_rng(seed)
    image_count = len(measurements)
    # Images whose counts are summed as a group are resampled as a group.
    group_indices = np.arange(image_count) // definition.group_size
    group_count = int(group_indices[-1]) + 1
    max_chunk_size = max(1, _MAX_WEIGHTS_PER_CHUNK // image_count)
    scores = []
    for start in range(0, resample_count, max_chunk_size):
        chunk_size = min(max_chunk_size, resample_count - start)
        sampled_groups = rng.integers(group_count, size=(chunk_size, group_count))
        # Offsetting each resample's indices lets one bincount call cover the whole chunk.
        flat_indices = (sampled_groups + group_count * np.arange(chunk_size)[:, None]).ravel()
        group_weights = np.bincount(flat_indices, minlength=chunk_size * group_count).reshape(chunk_size, group_count)
        image_weights = group_weights[:, group_indices].astype(np.float64)
        scores.append(definition.aggregate(measurements, image_weights))
    return np.concatenate(scores)


def compute_interval(resampled_scores: Float64Array) -> tuple[float, float] | None:
    """Compute the percentile interval at `CONFIDENCE_LEVEL`, or None if every score is NaN."""
    if np.isnan(resampled_scores).all():
        return None
    quantiles = [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2]
    lower_bound, upper_bound = np.nanquantile(resampled_scores, quantiles)
    return float(lower_bound), float(upper_bound)
