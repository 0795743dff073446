import math

import numpy as np
import pytest
from PIL import Image
from torch.profiler import ProfilerActivity, profile

from lowlevel_seg import InputError
from lowlevel_seg.refine import Refiner, refine
from lowlevel_seg.refine.weights import load_sam
from scripts.bench.sam_baseline import merge_reference_masks, predict_reference_masks, refine_with_sam_predictor
from tests.support.images import generate_image, generate_labels
from tests.support.sam import build_seeded_sam, encode_one_hot, generate_probabilities


def compute_iou(prediction, target):
    return (prediction & target).sum() / (prediction | target).sum()


def measure_peak_memory(anchor_count):
    refiner = Refiner.preset("sam_paper", sam=build_seeded_sam(), anchors=anchor_count, area=1)
    image = generate_image(size=(300, 200))
    probabilities = generate_probabilities((200, 300), 2)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        assert len(refiner(image, probabilities).anchors) == anchor_count
    events = sorted(profiler.events(), key=lambda event: event.time_range.start)
    return np.cumsum([event.self_cpu_memory_usage for event in events]).max()


def test_paper_preset_matches_published_values():
    config = Refiner.preset("sam_paper").config
    assert (config.window, config.anchors, config.score) == (5, 1000, 0.7)
    assert config.entropy * math.log(18) == pytest.approx(1, rel=1e-3)
    assert config.area * 1920 * 1080 == pytest.approx(20_000, rel=1e-3)


@pytest.mark.parametrize("class_count", [2, 18])
def test_refiner_samples_anchors_in_wide_regions_but_not_on_thin_boundaries(class_count):
    refiner = Refiner.preset("sam_paper", sam=build_seeded_sam(), anchors=20)
    image = generate_image(size=(60, 40))
    probabilities = encode_one_hot((np.indices((40, 60))[1] > 20).astype(int), class_count)
    probabilities[:, :, 20] = 1 / class_count  # One fifth of any window that contains this column.
    assert len(refiner(image, probabilities).anchors) == 0
    probabilities[:, 5:15, 40:55] = 1 / class_count
    x, y = refiner(image, probabilities).anchors.T
    assert len(x) == 20
    assert 39 <= x.min() <= x.max() <= 55
    assert 4 <= y.min() <= y.max() <= 15


def test_refine_loads_sam_only_if_there_are_anchors():
    labels = generate_labels(ignore=0)
    np.testing.assert_array_equal(refine(generate_image(), encode_one_hot(labels, 3), weights="missing.pth"), labels)
    with pytest.raises(InputError, match=r"missing\.pth.*refine\.weights"):
        refine(generate_image(), np.full(labels.shape, 0.5), weights="missing.pth")


@pytest.mark.parametrize(("size", "area"), [((200, 90), 0.5), ((70, 160), 0.3)])
def test_refiner_ablation_rows_match_baseline(size, area):
    sam = build_seeded_sam()
    image = np.asarray(generate_image(size=size))
    probabilities = generate_probabilities(size[::-1], 5)
    labels = probabilities.argmax(0)
    refiner = Refiner.preset("sam_paper", sam=sam, anchors=40, area=area)
    refined = refiner(image, probabilities, ablation=True)
    proposals = list(predict_reference_masks(sam, image, refined.anchors))
    accepted_masks = [mask for mask, score in proposals if score > 0.7 and mask.mean() < area]
    assert 3 < len(accepted_masks) < len(proposals)
    expected_rows = {
        "base": labels,
        "enhance": merge_reference_masks(labels, [mask for mask, _ in proposals]),
        "with filter": merge_reference_masks(labels, accepted_masks),
        "with filter and sort": refine_with_sam_predictor(sam, image, labels, refined.anchors, 0.7, area * labels.size),
    }
    assert list(refined.rows) == list(expected_rows)
    for row_name, expected in expected_rows.items():
        assert np.mean(refined.rows[row_name] == expected) >= 0.999, row_name
    assert np.mean(refined.labels != labels) > 0.05
    np.testing.assert_array_equal(refiner(image, probabilities).labels, refined.labels)


def test_refiner_memory_is_independent_of_anchor_count():
    assert measure_peak_memory(40) < 1.2 * measure_peak_memory(10)


@pytest.mark.parametrize(
    ("probabilities", "overrides", "expected_pattern"),
    [
        pytest.param(np.zeros((64, 96, 3)), {}, r"\(64, 96, 3\).*\(classes, 64, 96\)", id="channels_last"),
        pytest.param(np.full((3, 64, 96), 2.0), {}, r"probabilities.*softmax", id="logits"),
        pytest.param(np.full((64, 96), 200, np.uint8), {}, r"probabilities.*\[0, 1\]", id="uint8"),
        pytest.param(np.full((64, 96), np.nan), {}, r"probabilities.*\[0, 1\]", id="nan"),
        pytest.param(np.zeros((64, 96)), {"window": 4}, "refine.window=4", id="even_window"),
        pytest.param(np.zeros((64, 96)), {"area": 20_000}, "refine.area=20000", id="area_in_pixels"),
        pytest.param(np.zeros((64, 96)), {"tau": 1}, "refine.tau", id="unknown_key"),
        pytest.param(np.zeros((64, 96)), {"preset": "../train"}, "preset=../train", id="unknown_preset"),
    ],
)
def test_refine_rejects_invalid_arguments(probabilities, overrides, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        refine(generate_image(), probabilities, **overrides)


@pytest.mark.slow
def test_refine_with_pretrained_sam_recovers_off_center_object():
    rows, columns = np.indices((200, 520))
    target = np.hypot(rows - 50, columns - 430) < 16
    background = np.asarray(generate_image(size=(520, 200))) // 4 + 60
    image = np.where(target[..., None], np.uint8([220, 40, 30]), background)
    probabilities = np.where(np.hypot(rows - 51, columns - 428) < 13, 0.7, 0.0)  # High entropy, and a third too small.
    assert compute_iou(probabilities > 0, target) < 0.9
    assert compute_iou(refine(image, probabilities, "sam_paper", anchors=24) > 0, target) > 0.9


@pytest.mark.slow
def test_refiner_with_pretrained_sam_matches_baseline(shared):
    image = np.asarray(Image.open(shared / "data/CamVid/train/0016E5_08640.jpg"))
    sam = load_sam("facebook/sam-vit-base")
    refined = Refiner.preset("sam_paper", sam=sam, anchors=100)(image, generate_probabilities(image.shape[:2], 11))
    max_area = 0.009645 * refined.before.size
    expected = refine_with_sam_predictor(sam, image, refined.before, refined.anchors, 0.7, max_area)
    assert np.mean(refined.labels == expected) >= 0.999
    assert np.mean(refined.labels != refined.before) > 0.01
