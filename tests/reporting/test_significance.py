"""The test of a difference: its error rates in simulations, and its agreement with SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lowlevel_seg.reporting.significance import adjust_p_values, compute_difference_test, linearize_class_mean

IMAGE_COUNT = 100
TRIAL_COUNT = 2000
MAX_REJECTION_RATE = 0.06  # 5%, plus two standard errors of the simulation


def simulate_scores(rng, seed_deviations, image_deviation, difference=0.0):
    """Draw (3, N) scores of two methods. `image_deviation` is that of each method's own effect on an image."""
    difficulties = rng.normal(0.7, 0.15, IMAGE_COUNT)
    return [
        difficulties
        + offset
        + rng.normal(0, seed_deviation, (3, 1))
        + rng.normal(0, image_deviation, IMAGE_COUNT)
        + rng.normal(0, 0.04, (3, IMAGE_COUNT))
        for seed_deviation, offset in zip(seed_deviations, (difference, 0), strict=True)
    ]


def compare_matrices(scores, baseline_scores):
    return compute_difference_test(scores.mean(1), baseline_scores.mean(1), (scores, baseline_scores))


def measure_rejection_rate(*simulation_arguments, trial_count=TRIAL_COUNT):
    rng = np.random.default_rng(0)
    tests = [compare_matrices(*simulate_scores(rng, *simulation_arguments)) for _ in range(trial_count)]
    return np.mean([test.p_value < 0.05 for test in tests])


def assert_equal_to_scipy(actual, expected):
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert actual.degrees_of_freedom == pytest.approx(expected.df)
    assert actual.compute_interval(0.05) == pytest.approx(tuple(expected.confidence_interval(0.95)))


@pytest.mark.parametrize(
    ("seed_deviations", "image_deviation"),
    [((0.05, 0.05), 0.03), ((0.01, 0.01), 0.06), ((0.002, 0.002), 0.1), ((0.01, 0.01), 0)],
    ids=["mostly_seeds", "both", "mostly_images", "no_method_by_image_effect"],
)
def test_difference_test_rejects_about_five_percent_of_true_hypotheses(seed_deviations, image_deviation):
    assert 0.02 < measure_rejection_rate(seed_deviations, image_deviation) < MAX_REJECTION_RATE


def test_difference_test_finds_large_difference():
    assert measure_rejection_rate((0.01, 0.01), 0.06, 0.07, trial_count=300) > 0.95


def test_difference_test_rejects_as_often_as_welch_test_if_one_method_varies_more():
    """With three seeds and very unequal deviations, Welch's test itself rejects nearly 6%."""
    rng = np.random.default_rng(0)
    trials = np.array([simulate_scores(rng, (0.03, 0.01), 0.03) for _ in range(TRIAL_COUNT)])
    welch_p_values = stats.ttest_ind(*trials.mean(3).swapaxes(0, 1), axis=1, equal_var=False).pvalue
    rejection_rate = np.mean([compare_matrices(*trial).p_value < 0.05 for trial in trials])
    assert rejection_rate == pytest.approx(np.mean(welch_p_values < 0.05), abs=0.005)


@pytest.mark.parametrize("class_frequencies", [[1], [1, 1, 0.7, 0.3, 0.1, 0.05]], ids=["error_rate", "miou"])
def test_difference_test_is_calibrated_for_pooled_score(class_frequencies):
    """Each class's score weights the images by its area, which the per-image scores do not reveal."""
    rng = np.random.default_rng(0)
    shape = (len(class_frequencies), IMAGE_COUNT)
    rejections = []
    for _ in range(TRIAL_COUNT // 4):
        is_present = rng.random(shape) < np.array(class_frequencies)[:, None]
        is_present[:, 0] = True
        areas = rng.lognormal(0, 0.7, shape) * is_present
        scores = np.stack([simulate_scores(rng, (0.002, 0.002), 0.06) for _ in class_frequencies], 2)  # (2, S, C, N)
        pooled_scores = ((scores * areas).sum(3) / areas.sum(1)).mean(2)
        stored_scores = np.where(is_present, scores, np.nan)
        contributions = [np.stack(list(map(linearize_class_mean, method_scores))) for method_scores in stored_scores]
        rejections.append(compute_difference_test(*pooled_scores, contributions, is_pooled=True).p_value < 0.05)
    assert 0.01 < np.mean(rejections) < MAX_REJECTION_RATE


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(2, 6))
def test_difference_test_equals_welch_test_if_images_add_no_variance(seed, seed_count, baseline_seed_count):
    rng = np.random.default_rng(seed)
    scores = rng.random(seed_count)
    baseline_scores = rng.random(baseline_seed_count)
    expected = stats.ttest_ind(scores, baseline_scores, equal_var=False)
    assert_equal_to_scipy(compute_difference_test(scores, baseline_scores, None), expected)
    difficulties = np.array([-1, 0, 1])
    actual = compare_matrices(scores[:, None] + difficulties, baseline_scores[:, None] + difficulties)
    assert_equal_to_scipy(actual, expected)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(2, 50), st.integers(1, 3))
def test_difference_test_equals_paired_test_if_seeds_add_no_variance(seed, image_count, seed_count):
    scores, baseline_scores = np.random.default_rng(seed).random((2, image_count))
    actual = compare_matrices(np.tile(scores, (seed_count, 1)), baseline_scores[None])
    assert_equal_to_scipy(actual, stats.ttest_rel(scores, baseline_scores))


def test_difference_test_equals_one_sample_test_against_one_seed_without_images():
    scores = np.array([0.5, 0.6, 0.8])
    actual = compute_difference_test(scores, np.array([0.4]), None)
    assert_equal_to_scipy(actual, stats.ttest_1samp(scores - 0.4, 0))


def test_difference_test_variance_is_unbiased():
    rng = np.random.default_rng(0)
    variances = [compare_matrices(*simulate_scores(rng, (0.003, 0.003), 0.03)).standard_error ** 2 for _ in range(500)]
    expected = 2 * (0.003**2 / 3 + 0.03**2 / IMAGE_COUNT + 0.04**2 / (3 * IMAGE_COUNT))
    assert np.mean(variances) == pytest.approx(expected, rel=0.05)


def test_difference_test_is_undefined_without_variation():
    assert compute_difference_test(np.array([0.9]), np.array([0.1]), None) is None
    assert compare_matrices(np.zeros((3, 4)), np.zeros((3, 4))) is None


@given(st.lists(st.floats(0, 1), max_size=8))
def test_adjust_p_values_equals_holm_definition(p_values):
    expected = [
        min(1, max(other * sum(value >= other for value in p_values) for other in p_values if other <= p_value))
        for p_value in p_values
    ]
    assert adjust_p_values(p_values) == pytest.approx(expected)
