"""Inputs on which implementations of the binary metrics differ, with analytically derived scores."""

import numpy as np
import pytest
import torch

from lowlevel_seg import metrics
from tests.support.metric_inputs import compute_score, create_row_mask


def test_ber_sums_counts_under_standard_and_averages_images_under_paper():
    predictions = [create_row_mask(5), create_row_mask(0)]
    masks = [create_row_mask(5), create_row_mask(1)]
    assert compute_score(metrics.BER(), predictions, masks) == pytest.approx(50 * 10 / 60)
    assert compute_score(metrics.BER("paper"), predictions, masks) == 25


@pytest.mark.parametrize("protocol", ["standard", "paper"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
def test_ber_threshold_excludes_125(protocol, dtype):
    mask = create_row_mask(3)
    prediction = (125 + mask).to(dtype)
    if dtype != torch.uint8:
        prediction = prediction / 255
    assert compute_score(metrics.BER(protocol), [prediction], [mask]) == 0


def test_f1_uses_optimal_threshold_only_under_paper():
    mask = create_row_mask(3)
    prediction = 0.1 + 0.1 * mask
    assert compute_score(metrics.F1(), [prediction], [mask]) == 0
    assert compute_score(metrics.F1("paper"), [prediction], [mask]) == 1


@pytest.mark.parametrize("protocol", ["standard", "paper"])
def test_auc_of_constant_prediction_is_one_half(protocol):
    assert compute_score(metrics.AUC(protocol), [torch.full((10, 10), 0.3)], [create_row_mask(3)]) == 0.5


@pytest.mark.parametrize("protocol", ["standard", "paper"])
def test_auc_ranks_logits_that_saturate_sigmoid(protocol):
    mask = create_row_mask(3)
    assert compute_score(metrics.AUC(protocol, logits=True), [98 + mask], [mask]) == 1


def test_scorer_excludes_and_counts_undefined_images():
    masks = [create_row_mask(0), create_row_mask(4)]
    scorer = metrics.Scorer(["f1", "false_positive_rate"])
    scorer.update(masks, masks)
    expected = {"f1": 1, "false_positive_rate": 0}
    assert scorer.compute() == {"standard": expected, "paper": expected}
    assert set(scorer.compute_results().left_out.values()) == {1}


def test_false_positive_rate_uses_only_empty_masks():
    predictions = [create_row_mask(2), create_row_mask(9)]
    masks = [create_row_mask(0), create_row_mask(1)]
    assert compute_score(metrics.FalsePositiveRate(), predictions, masks) == 0.2


@pytest.mark.parametrize(
    ("metric_class", "protocol"),
    [(metrics.AUC, "standard"), (metrics.F1, "standard"), (metrics.BER, "standard"), (metrics.BER, "paper")],
)
def test_metric_is_none_if_undefined_on_every_image(metric_class, protocol):
    metric = metric_class(protocol)
    metric.update([create_row_mask(2)], [create_row_mask(0)])
    assert metric.compute() is None


@pytest.mark.parametrize("foreground_index", [np.s_[-1, 2:5], np.s_[2:5, -1], np.s_[-1, -1]])
def test_s_measure_handles_centroid_on_border(foreground_index):
    mask = torch.zeros(10, 10)
    mask[foreground_index] = 1
    assert compute_score(metrics.SMeasure(), [mask], [mask]) == pytest.approx(1)


def test_paper_f_beta_treats_mask_with_two_thirds_foreground_as_empty():
    masks = [create_row_mask(7)]
    assert compute_score(metrics.FBeta(), masks, masks) == 1
    assert compute_score(metrics.FBeta("paper"), masks, masks) == 0


def test_paper_f_beta_sums_counts_in_groups_of_four():
    predictions = [create_row_mask(row_count) for row_count in (2, 2, 2, 0, 0)]
    masks = [create_row_mask(2)] * 5
    first_group_score = 1.3 * 0.75 / (0.3 + 0.75)
    assert compute_score(metrics.FBeta("paper"), predictions, masks) == pytest.approx(4 / 5 * first_group_score)
