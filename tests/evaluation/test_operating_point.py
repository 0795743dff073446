"""Threshold selection, against a search over the masks that `predict` writes."""

import numpy as np
import pytest
from PIL import Image

import lowlevel_seg
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.cache import cache_datasets
from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.evaluation.operating_point import select_threshold, write_operating_point
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.storage.model_file import load_model
from lowlevel_seg.storage.run_directory import RunDirectory


@pytest.fixture
def inputs(model):
    """The shadow model's engine, five synthetic validation images, and its task."""
    segmenter, metadata = load_model(model)
    sample_set = generate_sample_set(metadata.task, "validation", 5, seed=1, size=80)
    (dataset,) = cache_datasets(Splits(val=[sample_set]), metadata.size, cache_gb=1)["val"]
    return TorchEngine.from_metadata(segmenter.eval(), metadata), dataset, metadata.task


def compute_ber(labels, masks):
    return 50 * (np.mean(~labels[masks]) + np.mean(labels[~masks]))


def compute_iou(labels, masks):
    return np.mean([np.sum(a & b) / np.sum(a | b) for a, b in zip(labels, masks, strict=True) if b.any()])


@pytest.mark.parametrize(
    ("metrics", "metric", "compute_score", "select_best"),
    [(["ber", "iou"], "ber", compute_ber, min), (["s_measure"], "iou", compute_iou, max)],
)
def test_select_threshold_finds_optimum_of_predictions(model, inputs, metrics, metric, compute_score, select_best):
    engine, dataset, task = inputs
    samples = dataset.sample_set.samples
    probabilities = lowlevel_seg.load(model, device="cpu").predict([sample.read_image() for sample in samples])
    predictions = np.rint(255 * np.stack(probabilities))
    masks = np.stack([sample.read_mask().pixels for sample in samples])
    expected_scores = [compute_score(predictions > value, masks) for value in range(255)]

    point = select_threshold(engine, dataset, task.model_copy(update={"metrics": metrics}), batch_size=2)
    assert point.metric == metric
    assert point.score == pytest.approx(select_best(expected_scores), rel=1e-3)
    assert point.score == pytest.approx(expected_scores[int(255 * point.threshold)], rel=1e-3)
    assert point.default_score == pytest.approx(expected_scores[127], rel=1e-3)
    assert point.score != point.default_score


def test_select_threshold_resolves_ties_toward_one_half(inputs, monkeypatch):
    engine, dataset, task = inputs
    compute_logits = engine.compute_logits
    monkeypatch.setattr(engine, "compute_logits", lambda images: compute_logits(images) * 0)
    assert select_threshold(engine, dataset, task).threshold == 0.5


def test_select_threshold_returns_none_for_several_classes(inputs):
    engine, dataset, task = inputs
    classes = ClassConfig(names=("a", "b", "c"), colours=None, ignore=255)
    multiclass_engine = TorchEngine(engine.segmenter, engine.size, classes=classes)
    assert select_threshold(multiclass_engine, dataset, task) is None


def test_write_operating_point_writes_plot_and_returns_entry(inputs, tmp_path):
    point = select_threshold(*inputs)
    entry = write_operating_point(point, RunDirectory(tmp_path))["operating_point"]
    assert entry == {key: getattr(point, key) for key in ("threshold", "metric", "score", "default_score")}
    assert Image.open("thresholds.png").size == (1350, 700)
