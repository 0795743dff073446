"""The arguments, file matching and outputs of `score`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support.commands import get_error_message, read_csv_rows, read_json, run_command, run_subprocess
from tests.support.images import generate_image, generate_mask, generate_region, save_image

# These names are special to spreadsheets (`=`), Rich (`[bold]`) and Matplotlib (`$`, and a leading `_`).
IMAGE_NAMES = ["=1+1", "[bold]b", *map(str, range(10))]
BETTER_METHOD = "$better$"
WORSE_METHOD = "_worse"
BOTH_METHODS = f"predictions=[{BETTER_METHOD}, {WORSE_METHOD}]"
ARGUMENTS = ["task=defocus", "masks=masks", "size=64"]


@pytest.fixture(autouse=True)
def _prediction_directories():
    """Write two methods whose errors vary from 0 to 112 of 255 across images, and differ by exactly 2 on each."""
    for index, name in enumerate(IMAGE_NAMES):
        save_image(generate_mask(), f"masks/{name}_gt.png")
        for method, error in ((BETTER_METHOD, 10 * index), (WORSE_METHOD, 10 * index + 2)):
            prediction = np.where(generate_region(), 255 - error, error).astype(np.uint8)
            save_image(Image.fromarray(prediction), f"{method}/{name}.png")


def test_score_writes_intervals_differences_and_plots(capsys):
    run_command("score", *ARGUMENTS, BOTH_METHODS, "output=out/scores.json")
    summary = read_json("out/scores.json")
    better_record = summary["methods"][BETTER_METHOD]
    assert summary["scores"] == better_record["scores"]
    assert better_record["scores"]["masks"]["standard"]["mae"] == pytest.approx(55 / 255)
    # The mean error is 55 with a standard error of 10, so the 95% interval is about 55 +- 19.5.
    expected_interval = [35.5 / 255, 74.5 / 255]
    assert better_record["intervals"]["masks"]["standard"]["mae"] == pytest.approx(expected_interval, abs=3 / 255)

    (difference,) = summary["differences"]
    assert (difference["method"], difference["minus"]) == (BETTER_METHOD, WORSE_METHOD)
    assert difference["intervals"]["masks"]["standard"]["mae"] == pytest.approx([-2 / 255, -2 / 255])

    rows = read_csv_rows("out/scores.csv")
    assert len(rows) == 2 * len(IMAGE_NAMES)
    assert [float(row["standard/mae"]) for row in rows if row["image"] == "'=1+1"] == pytest.approx([0, 2 / 255])
    assert Image.open("out/scores-curves.png").size == (1350, 700)
    assert Image.open("out/scores-worst.png").height > 2 * 6 * 149  # 6 rows per method, of 224x149 panels
    assert f"{BETTER_METHOD} minus {WORSE_METHOD}" in capsys.readouterr().out


def test_score_is_independent_of_worker_count(monkeypatch):
    # With IPP, the last bit of cv2.distanceTransform varies between calls, and with it weighted F.
    monkeypatch.setenv("OPENCV_IPP", "disabled")
    arguments = [*ARGUMENTS, "task=camouflage", f"predictions={WORSE_METHOD}"]
    for worker_count in (1, 2):
        process = run_subprocess("score", *arguments, f"workers={worker_count}", f"output={worker_count}.json")
        assert process.returncode == 0, process.stderr
    assert read_json("2.json") == read_json("1.json")


def test_score_does_not_import_torch():
    # import-linter does not follow the imports of a parent package's __init__, so this is checked at run time.
    script = "import sys; from lowlevel_seg.__main__ import main; main(); sys.exit('torch' in sys.modules)"
    arguments = ["score", *ARGUMENTS, f"predictions={WORSE_METHOD}", "workers=1", "output=scores.json"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert read_json("scores.json")["images"] == len(IMAGE_NAMES)


def test_score_resizes_predictions_and_inverts_masks():
    for name in IMAGE_NAMES:
        save_image(generate_mask((200, 200)), f"resized/{name}.jpg")
        save_image(ImageOps.invert(generate_mask()), f"masks/{name}_gt.png")
    run_command("score", *ARGUMENTS, "predictions=resized", "invert_masks=true", "output=scores.json")
    assert read_json("scores.json")["scores"]["masks"]["standard"]["iou"] > 0.98


def test_score_distinguishes_directories_with_equal_names():
    os.renames(BETTER_METHOD, "a/CAMO")
    os.renames(WORSE_METHOD, "b/CAMO")
    run_command("score", *ARGUMENTS, "predictions=[a/CAMO,b/CAMO]", "output=scores.json")
    assert list(read_json("scores.json")["methods"]) == ["a/CAMO", "b/CAMO"]


@pytest.mark.parametrize("suffix", ["_mask", ".jpg"])
def test_score_matches_predictions_with_mask_suffix(suffix):
    for path in list(Path(WORSE_METHOD).iterdir()):
        path.rename(path.with_name(f"{path.stem}{suffix}.png"))
    run_command("score", *ARGUMENTS, f"predictions={WORSE_METHOD}", "output=scores.json")
    assert read_json("scores.json")["scores"]["masks"]["standard"]["mae"] == pytest.approx(57 / 255)


def test_score_lists_masks_without_prediction():
    os.remove(f"{WORSE_METHOD}/3.png")
    os.remove(f"{WORSE_METHOD}/7.png")
    message = get_error_message("score", *ARGUMENTS, BOTH_METHODS, "output=scores.json")
    assert WORSE_METHOD in message
    assert "3_gt, 7_gt" in message
    assert not Path("scores.json").exists()


def test_score_reports_error_from_worker_process():
    save_image(generate_image(), f"{WORSE_METHOD}/3.png")
    process = run_subprocess("score", *ARGUMENTS, f"predictions={WORSE_METHOD}", "workers=2")
    assert process.returncode == 1
    assert f"{WORSE_METHOD}/3.png" in process.stderr
    assert "Traceback" not in process.stderr


def test_score_rejects_uint8_predictions_of_zero_and_one():
    for name in IMAGE_NAMES:
        save_image(Image.fromarray(generate_region().astype(np.uint8)), f"{WORSE_METHOD}/{name}.png")
    message = get_error_message("score", *ARGUMENTS, f"predictions={WORSE_METHOD}", "workers=1")
    assert f"{WORSE_METHOD}/0.png" in message
    assert "255" in message


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        pytest.param(f"predictions={WORSE_METHOD}", ["masks", "dataset"], id="no_masks"),
        pytest.param(f"predictions={WORSE_METHOD} dataset=cuhk", ["cuhk"], id="missing_dataset"),
        pytest.param("predictions=nonexistent masks=masks", ["nonexistent"], id="missing_directory"),
        pytest.param(f"predictions={WORSE_METHOD} masks=masks output=a.csv", ["a.csv", ".json"], id="output_suffix"),
        pytest.param(f"predictions=[{WORSE_METHOD},{WORSE_METHOD}] masks=masks", [WORSE_METHOD], id="duplicate"),
        pytest.param("masks=masks", ["predictions"], id="no_predictions"),
    ],
)
def test_score_rejects_invalid_arguments(arguments, expected_fragments):
    message = get_error_message("score", "task=defocus", *arguments.split())
    for fragment in expected_fragments:
        assert fragment in message
