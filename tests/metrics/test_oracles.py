"""The binary metrics on generated predictions, against PySODMetrics and scikit-learn."""

import warnings

import numpy as np
import py_sod_metrics as sod
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sklearn import metrics as sklearn_metrics

from lowlevel_seg.metrics import Scorer
from lowlevel_seg.metrics.functional.definitions import build_metric_definitions

F_METRICS = ("weighted_f", "f_mean", "f_max", "f_adaptive")
STRUCTURAL_METRICS = ("s_measure", "weighted_f", "e_measure", "e_max", "e_adaptive")


@st.composite
def generate_pair(draw):
    """Generate a uint8 prediction and a bool mask of at least two pixels."""
    height = draw(st.integers(1, 48))
    width = draw(st.integers(1 if height > 1 else 2, 48))
    shape = (height, width)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    smooth_noise = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    masks = {
        "regions": smooth_noise > np.quantile(smooth_noise, rng.random()),
        "noise": rng.random(shape) < rng.random(),
        "empty": np.zeros(shape, bool),
        "full": np.ones(shape, bool),
        "single_foreground_pixel": smooth_noise == smooth_noise.max(),
        "single_background_pixel": smooth_noise != smooth_noise.max(),
    }
    mask = masks[draw(st.sampled_from(list(masks)))]
    min_value, max_value = sorted(rng.integers(0, 256, 2))
    predictions = {
        "noise": rng.integers(min_value, max_value + 1, shape),
        "blurred_mask": ndimage.gaussian_filter(mask * 200.0, 1) + rng.integers(0, 55, shape),
        "threshold_values": rng.choice([min_value, 125, 127, 128, max_value], shape),
        "constant": np.full(shape, min_value),
        "exact": mask * 255,
        "inverted": ~mask * 255,
    }
    prediction = predictions[draw(st.sampled_from(list(predictions)))]
    return prediction.astype(np.uint8), mask


def compute_scores(pairs, metric_names, protocol="standard", **scorer_arguments):
    predictions, masks = zip(*pairs, strict=True)
    # Scorer rejects uint8 predictions that hold only 0 and 1 as ambiguous.
    if all(prediction.dtype == np.uint8 and prediction.max() <= 1 for prediction in predictions):
        predictions = [prediction / 255 for prediction in predictions]
    scorer = Scorer(list(metric_names), [protocol], **scorer_arguments)
    scorer.update(predictions, masks)
    return scorer.compute()[protocol]


def compute_pysodmetrics_scores(pairs):
    results = {}
    with warnings.catch_warnings(action="ignore"):
        for metric in (sod.Smeasure(), sod.Emeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.Fmeasure()):
            for prediction, mask in pairs:
                metric.step(prediction, mask.astype(np.uint8) * 255)
            results |= metric.get_results()
    return {
        "s_measure": results["sm"],
        "weighted_f": results["wfm"],
        "mae": results["mae"],
        "e_measure": results["em"]["curve"].mean(),
        "e_max": results["em"]["curve"].max(),
        "e_adaptive": results["em"]["adp"],
        "f_mean": results["fm"]["curve"].mean(),
        "f_max": results["fm"]["curve"].max(),
        "f_adaptive": results["fm"]["adp"],
    }


@settings(max_examples=600)
@given(st.lists(generate_pair(), min_size=1, max_size=2))
def test_camouflage_metrics_match_pysodmetrics(pairs):
    expected = compute_pysodmetrics_scores(pairs)
    foreground_pairs = [(prediction, mask) for prediction, mask in pairs if mask.any()]
    if len(foreground_pairs) < len(pairs):
        # The standard protocol excludes empty masks from F, where PySODMetrics scores them 0.
        foreground_scores = compute_pysodmetrics_scores(foreground_pairs) if foreground_pairs else {}
        expected |= {name: foreground_scores.get(name) for name in F_METRICS}
    actual = compute_scores(pairs, expected, stretch=True)
    assert np.isfinite([score for score in actual.values() if score is not None]).all()
    # PySODMetrics' S-measure is NaN if a quadrant is empty.
    expected = {name: score for name, score in expected.items() if score is None or np.isfinite(score)}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@given(st.lists(generate_pair(), min_size=1, max_size=2))
