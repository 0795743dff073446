"""A custom threshold and the threshold curves, against the masks that `predict` writes."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, f1_score, fbeta_score, jaccard_score, precision_score, recall_score

from lowlevel_seg.errors import InputError
from lowlevel_seg.metrics import Scorer
from lowlevel_seg.metrics.functional.histogram import GroundTruth, PredictionTargetPair
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.metrics.functional.threshold_curves import (
    THRESHOLDS,
    compute_threshold_curves,
    count_at_each_threshold,
    get_selection_metric,
)
from lowlevel_seg.task_types import BinaryTaskType

METRICS = ["f1", "f_beta", "iou", "ber", "false_positive_rate"]
RNG = np.random.default_rng(0)
PREDICTIONS = np.stack([RNG.permutation(256), RNG.integers(90, 170, 256), RNG.permutation(256)]).astype(np.uint8)
MASKS = PREDICTIONS + RNG.normal(0, 40, PREDICTIONS.shape) > 140
MASKS[2] = False


def compute_scores(threshold):
    scorer = Scorer(METRICS, threshold=threshold)
    scorer.update(PREDICTIONS.reshape(3, 16, 16), MASKS.reshape(3, 16, 16))
    return scorer.compute()


def compute_expected_scores(threshold):
    labels = BinaryTaskType().prediction_to_labels(PREDICTIONS, threshold)
    arguments = {"y_true": MASKS[:2], "y_pred": labels[:2], "average": "samples", "zero_division": 0}
    return {
        "precision": precision_score(**arguments),
        "recall": recall_score(**arguments),
        "f1": f1_score(**arguments),
        "f_beta": fbeta_score(beta=0.3**0.5, **arguments),
        "iou": jaccard_score(**arguments),
        "ber": 100 * (1 - balanced_accuracy_score(MASKS.ravel(), labels.ravel())),
        "false_positive_rate": labels[2].mean(),
    }


@settings(max_examples=20)
@given(st.floats(0, 1, exclude_max=True) | st.integers(0, 254).map(lambda value: value / 255))
def test_threshold_scores_the_masks_of_predict(threshold):
    scores = compute_scores(threshold)
    expected = compute_expected_scores(threshold)
    assert scores["standard"] == pytest.approx({metric: expected[metric] for metric in METRICS})
    assert scores["paper"] == compute_scores(None)["paper"]


def test_thresholds_select_each_uint8_value_once():
    values = np.arange(256, dtype=np.uint8)
    background_counts = [np.sum(~BinaryTaskType().prediction_to_labels(values, value)) for value in THRESHOLDS]
    assert background_counts == list(range(1, 256))


@pytest.mark.parametrize("metric", ["f_beta", "iou", "ber"])
def test_threshold_curves_are_of_unstretched_predictions(metric):
    pairs = map(PredictionTargetPair, PREDICTIONS[:, None], map(GroundTruth, MASKS[:, None]))
    curves = compute_threshold_curves(list(map(count_at_each_threshold, pairs)), metric)
    assert list(curves) == ["precision", "recall", "f1", metric]
    for index in (0, 127, 168, 254):
        expected = compute_expected_scores(THRESHOLDS[index])
        assert {name: curves[name][index] for name in curves} == pytest.approx(
            {name: expected[name] for name in curves}
        )


@pytest.mark.parametrize(("void", "expected"), [([0, 1, 0], [1, 0, 0, 1]), ([1, 1, 1], [0, 0, 0, 0])])
def test_threshold_counts_exclude_void(void, expected):
    target = GroundTruth(np.ma.MaskedArray([[True, False, False]], [void]))
    counts = count_at_each_threshold(PredictionTargetPair(np.array([[200, 200, 0]], np.uint8), target))
    assert counts[:, 127].tolist() == expected


@pytest.mark.parametrize(
    ("metrics", "expected"), [(["shadow_error", "ber", "iou"], "ber"), (["auc", "f1"], "f1"), (["s_measure"], "iou")]
)
def test_selection_metric_is_the_first_with_an_optimum(metrics, expected):
    assert get_selection_metric(metrics) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        {"metrics": ["f1"], "threshold": 1},
        {"metrics": ["mae"], "threshold": 0.6},
        {"metrics": ["f1"], "protocols": ["paper"], "threshold": 0.6},
        {"metrics": ["iou"], "classes": ["a", "b"], "threshold": 0.6},
    ],
)
def test_metric_suite_rejects_invalid_or_ignored_threshold(arguments):
    with pytest.raises(InputError, match=f"threshold={arguments['threshold']}"):
        MetricSuite(**arguments)


def test_metric_suite_keeps_threshold_when_pickled():
    assert pickle.loads(pickle.dumps(MetricSuite(["f1"], threshold=0.6))).threshold == 0.6
