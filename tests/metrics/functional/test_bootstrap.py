"""Bootstrap intervals, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from lowlevel_seg.metrics.functional.bootstrap import compute_interval, resample_scores
from lowlevel_seg.metrics.functional.definitions import build_metric_definitions

DEFINITIONS = build_metric_definitions("standard")


def test_bootstrap_of_mean_matches_scipy():
    errors = np.random.default_rng(0).beta(2, 5, 80)
    expected = stats.bootstrap([errors], np.mean, method="percentile", n_resamples=40_000, rng=1).confidence_interval
    scores = resample_scores(DEFINITIONS["mae"], errors[:, None], resample_count=60_000, seed=0)
    assert len(scores) == 60_000
    assert compute_interval(scores) == pytest.approx(tuple(expected), abs=1e-3)


def test_bootstrap_of_summed_counts_matches_scipy():
    counts = np.random.default_rng(0).integers(1, 1000, (40, 4)).astype(float) ** 3

    def ber(true_positives, false_positives, false_negatives, true_negatives):
        false_negative_rate = false_negatives.sum() / (true_positives + false_negatives).sum()
        false_positive_rate = false_positives.sum() / (false_positives + true_negatives).sum()
        return 50 * (false_negative_rate + false_positive_rate)

    expected = stats.bootstrap(list(counts.T), ber, paired=True, method="percentile", rng=1).confidence_interval
    scores = resample_scores(DEFINITIONS["ber"], counts, resample_count=10_000, seed=0)
    assert compute_interval(scores) == pytest.approx(tuple(expected), abs=0.5)
