"""`predict` with `regions` and `threshold=best`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage

import lowlevel_seg
from lowlevel_seg.inference import regions
from lowlevel_seg.storage.model_file import load_model, save_model
from tests.support.coco_masks import read_coco_masks
from tests.support.commands import (
    SMALL_DECODER,
    assert_contains,
    get_error_message,
    read_json,
    run_command,
    run_training,
)
from tests.support.images import generate_image, save_image
from tests.support.shadows import BACKGROUND_COLOR, SHADOW_COLOR

ARGUMENTS = ["input=data/images", "output=predictions", "masks=masks", "regions=data/regions.json"]
RING_PATH = "data/images/été/ring.png"


@pytest.fixture(autouse=True)
def _write_images(_isolate_test):
    """Write an image with no shadow, and an EXIF-rotated one with a ring and a smaller square."""
    pixels = np.full((150, 200, 3), BACKGROUND_COLOR, np.uint8)
    save_image(Image.fromarray(pixels), "data/images/empty.png")
    pixels[15:135, 10:120] = SHADOW_COLOR
    pixels[50:100, 40:90] = BACKGROUND_COLOR
    pixels[55:95, 150:190] = SHADOW_COLOR
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_image(Image.fromarray(np.rot90(pixels)), RING_PATH, exif=exif)


def save_with_threshold(model, threshold):
    segmenter, metadata = load_model(model)
    save_model(Path("model.safetensors"), segmenter, metadata.model_copy(update={"threshold": threshold}))


def test_predict_regions_read_back_as_masks_with_holes(model):
    run_command("predict", f"model={model}", *ARGUMENTS, "threshold=0.6")
    masks = read_coco_masks("data/regions.json")
    assert list(masks) == ["images/empty.png", "images/été/ring.png"]
    for name in ("empty.png", "été/ring.png"):
        np.testing.assert_array_equal(masks[f"images/{name}"]["foreground"] * 255, Image.open(f"masks/{name}"))
    ring_mask = masks["images/été/ring.png"]["foreground"]
    assert ndimage.binary_fill_holes(ring_mask).sum() > ring_mask.sum() + 1000
    assert not masks["images/empty.png"]["foreground"].any()


@pytest.mark.parametrize(("min_area", "expected_count"), [(100, 2), (4000, 1)])
def test_predict_regions_equal_those_of_python_api(min_area, expected_count, model):
    run_command("predict", f"model={model}", *ARGUMENTS, f"min_area={min_area}", "batch_size=1")
    annotations = read_json("data/regions.json")["annotations"]
    assert len(annotations) == expected_count
    for entry, region in zip(
        annotations, lowlevel_seg.load(model).predict_regions(RING_PATH, min_area=min_area), strict=True
    ):
        actual = (entry["score"], entry["area"], tuple(entry["bbox"]), tuple(*entry["segmentation"]))
        assert actual == (region.score, region.area, region.box, region.polygon)


def test_predict_replaces_its_regions_but_not_corrected_or_foreign_ones(model):
    for _ in range(2):
        run_command("predict", f"model={model}", *ARGUMENTS)
    corrected_content = Path("data/regions.json").read_text().replace("foreground", "crack")
    Path("predictions/empty.png").unlink()
    for path in ("data/regions.json", "data/annotations.json"):
        Path(path).write_text(corrected_content)
        assert path in get_error_message("predict", f"model={model}", *ARGUMENTS[:-1], f"regions={path}")
        assert Path(path).read_text() == corrected_content
    assert not Path("predictions/empty.png").exists()


def test_predict_regions_train_again_with_equal_masks(model):
    for index in range(3):
        save_image(generate_image(index), f"data/images/{index}.png")
    run_command("predict", f"model={model}", *ARGUMENTS)
    data_arguments = ["task=shadow", "data=folder", "data_root=data"]
    run_command("check", *data_arguments, "output=check")
    sets = read_json("check/check.json")["sets"].values()
    expected_fractions = [np.mean(Image.open(path)) / 255 for path in Path("masks").rglob("*.png")]
    assert sum(entry["pairs"] for entry in sets) == len(expected_fractions) == 5
    assert sum(entry["pairs"] * entry["foreground_share"] for entry in sets) == pytest.approx(sum(expected_fractions))
    result = run_training("run", *data_arguments, SMALL_DECODER)
    assert result["images"] == {"train": {"train": 4}, "test": {"test": 1}}


def test_predict_skips_image_with_too_many_regions(model, monkeypatch, capsys):
    monkeypatch.setattr(regions, "MAX_REGION_COUNT", 1)
    assert " 1 " in get_error_message("predict", f"model={model}", *ARGUMENTS)
    assert_contains(capsys.readouterr().err, "ring.png", "min_area")
    assert list(read_coco_masks("data/regions.json")) == ["images/empty.png"]  # A listed image would be a negative.


@pytest.mark.parametrize("model_path", ["model.safetensors", pytest.param("model.onnx", marks=pytest.mark.slow)])
def test_predict_applies_stored_threshold(model_path, model):
    save_with_threshold(model, 0.7)
    if model_path == "model.onnx":
        run_command("export", "model=model.safetensors", "output=model.onnx")
    run_command("predict", f"model={model_path}", *ARGUMENTS, "threshold=best")
    probabilities = np.asarray(Image.open("predictions/été/ring.png")) / 255
    expected = probabilities > 0.7
    assert 0 < expected.sum() < (probabilities > 0.5).sum()
    np.testing.assert_array_equal(Image.open("masks/été/ring.png"), expected * 255)
    np.testing.assert_array_equal(read_coco_masks("data/regions.json")["images/été/ring.png"]["foreground"], expected)
    assert lowlevel_seg.load(model_path).threshold == 0.7


def test_predict_rejects_best_threshold_if_model_stores_none(model):
    save_with_threshold(model, None)
    message = get_error_message("predict", "model=model.safetensors", *ARGUMENTS, "threshold=best")
    assert_contains(message, "threshold=best", "val_fraction", "threshold=0.5")
    assert not Path("predictions").exists()
