"""A t-test of the difference between two methods, in which both the training seeds and the test images are random.

A score is modeled as method + seed + image + method-by-image + residual. Seeds are independent between the methods, and
images are paired. The seeds contribute Welch's variance. The images contribute the variance of the paired t-test, less
the residual variance that Welch's term already contains.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from lowlevel_seg.metrics.functional.histogram import Float64Array

#: Kish's design effect, 1 + CV², for pixel counts whose coefficient of variation over the images is 1.
POOLING_DESIGN_EFFECT = 2.0


class _VarianceTerm(NamedTuple):
    variance: float
    degrees_of_freedom: float


class DifferenceTest(NamedTuple):
    """A difference of mean scores, and the Student's t distribution of its error."""

    difference: float
    standard_error: float
    degrees_of_freedom: float

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the hypothesis that the true difference is 0."""
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.difference) / self.standard_error))

    def compute_interval(self, significance_level: float) -> tuple[float, float]:
        """Compute the two-sided confidence interval whose coverage is 1 - `significance_level`."""
        margin = -float(stdtrit(self.degrees_of_freedom, significance_level / 2)) * self.standard_error
        return self.difference - margin, self.difference + margin


def compute_difference_test(
    scores: Float64Array,
    baseline_scores: Float64Array,
    image_scores: tuple[Float64Array, Float64Array] | None,
    is_pooled: bool = False,
) -> DifferenceTest | None:
    """Test the mean of `scores` minus the mean of `baseline_scores`.

    It is Welch's t-test if the images add no variance, and the paired t-test over images if the seeds add none. A
    method with one seed is treated as fixed.

    Args:
        scores: (S,) the method's score on the dataset, for each seed.
        baseline_scores: (S',) those of the baseline.
        image_scores: The finite (S, N) and (S', N) scores of the same N >= 2 images. None treats the images as fixed.
        is_pooled: Whether the dataset's score weights the images by their pixel counts. Those are not stored, so the
            variance of the unweighted images is multiplied by `POOLING_DESIGN_EFFECT`.

    Returns:
        The test, or None if neither the seeds nor the images vary.
    """
    terms = _estimate_seed_terms(scores, baseline_scores)
    if image_scores is not None:
        terms += _estimate_image_terms(*image_scores, POOLING_DESIGN_EFFECT if is_pooled else 1)
    if not terms:
        return None
    variance = sum(term.variance for term in terms)
    # Satterthwaite's formula rejects up to 7% here, because it trusts a seed variance that is small by chance. The
    # weighted harmonic mean approximates the weighted critical value of Cochran and Cox instead.
    degrees_of_freedom = variance / sum(term.variance / term.degrees_of_freedom for term in terms)
    return DifferenceTest(float(scores.mean() - baseline_scores.mean()), variance**0.5, degrees_of_freedom)


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Apply Holm's step-down correction, which bounds the probability of any false rejection."""
    order = np.argsort(p_values)
    remaining_counts = np.arange(len(p_values), 0, -1)
    adjusted_values = np.empty(len(p_values))
    adjusted_values[order] = np.maximum.accumulate(np.asarray(p_values)[order] * remaining_counts)
    return adjusted_values.clip(max=1).tolist()


def linearize_class_mean(class_scores: Float64Array) -> Float64Array:
    """Convert (C, N) scores, NaN where a class is absent, to (N,) values whose mean varies as the classes' mean does.

    An image then counts in proportion to the rarity of its classes, as it does in mIoU.
    """
    present_scores = class_scores[np.isfinite(class_scores).any(1)]
    if not len(present_scores):
        return np.full(class_scores.shape[1], np.nan)
    class_means = np.nanmean(present_scores, 1, keepdims=True)
    class_frequencies = np.isfinite(present_scores).mean(1, keepdims=True)
    return class_means.mean() + np.nan_to_num((present_scores - class_means) / class_frequencies).mean(0)


def _estimate_seed_terms(*scores_by_method: Float64Array) -> list[_VarianceTerm]:
    """Return Welch's variance and degrees of freedom, or an empty list if no method's seeds differ."""
    varying_scores = [scores for scores in scores_by_method if np.ptp(scores) > 0]
    if not varying_scores:
        return []
    variances = np.array([scores.var(ddof=1) / len(scores) for scores in varying_scores])
    degrees_of_freedom = np.array([len(scores) - 1 for scores in varying_scores])
    fractions = variances / variances.sum()
    return [_VarianceTerm(float(variances.sum()), float(1 / (fractions**2 / degrees_of_freedom).sum()))]


def _estimate_image_terms(
    scores: Float64Array, baseline_scores: Float64Array, design_effect: float
) -> list[_VarianceTerm]:
    """Return the variance that sampling the images adds, or an empty list if its estimate is not positive."""
    differences = scores.mean(0) - baseline_scores.mean(0)
    image_count = len(differences)
    variance = differences.var(ddof=1) / image_count
    variance -= _estimate_residual_variance(scores) + _estimate_residual_variance(baseline_scores)
    return [_VarianceTerm(float(variance) * design_effect, image_count - 1)] if variance > 0 else []


def _estimate_residual_variance(scores: Float64Array) -> float:
    """Estimate the variance that the seed-by-image residuals add to the mean of (S, N) `scores`."""
    seed_count, image_count = scores.shape
    if seed_count == 1:
        return 0.0
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    return float((residuals**2).sum() / ((seed_count - 1) * (image_count - 1)) / scores.size)
