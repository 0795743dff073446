"""The state, input validation, distributed behavior and torchmetrics integration of `Scorer` and its subclasses."""

import cv2
import numpy as np
import pytest
import torch
from torchmetrics import MetricCollection
from torchmetrics.utilities import dim_zero_cat

from lowlevel_seg import InputError, metrics
from lowlevel_seg.metrics.functional.definitions import build_metric_definitions
from lowlevel_seg.metrics.functional.suite import MetricKey
from tests.support.metric_inputs import compute_score, create_row_mask

ALL_METRICS = list(build_metric_definitions("standard"))


@pytest.fixture
def _deterministic_opencv(monkeypatch):
    """Disable IPP, with which the last bit of cv2.distanceTransform, and so weighted F, varies between calls."""
    monkeypatch.setenv("OPENCV_IPP", "disabled")  # for child processes
    was_enabled = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    yield
    cv2.ipp.setUseIPP(was_enabled)


def generate_batch(image_count):
    generator = torch.Generator().manual_seed(0)
    noise = torch.rand(image_count, 1, 12, 9, generator=generator)
    foreground_fractions = torch.rand(image_count, 1, 1, 1, generator=generator)
    logits = torch.randn(image_count, 1, 8, 8, generator=generator)
    return logits, noise < foreground_fractions


def score_in_batches(logits, masks, batch_size, **scorer_arguments):
    scorer = metrics.Scorer(ALL_METRICS, logits=True, **scorer_arguments)
    for batch in zip(logits.split(batch_size), masks.split(batch_size), strict=True):
        scorer.update(*batch)
    return scorer.compute_results()


def count_state_elements(image_size, image_count):
    shape = (image_count, image_size, image_size)
    scorer = metrics.Scorer(ALL_METRICS)
    scorer.update(torch.rand(shape), torch.rand(shape) > 0.5)
    return sum(dim_zero_cat(state).numel() for state in scorer.metric_state.values())


def test_scorer_state_is_independent_of_image_size():
    assert count_state_elements(image_size=4, image_count=3) == count_state_elements(image_size=64, image_count=3)


def test_scorer_state_grows_by_at_most_two_elements_per_score():
    growth = count_state_elements(image_size=4, image_count=13) - count_state_elements(image_size=4, image_count=3)
    scores_per_image = 2 * len(ALL_METRICS)
    assert growth <= 10 * scores_per_image * 2


def test_ber_is_exact_over_ten_thousand_images():
    metric = metrics.BER()
    metric.update(create_row_mask(2).expand(10_000, 10, 10), create_row_mask(4).expand(10_000, 10, 10))
    assert metric.compute() == 25
    assert sum(row.numel() for row in metric.image_rows) == 5 * 10_000


@pytest.mark.usefixtures("_deterministic_opencv")
def test_scorer_is_independent_of_batch_size():
    logits, masks = generate_batch(18)
    assert score_in_batches(logits, masks, batch_size=1).scores == score_in_batches(logits, masks, batch_size=7).scores


def flatten_results(results):
    return [*results.scores.values(), *results.per_image[MetricKey("standard", "mae")]]


def score_on_rank(rank, directory):
    torch.distributed.init_process_group("gloo", f"file://{directory}/rendezvous", rank=rank, world_size=2)
    logits, masks = generate_batch(5)
    shard_indices = list(torch.utils.data.DistributedSampler(range(5), shuffle=False))
    results = score_in_batches(logits[shard_indices], masks[shard_indices], batch_size=2, images=5)
    np.save(f"{directory}/{rank}.npy", flatten_results(results), allow_pickle=True)
    torch.distributed.destroy_process_group()


@pytest.mark.usefixtures("_deterministic_opencv")
@pytest.mark.slow
def test_scorer_on_two_ranks_matches_single_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(score_on_rank, (tmp_path,), nprocs=2)
    expected = flatten_results(score_in_batches(*generate_batch(5), batch_size=5))
    for rank in (0, 1):
        actual = np.load(tmp_path / f"{rank}.npy", allow_pickle=True).tolist()
        assert actual == pytest.approx(expected, abs=1e-12)


def test_metric_collection_returns_batch_and_accumulated_scores():
    logits, masks = generate_batch(6)
    collection = MetricCollection(
        {
            "standard/e_measure": metrics.EMeasure(),
            "standard/e_max": metrics.EMeasure(variant="max"),
            "paper/f_beta": metrics.FBeta("paper"),
            "standard/f_max": metrics.FMeasure(variant="max"),
            "standard/iou": metrics.IoU(),
        }
    )
    collection(logits[:3].sigmoid(), masks[:3])
    batch_scores = collection(logits[3:].sigmoid(), masks[3:])
    for scores, image_slice in ((batch_scores, np.s_[3:]), (collection.compute(), np.s_[:])):
        scorer_scores = score_in_batches(logits[image_slice], masks[image_slice], batch_size=6).scores
        expected = {name: scorer_scores[MetricKey(*name.split("/"))] for name in collection}
        assert {name: score.item() for name, score in scores.items()} == pytest.approx(expected)


def test_metric_collection_does_not_merge_metrics_with_equal_first_batch():
    collection = MetricCollection({"f1": metrics.F1(), "iou": metrics.IoU()})
    for row_count in (0, 2):
        collection.update([create_row_mask(row_count)], [create_row_mask(4)])
    actual = {name: score.item() for name, score in collection.compute().items()}
    assert actual == pytest.approx({"f1": 1 / 3, "iou": 1 / 4})


@pytest.mark.filterwarnings("ignore")
def test_metric_is_logged_by_lightning():
    from lightning import LightningModule, Trainer  # not at module level, which each spawned rank imports

    class LoggingModule(LightningModule):
        def __init__(self):
            super().__init__()
            self.iou = metrics.IoU()

        def test_step(self, row_count):
            self.iou([create_row_mask(row_count)], [create_row_mask(4)])
            self.log("iou", self.iou, batch_size=1)

    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert trainer.test(LoggingModule(), torch.utils.data.DataLoader([1, 2]), verbose=False) == [{"iou": 0.375}]


@pytest.mark.parametrize(
    ("prediction", "expected_pattern"),
    [
        pytest.param(torch.full((10, 10), 3.0), "logits=True", id="out_of_range"),
        pytest.param(torch.full((10, 10), float("nan")), "NaN", id="nan"),
        pytest.param(torch.zeros(3, 10, 10), r"\(3, 10, 10\)", id="three_channels"),
    ],
)
def test_scorer_rejects_invalid_prediction(prediction, expected_pattern):
    with pytest.raises(ValueError, match=expected_pattern):
        metrics.MAE().update([prediction], [create_row_mask(1)])


def test_scorer_accepts_zero_and_one_as_bool_but_not_uint8():
    mask = create_row_mask(3)
    assert compute_score(metrics.F1(), [mask.bool()], [mask]) == 1
    with pytest.raises(ValueError, match="uint8"):
        compute_score(metrics.F1(), [mask.byte()], [mask])


@pytest.mark.parametrize(("metric", "protocol"), [("unknown_name", "standard"), ("mae", "unknown_name")])
def test_scorer_rejects_unknown_name(metric, protocol):
    with pytest.raises(InputError, match="unknown_name"):
        metrics.Scorer([metric], [protocol])
