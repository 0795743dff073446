"""The predict command, with binary models."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import lowlevel_seg
from lowlevel_seg.commands import predict
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    assert_contains,
    build_command_line,
    get_error_message,
    read_csv_rows,
    run_command,
    run_training,
)
from tests.support.images import generate_image, generate_region, save_image, write_dataset_directory
from tests.support.shadows import BACKGROUND_COLOR, SHADOW_COLOR, generate_shadow_pixels

# A child's ru_maxrss starts at its parent's, so a small intermediate process starts the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def read_pixels(path):
    return np.asarray(Image.open(path))


def create_rotation_exif():
    """Return EXIF data for pixels that are displayed rotated by 90 degrees clockwise."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


def test_predict_applies_exif_orientation_like_python_api(model):
    pixels = generate_shadow_pixels((250, 333))
    path = save_image(Image.fromarray(np.rot90(pixels)), "my images (été)/a=b, c.png", exif=create_rotation_exif())
    run_command("predict", f"model={model}", f"input={path}", "output=predictions (1)")
    prediction = read_pixels("predictions (1)/a=b, c.png")
    assert ((prediction > 127) != generate_region((250, 333))).mean() < 0.05
    predictor = lowlevel_seg.load(model)
    for image in (path, str(path), Image.open(path), pixels):
        np.testing.assert_array_equal(np.rint(predictor.predict(image) * 255), prediction)


def test_predict_writes_readable_images_and_names_truncated_one(model, capsys):
    for name in ("a.jpg", "a.png", "nested/b.jpg", "truncated.jpg"):
        save_image(generate_image(), f"images/{name}")
    os.truncate("images/truncated.jpg", 700)
    assert " 1 " in get_error_message("predict", f"model={model}", "input=images", "output=out")
    assert "images/truncated.jpg" in capsys.readouterr().err
    assert sorted(map(str, Path("out").rglob("*.*"))) == ["out/a.jpg.png", "out/a.png.png", "out/nested/b.png"]


def test_predict_names_images_in_unsupported_formats(model, capsys):
    for name in ("a.jpg", "a.jp2", "b.JP2"):
        save_image(generate_image(), f"images/{name}")
    Path("images/notes.txt").write_text("not an image")
    assert " 2 " in get_error_message("predict", f"model={model}", "input=images", "output=predictions")
    assert_contains(capsys.readouterr().err, "images/a.jp2", "images/b.JP2")
    assert [path.name for path in Path("predictions").glob("*.png")] == ["a.png"]


@pytest.mark.parametrize("input_directory", ["dataset/images", "dataset/masks"])
def test_predict_does_not_overwrite_foreign_files(input_directory, model):
    write_dataset_directory("dataset", 2)
    expected_content = Path("dataset/masks/0.png").read_bytes()
    message = get_error_message("predict", f"model={model}", f"input={input_directory}", "output=dataset/masks")
    assert "dataset/masks/0.png" in message
    assert Path("dataset/masks/0.png").read_bytes() == expected_content


def test_predict_replaces_its_outputs_and_does_not_read_them_as_inputs(model):
    write_dataset_directory("dataset", 2)
    for _ in range(2):
        run_command("predict", f"model={model}", "input=dataset/images", "output=dataset/images/predictions")
    assert sorted(os.listdir("dataset/images/predictions")) == ["0.png", "1.png"]


def test_predict_is_independent_of_batching(model):
    paths = [save_image(generate_image(index, (70 + 9 * index, 80)), f"images/{index}.png") for index in range(7)]
    run_command("predict", f"model={model}", "input=images", "output=predictions", "batch_size=3")
    predictor = lowlevel_seg.load(model)
    for path, batched_probabilities in zip(paths, predictor.predict(paths), strict=True):
        expected = predictor.predict(path)
        np.testing.assert_allclose(batched_probabilities, expected, atol=1e-5)
        np.testing.assert_allclose(read_pixels(f"predictions/{path.name}"), 255 * expected, atol=0.51, rtol=0)


