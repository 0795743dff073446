"""`score` on predictions of various dtypes, shapes and value ranges, and on empty masks."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from tests.support.commands import get_error_message, read_json, run_command, start_process, wait_until
from tests.support.images import generate_mask, generate_region, save_image

ARGUMENTS = ["task=camouflage", "predictions=predictions", "masks=masks", "size=64", "resamples=100"]
BINARY = generate_region()
CONTINUOUS = np.where(BINARY, 204, 51).astype(np.uint8)  # its MAE is 0.2
ZERO_OR_ONE = BINARY.astype(np.uint8)


def write_predictions(*predictions):
    for index, prediction in enumerate(predictions):
        save_image(generate_mask(), f"masks/{index}.png")
        save_image(Image.fromarray(prediction), f"predictions/{index}.png")


def write_npy_prediction(prediction):
    save_image(generate_mask(), "masks/0.png")
    Path("predictions").mkdir(exist_ok=True)
    np.save("predictions/0.npy", prediction)


def run_score(*arguments):
    run_command("score", *ARGUMENTS, *arguments, "output=scores.json")
    return read_json("scores.json")


def compute_standard_score(metric, *arguments):
    return run_score(f"metrics=[{metric}]", *arguments)["scores"]["masks"]["standard"][metric]


def test_score_excludes_empty_mask_from_standard_f():
    write_predictions(BINARY, np.zeros_like(BINARY))
    save_image(Image.new("L", (96, 64)), "masks/1.png")
    summary = run_score("metrics=[weighted_f,f_max,f_adaptive,f_mean]", "size=96")
    scores = summary["scores"]["masks"]
    left_out = summary["methods"]["predictions"]["left_out"]["masks"]
    # f_mean includes threshold 0, at which every pixel is foreground.
    assert list(scores["standard"].values()) == pytest.approx([1, 1, 1, 1], abs=1 / 256)
    assert set(left_out["standard"].values()) == {1}
    assert scores["paper"]["f_max"] == pytest.approx(0.5, abs=0.01)
    assert set(left_out["paper"].values()) == {0}
    assert summary["empty_masks"] == 1


def test_score_reports_undefined_f_if_all_masks_are_empty():
    write_predictions(CONTINUOUS)
    save_image(Image.new("L", (96, 64)), "masks/0.png")
    assert run_score("metrics=[f_max]")["scores"]["masks"] == {"standard": {"f_max": None}, "paper": {"f_max": 0}}


@pytest.mark.parametrize(("width", "height"), [(64, 96), (32, 48), (65, 96)])
def test_score_rejects_transposed_prediction(width, height):
    write_predictions(generate_region((width, height)))
    assert re.search(rf"predictions/0\.png.*{width}x{height}.*96x64", get_error_message("score", *ARGUMENTS))


@pytest.mark.parametrize("size", [(352, 352), (64, 64), (94, 67), (128, 64)])
def test_score_resizes_prediction_to_mask(size):
    write_predictions(generate_region(size))
    assert compute_standard_score("iou") > 0.93


@pytest.mark.parametrize(
    ("predictions", "expected_indices"),
    [
        pytest.param([BINARY, ZERO_OR_ONE, ZERO_OR_ONE], [1, 2], id="majority_with_binary"),
        pytest.param([BINARY, BINARY, ZERO_OR_ONE], [2], id="minority_with_binary"),
        pytest.param([CONTINUOUS, ZERO_OR_ONE, ZERO_OR_ONE], [1, 2], id="majority_with_continuous"),
        pytest.param([BINARY.astype(np.uint16)], [0], id="1_bit_in_uint16"),
        pytest.param([CONTINUOUS.astype(np.uint16) * 16], [0], id="12_bits_in_uint16"),
    ],
)
def test_score_lists_predictions_with_ambiguous_range(predictions, expected_indices):
    write_predictions(*predictions)
    message = get_error_message("score", *ARGUMENTS)
    assert [int(index) for index in re.findall(r"predictions/(\d)\.png", message)] == expected_indices
    assert "bit_depth" in message


def test_score_accepts_low_values_among_continuous_predictions():
    write_predictions(CONTINUOUS, CONTINUOUS, ZERO_OR_ONE)
    assert compute_standard_score("iou") == pytest.approx(2 / 3)


def test_score_applies_bit_depth_to_predictions():
    write_predictions(np.where(BINARY, 3276, 819).astype(np.uint16))
    assert compute_standard_score("mae", "task=defocus", "bit_depth=12") == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("prediction", "expected_mae"),
    [
        pytest.param(CONTINUOUS, 0.2, id="uint8"),
        pytest.param(CONTINUOUS.astype(np.int64), 0.2, id="int64"),
        pytest.param(np.asfortranarray(CONTINUOUS / 255), 0.2, id="fortran_order"),
        pytest.param((CONTINUOUS / 255).astype(np.float16)[None], 0.2, id="float16_channel_first"),
        pytest.param((CONTINUOUS / 255).astype(">f4")[..., None], 0.2, id="big_endian_channel_last"),
        pytest.param(BINARY, 0, id="bool"),
    ],
)
def test_score_reads_npy_prediction(prediction, expected_mae):
    write_npy_prediction(prediction)
    assert compute_standard_score("mae", "task=defocus") == pytest.approx(expected_mae)


class CreatesDirectoryWhenUnpickled:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_score_does_not_unpickle_npy_prediction():
    write_npy_prediction(np.array([[CreatesDirectoryWhenUnpickled()]]))
    assert "predictions/0.npy" in get_error_message("score", *ARGUMENTS)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("prediction", "expected_fragment"),
    [
        pytest.param(np.where(BINARY, 5.0, -5.0), "-5", id="logits"),
        pytest.param(np.full((64, 96), np.nan), "nan", id="nan"),
        pytest.param(np.zeros((2, 64, 96)), "(2, 64, 96)", id="two_channels"),
        pytest.param(np.full((64, 96), "a"), "<U1", id="strings"),
        pytest.param(BINARY.astype(np.int64), "255", id="zero_or_one"),
    ],
)
def test_score_rejects_invalid_npy_prediction(prediction, expected_fragment):
    write_npy_prediction(prediction)
    message = get_error_message("score", *ARGUMENTS)
    assert "predictions/0.npy" in message
    assert expected_fragment in message


@pytest.mark.parametrize("directory", ["predictions", "masks"])
def test_score_rejects_unsupported_format(directory):
    write_predictions(CONTINUOUS, CONTINUOUS)
    os.remove(f"{directory}/1.png")
    save_image(generate_mask(), f"{directory}/1.jp2")
    assert f"{directory}/1.jp2" in get_error_message("score", *ARGUMENTS)


def test_score_records_ber_threshold_only_with_ber():
    write_predictions(np.where(BINARY, 126, 125).astype(np.uint8))
    summary = run_score("task=shadow")
    assert summary["ber_threshold"] == 125 / 255
    assert summary["scores"]["masks"]["standard"]["ber"] == 0
    assert "ber_threshold" not in run_score()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_score_workers_exit_when_parent_is_killed(signal_number):
    write_predictions(*[CONTINUOUS] * 200)
    with start_process("score", *ARGUMENTS, "size=2048", "workers=3") as process:
        parent = psutil.Process(process.pid)
        wait_until(lambda: len(parent.children()) >= 3, process)
        workers = parent.children()
        process.send_signal(signal_number)
    try:
        # wait_procs counts an unreaped orphan as alive, so poll and filter out zombies.
        for _ in range(100):
            _, alive_workers = psutil.wait_procs(workers, timeout=0.1)
            workers = [worker for worker in alive_workers if is_running(worker)]
        assert not workers
    finally:
        for worker in workers:
            worker.kill()