def test_paper_f_metrics_match_pysodmetrics_including_empty_masks(pairs):
    reference_scores = compute_pysodmetrics_scores(pairs)
    expected = {name: reference_scores[name] for name in F_METRICS}
    assert compute_scores(pairs, F_METRICS, "paper") == pytest.approx(expected, abs=1e-6)


@given(generate_pair(), st.sampled_from(["standard", "paper"]), st.integers(0, 2**32))
def test_void_is_background_for_structural_metrics_and_excluded_otherwise(pair, protocol, seed):
    prediction, mask = pair
    is_void = np.random.default_rng(seed).random(mask.shape) < 0.3
    is_void[0, 0] = False
    whole_image_metrics = (*STRUCTURAL_METRICS, "image_auc", "image_f1", "image_false_positive_rate")
    pixelwise_metrics = [name for name in build_metric_definitions(protocol) if name not in whole_image_metrics]
    expected = compute_scores([(prediction, mask & ~is_void)], whole_image_metrics, protocol)
    expected |= compute_scores([(prediction[~is_void][None], mask[~is_void][None])], pixelwise_metrics, protocol)
    actual = compute_scores([(prediction, np.ma.MaskedArray(mask, is_void))], expected, protocol)
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("protocol", ["standard", "paper"])
def test_all_void_mask_does_not_change_pixelwise_metrics(protocol):
    metric_names = ["mae", "ber", "f_beta", "f_max", "f1", "auc"]
    mask = np.eye(8, dtype=bool)
    pair = (mask * 0.6 + 0.1, mask)
    void_pair = (np.ones((8, 8)), np.ma.MaskedArray(mask, True))
    expected = compute_scores([pair], metric_names, protocol)
    assert compute_scores([pair, void_pair], metric_names, protocol) == pytest.approx(expected)


@given(generate_pair())
def test_float_prediction_scores_match_equivalent_uint8(pair):
    prediction, mask = pair
    metric_names = list(build_metric_definitions("paper"))
    expected = compute_scores([pair], metric_names, "paper")
    assert compute_scores([(prediction / 255, mask)], metric_names, "paper") == pytest.approx(expected, abs=1e-9)


@settings(max_examples=200)
@given(generate_pair())
def test_threshold_metrics_match_scikit_learn(pair):
    prediction, mask = (array.ravel() for array in pair)
    is_positive = prediction > 127
    expected = dict.fromkeys(["f1", "f_beta", "iou", "auc", "ber", "false_positive_rate"])
    expected["mae"] = sklearn_metrics.mean_absolute_error(mask * 1.0, prediction / 255)
    if mask.any():
        expected["f1"] = sklearn_metrics.f1_score(mask, is_positive)
        expected["f_beta"] = sklearn_metrics.fbeta_score(mask, is_positive, beta=0.3**0.5)
        expected["iou"] = sklearn_metrics.jaccard_score(mask, is_positive)
        precision, recall, _ = sklearn_metrics.precision_recall_curve(mask, prediction)
        max_f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-30)).max()
        assert compute_scores([pair], ["f1"], "paper")["f1"] == pytest.approx(max_f1, abs=1e-6)
    else:
        expected["false_positive_rate"] = 1 - sklearn_metrics.accuracy_score(mask, is_positive)
    if mask.any() and not mask.all():
        expected["auc"] = sklearn_metrics.roc_auc_score(mask, prediction)
        expected["ber"] = 100 * (1 - sklearn_metrics.balanced_accuracy_score(mask, prediction > 125))
    assert compute_scores([pair], expected) == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 2**32))
def test_auc_of_logits_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    mask = rng.permuted(np.arange(200) < rng.integers(1, 200)).reshape(10, 20)
    logits = (rng.normal(size=mask.shape) * 50 + 20 * mask).round().astype(np.float32)
    expected = sklearn_metrics.roc_auc_score(mask.ravel(), logits.ravel())
    assert compute_scores([(logits, mask)], ["auc"], logits=True)["auc"] == pytest.approx(expected, abs=1e-9)