def test_predict_writes_masks_overlays_and_csv(model):
    pixels = generate_shadow_pixels((120, 90))
    save_image(Image.fromarray(pixels), "=shadow.png", icc_profile=os.urandom(500))
    save_image(Image.new("RGB", (120, 90), BACKGROUND_COLOR), "background.png")
    arguments = [f"model={model}", "input=.", "output=predictions", "overlays=overlays"]
    run_command("predict", *arguments, "masks=masks", "csv=summary.csv", "threshold=0.6")

    mask = read_pixels("masks/=shadow.png")
    np.testing.assert_array_equal(mask, 255 * (read_pixels("predictions/=shadow.png") / 255 > 0.6))
    np.testing.assert_array_equal((read_pixels("overlays/=shadow.png") != pixels).any(2), mask > 0)
    shadow_row, background_row = read_csv_rows("summary.csv")
    assert (shadow_row["photo"], shadow_row["model"]) == ("'=shadow.png", "shadow")
    assert float(shadow_row["foreground_share"]) == pytest.approx(mask.mean() / 255, abs=1e-6)
    # A min-max normalized prediction would peak at 1 on both images.
    assert float(background_row["peak"]) < 0.6 < float(shadow_row["peak"])

    # The ICC profile must not displace the marker by which predict recognizes its overlay.
    run_command("predict", *arguments)
    assert sorted(os.listdir("overlays")) == ["=shadow.png", "background.png"]


@pytest.mark.parametrize(
    ("argument", "expected_fragments"),
    [
        ("masks=./predictions", ["predictions/a.png"]),
        ("threshold=0.6", ["threshold", "masks"]),
        ("threshold=high", ["threshold='high'", "best"]),
        ("threshold=1", ["threshold=1", "below 1"]),
        ("min_area=5", ["min_area=5", "regions"]),
        ("regions=true", ["regions=true", ".json"]),
    ],
)
def test_predict_rejects_conflicting_or_unused_argument(argument, expected_fragments, model):
    save_image(generate_image(), "a.png")
    message = get_error_message("predict", f"model={model}", "input=a.png", "output=predictions", argument)
    assert_contains(message, *expected_fragments)
    assert not Path("predictions/a.png").exists()


def test_predict_with_tiles_detects_region_lost_by_downscaling(model):
    pixels = np.full((900, 1300, 3), BACKGROUND_COLOR, np.uint8)
    pixels[610:640, 1010:1040] = SHADOW_COLOR
    shadow_interior = np.s_[615:635, 1015:1035]
    save_image(Image.fromarray(pixels), "a.png")
    run_command("predict", f"model={model}", "input=a.png", "output=predictions", "tile=128")
    tiled_mask = read_pixels("predictions/a.png") > 127
    assert tiled_mask[shadow_interior].all()
    assert tiled_mask.sum() < 3 * 30 * 30
    untiled_mask = lowlevel_seg.load(model).predict(pixels) > 0.5
    assert untiled_mask[shadow_interior].mean() < 0.5


def test_predict_with_several_models_decodes_each_image_once(model, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    weights_override = f"backbone.weights={model.parent}/mit.pth"
    run_training("other (1)", *SYNTHETIC, SMALL_DECODER, "size=96", "test=false", weights_override)
    write_dataset_directory("dataset", 3)
    decoded_paths = []

    def record_read(path, *_):
        decoded_paths.append(path)
        return Image.open(path)

    monkeypatch.setattr(predict, "read_image", record_read)
    run_command("predict", f"model=[{model},~/other (1)]", "input=~/dataset/images", "output=combined")
    assert len(decoded_paths) == 3
    for task, run_directory in (("shadow", model), ("defocus", "other (1)")):
        run_command("predict", f"model={run_directory}", "input=dataset/images", f"output={task}")
        assert Path(f"combined/{task}/2.png").read_bytes() == Path(f"{task}/2.png").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
@pytest.mark.slow
def test_predict_uses_under_3_gb_for_50_megapixel_images(model):
    save_image(generate_image(size=(8660, 5774)), "images/a.jpg", exif=create_rotation_exif())
    for name in ("b", "c"):
        shutil.copy("images/a.jpg", f"images/{name}.jpg")
    arguments = [f"model={model}", "input=images", "output=predictions", "masks=masks", "overlays=overlays"]
    command_line = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *build_command_line("predict", *arguments)]
    process = subprocess.run(command_line, check=True, capture_output=True)
    peak_bytes = int(process.stdout.split()[-1]) * 1024
    assert peak_bytes < 3e9
    assert Image.open("predictions/c.png").size == (5774, 8660)
