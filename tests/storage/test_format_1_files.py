"""Files that release 0.4.0 wrote must load, resume, evaluate and appear in reports."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.support.commands import read_csv_rows, read_json, run_command
from tests.support.format_1 import FIXTURE_DIRECTORY, TRAIN_ARGUMENTS, copy_format_1_files

# The model file records the backbone's path on the machine that trained it.
BACKBONE_OVERRIDE = "backbone.weights=backbone.safetensors"


@pytest.fixture(autouse=True)
def _copy_fixture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_format_1_files()


def read_predictions(directory):
    return np.stack([np.asarray(Image.open(path), np.int16) for path in sorted(Path(directory).glob("*.png"))])


@pytest.mark.parametrize("arguments", [["model=runs/binary_finished", BACKBONE_OVERRIDE], ["model=binary.onnx"]])
def test_binary_model_gives_stored_predictions(arguments):
    run_command("predict", *arguments, "input=binary_data/images", "output=actual", "device=cpu")
    np.testing.assert_allclose(read_predictions("actual"), read_predictions("binary_predictions"), atol=1)


@pytest.mark.parametrize("model", ["runs/u2pl_finished", "u2pl.onnx"])
def test_multiclass_model_gives_stored_predictions(model):
    run_command("predict", f"model={model}", "input=class_data/images", "output=actual", "device=cpu")
    assert np.mean(read_predictions("actual") == read_predictions("u2pl_predictions")) > 0.999


@pytest.mark.parametrize("name", TRAIN_ARGUMENTS)
def test_train_leaves_finished_run_unchanged(name):
    directory = Path(f"runs/{name}_finished")
    modification_times = {path: path.stat().st_mtime_ns for path in directory.iterdir()}
    run_command("train", *TRAIN_ARGUMENTS[name], f"run_dir={directory}")
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    for stored_path in (FIXTURE_DIRECTORY / directory).iterdir():
        assert (directory / stored_path.name).read_bytes() == stored_path.read_bytes()


@pytest.mark.parametrize("name", TRAIN_ARGUMENTS)
def test_interrupted_run_resumes_to_stored_model(name, monkeypatch):
    # On one thread, oneDNN corrupts the heap in the backward pass of this ResNet's 1x1 convolution on 4 channels.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    resumed_directory = Path(f"runs/{name}_interrupted")
    finished_directory = Path(f"runs/{name}_finished")
    stored_rows = read_csv_rows(resumed_directory / "log.csv")
    run_command("train", *TRAIN_ARGUMENTS[name], f"run_dir={resumed_directory}")
    actual_rows = read_csv_rows(resumed_directory / "log.csv")
    assert actual_rows[:2] == stored_rows
    expected_loss = float(read_csv_rows(finished_directory / "log.csv")[2]["loss"])
    assert float(actual_rows[2]["loss"]) == pytest.approx(expected_loss, rel=1e-3)
    actual = load_file(resumed_directory / "model.safetensors")
    expected = load_file(finished_directory / "model.safetensors")
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)  # CPUs differ in rounding


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("binary", ["data_root=binary_data", BACKBONE_OVERRIDE]), ("u2pl", ["data_root=class_data"])],
)
def test_evaluate_gives_stored_test_scores(name, arguments):
    run_command("evaluate", f"model=runs/{name}_finished", *arguments, "output=actual", "trainer.accelerator=cpu")
    actual = read_json("actual/result.json")
    expected = read_json(f"runs/{name}_finished/result.json")
    assert actual["images"]["test"] == expected["images"]["test"]
    for protocol, scores in expected["scores"]["test"].items():
        for metric, score in scores.items():
            expected_score = None if score is None else pytest.approx(score, rel=2e-3, abs=1e-3)
            assert actual["scores"]["test"][protocol][metric] == expected_score


def test_report_lists_stored_scores():
    run_command("report", "runs=runs", "output=report")
    for name, task, metric in (("binary", "shadow", "ber"), ("u2pl", "rain", "miou")):
        expected = read_json(f"runs/{name}_finished/result.json")["scores"]["test"]["standard"][metric]
        rows = read_csv_rows(f"report/runs_{task}.csv")
        actual_scores = {(row["dataset"], row["protocol"], row["metric"]): row["ours"] for row in rows}
        assert float(actual_scores["test", "standard", metric]) == expected
