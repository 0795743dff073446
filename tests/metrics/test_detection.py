"""The image-level metrics, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score

from lowlevel_seg.metrics import Scorer
from lowlevel_seg.metrics.functional.definitions import build_metric_definitions
from lowlevel_seg.metrics.functional.detection import IMAGE_METRICS
from lowlevel_seg.metrics.functional.suite import MetricKey

PEAKS = st.sampled_from([0, 2, 127, 128, 153, 154, 255])  # few values, so that ties are common
PEAK_LISTS = st.lists(PEAKS, min_size=1, max_size=8)


def score_peaks(peaks, labels, dtype=np.uint8, **arguments):
    """Score 4x4 predictions whose maximum lies outside the mask's foreground."""
    predictions = np.zeros((len(peaks), 4, 4), dtype)
    predictions[:, 0, 0] = peaks
    masks = np.zeros(predictions.shape, bool)
    masks[:, 3, 3] = labels
    scorer = Scorer(IMAGE_METRICS, **arguments)
    scorer.update(predictions, masks)
    return scorer


@settings(max_examples=40)
@given(PEAK_LISTS, PEAK_LISTS, st.sampled_from([0, 0.5, 0.6, 0.999]))
def test_image_metrics_equal_sklearn(positive_peaks, negative_peaks, threshold):
    peaks = np.array(positive_peaks + negative_peaks)
    labels = np.arange(len(peaks)) < len(positive_peaks)
    results = score_peaks(peaks, labels, threshold=threshold).compute_results()
    for protocol, protocol_threshold in (("standard", threshold), ("paper", 0.5)):
        is_detected = peaks > int(255 * protocol_threshold)
        false_positive_rate = confusion_matrix(labels, is_detected, normalize="true")[0, 1]
        expected = [roc_auc_score(labels, peaks), f1_score(labels, is_detected), false_positive_rate]
        assert [results.scores[MetricKey(protocol, metric)] for metric in IMAGE_METRICS] == pytest.approx(expected)
    per_image_auc = results.per_image[MetricKey("standard", "image_auc")]
    assert per_image_auc.mean() == pytest.approx(roc_auc_score(labels, peaks))


def test_image_auc_with_bootstrap_weights_equals_sklearn():
    rng = np.random.default_rng(0)
    scores = rng.integers(6, size=30)
    labels = rng.integers(2, size=30)
    weights = rng.integers(3, size=(5, 30)).astype(float)
    actual = build_metric_definitions("standard")["image_auc"].aggregate(np.stack([scores, labels], 1), weights)
    assert actual == pytest.approx([roc_auc_score(labels, scores, sample_weight=row) for row in weights])


def test_image_auc_ranks_logits_that_saturate_the_sigmoid():
    scores = score_peaks([30, 25, 20], [True, True, False], np.float32, logits=True).compute()
    assert scores["standard"]["image_auc"] == scores["paper"]["image_auc"] == 1


def test_image_metrics_without_negatives_are_undefined():
    scores = score_peaks([255, 0], [True, True]).compute()["standard"]
    assert scores == {"image_auc": None, "image_f1": pytest.approx(2 / 3), "image_false_positive_rate": None}


def test_image_label_is_kept_when_resizing_removes_the_foreground():
    mask = np.zeros((64, 64), bool)
    mask[0, 0] = True
    scorer = Scorer(["image_f1", "iou"], ["paper"])
    scorer.update([np.ones((4, 4))], [mask])
    assert scorer.compute() == {"paper": {"image_f1": 1, "iou": None}}
