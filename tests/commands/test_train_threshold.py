"""The threshold that `train` selects on the validation set."""

from pathlib import Path

import pytest

from lowlevel_seg.storage.model_file import load_model
from tests.support.commands import SMALL_DECODER, read_json, run_command, run_training
from tests.support.images import write_dataset_directory


def test_train_stores_best_validation_threshold():
    write_dataset_directory("data/train", 4)
    write_dataset_directory("data/val", 3)
    result = run_training("run", "task=forgery", "data=folder", "data_root=data", SMALL_DECODER)
    point = result["operating_point"]
    assert (point["metric"], point["threshold"]) == ("f1", load_model(Path("run"))[1].threshold)
    assert point["default_score"] == pytest.approx(result["scores"]["validation"]["standard"]["f1"])
    assert point["score"] > point["default_score"]
    assert Path("run/thresholds.png").is_file()

    run_command("evaluate", "model=run", "data_root=data", "threshold=best", "output=out")
    assert read_json("out/result.json")["scores"]["validation"]["standard"]["f1"] == pytest.approx(point["score"])


def test_train_without_validation_set_stores_no_threshold(model):
    assert load_model(model)[1].threshold is None
    assert "operating_point" not in read_json(model / "result.json")
    assert not (model / "thresholds.png").exists()
