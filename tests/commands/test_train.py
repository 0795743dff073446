"""The train command: its run directory, resuming, and argument validation."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from PIL import Image

from tests.support import configs
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    TINY,
    assert_contains,
    assert_same_model,
    get_error_message,
    read_checkpoint,
    read_config,
    read_csv_rows,
    read_json,
    read_log_column,
    run_command,
    run_subprocess,
    run_training,
)
from tests.support.nan_loss import run_training_until_nan

BASE_OVERRIDES = [*SYNTHETIC, SMALL_DECODER]
REFERENCE_OVERRIDES = [*BASE_OVERRIDES, "epochs=3", "val_fraction=0.25", "task.metrics=mae"]
RUN_FILE_NAMES = {
    "config.yaml",
    "last.ckpt",
    "log.csv",
    "model.safetensors",
    "per_image.csv",
    "predictions.png",
    "result.json",
}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """An uninterrupted run with `REFERENCE_OVERRIDES`. Tests modify only copies of it."""
    run_directory = tmp_path_factory.mktemp("reference") / "run"
    run_training(run_directory, *REFERENCE_OVERRIDES)
    return run_directory


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("task", "metric"), [("camouflage", "s_measure"), ("shadow_sbu", "ber"), ("defocus", "f_beta"), ("forgery", "auc")]
)
def test_train_writes_run_directory(task, metric, capsys):
    run_command("train", *TINY, *BASE_OVERRIDES, f"task={task}", "epochs=2", "seed=3")
    (run_directory,) = Path("outputs").iterdir()
    assert run_directory.name.startswith(f"{task}-tiny_mit-evp-")
    assert set(read_files(run_directory)) == RUN_FILE_NAMES

    result = read_json(run_directory / "result.json")
    assert set(result["scores"]["synthetic"]) == {"standard", "paper"}
    assert f"{result['scores']['synthetic']['paper'][metric]:.4f}" in capsys.readouterr().out
    assert (result["format_version"], result["seed"], result["device"]) == (1, 3, "cpu")
    assert result["images"] == {"train": {"synthetic": 8}, "test": {"synthetic": 5}}

    learning_rate = read_config(run_directory)["lr"]
    assert read_log_column(run_directory, "lr") == pytest.approx([learning_rate, (learning_rate + 1e-6) / 2])
    assert len(read_csv_rows(run_directory / "per_image.csv")) == 5
    assert Image.open(run_directory / "predictions.png").height > 5 * 224


def test_train_learns_synthetic_shadows(model):
    ber = read_json(model / "result.json")["scores"]["synthetic"]["standard"]["ber"]
    assert ber < 12  # Any constant prediction scores 50.


def test_train_neither_repeats_nor_overwrites_finished_run(reference_run):
    shutil.copytree(reference_run, "run")
    run_training("run", *REFERENCE_OVERRIDES, "workers=1")
    assert "run_dir" in get_error_message("train", *TINY, *REFERENCE_OVERRIDES, "run_dir=run", "lr=0.01")
    # result.json holds a timestamp, so a repeated run would change it.
    assert read_files("run") == read_files(reference_run)


def test_train_rejects_locked_run_directory():
    Path("run/.lowlevel_seg").mkdir(parents=True)
    with FileLock("run/.lowlevel_seg/lock"):
        assert "run_dir" in get_error_message("train", *TINY, *BASE_OVERRIDES, "run_dir=run")
    assert read_files("run") == {}


def test_train_rejects_run_directory_with_foreign_config():
    Path("run").mkdir()
    Path("run/config.yaml").write_text("foreign: 1")
    assert "run_dir" in get_error_message("train", *TINY, *BASE_OVERRIDES, "run_dir=run")
    assert read_files("run") == {"config.yaml": b"foreign: 1"}


def test_train_selects_best_epoch_on_validation_data_only():
    overrides = [*SYNTHETIC, "task=shadow", "val_fraction=0.25", "epochs=5", "lr=0.05", "scheduler.T_max=2"]
    result = run_training("run", *overrides)
    validation_bers = read_log_column("run", "val/standard/ber")
    best_ber = min(validation_bers)
    assert result["epoch"] == validation_bers.index(best_ber) + 1 < 5
    assert result["scores"]["validation"]["standard"]["ber"] == best_ber
    run_training("untested", *overrides, "test=false")
    assert_same_model("untested", "run")


@pytest.mark.parametrize("worker_count", [0, 1])
def test_train_resumes_exactly_after_nan_loss(worker_count, reference_run):
    overrides = [*REFERENCE_OVERRIDES, f"workers={worker_count}", "cache_gb=0"]
    run_training_until_nan("run", *overrides, loss_name="bce", finite_call_count=3, expected_epoch=2)
    checkpoint = read_checkpoint("run")
    assert checkpoint["epoch"] == 0
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())
    assert not Path("run/result.json").exists()

    assert run_training("run", *overrides)["scores"] == read_json(reference_run / "result.json")["scores"]
    assert_same_model("run", reference_run)
    assert read_log_column("run", "loss") == read_log_column(reference_run, "loss")


def test_train_stops_when_learning_rate_diverges():
    message = get_error_message("train", *TINY, *BASE_OVERRIDES, "lr=1e30", "epochs=3", "run_dir=run")
    assert re.search(r"\blr\b", message)
    assert Path("run/config.yaml").exists()
    assert not Path("run/model.safetensors").exists()


def test_train_resumes_interrupted_testing_without_retraining(reference_run):
    shutil.copytree(reference_run, "run")
    Path("run/result.json").unlink()
    assert run_training("run", *REFERENCE_OVERRIDES)["scores"] == read_json(reference_run / "result.json")["scores"]
    assert_same_model("run", reference_run)
    assert read_log_column("run", "seconds") == read_log_column(reference_run, "seconds")


def test_train_rejects_truncated_checkpoint(reference_run):
    shutil.copytree(reference_run, "run")
    Path("run/result.json").unlink()
    os.truncate("run/last.ckpt", 1000)
    assert "run/last.ckpt" in get_error_message("train", *TINY, *REFERENCE_OVERRIDES, "run_dir=run")


def test_train_applies_backbone_lr_to_backbone_parameters():
    run_training("run", *BASE_OVERRIDES, "tuner=full", "lr=1e-3", "backbone_lr=1e-5", "test=false")
    parameter_groups = read_checkpoint("run")["optimizer_states"][0]["param_groups"]
    segmenter = configs.build_model("backbone=tiny_mit", "tuner=full", SMALL_DECODER)
    actual = [(group["initial_lr"], len(group["params"])) for group in parameter_groups]
    assert actual == [(1e-3, len([*segmenter.decoder.parameters()])), (1e-5, len([*segmenter.backbone.parameters()]))]


def test_train_rejects_backbone_lr_for_frozen_backbone():
    message = get_error_message("train", *TINY, *BASE_OVERRIDES, "backbone_lr=1e-5")
    assert_contains(message, "backbone_lr", "tuner=full")


def test_train_on_two_processes_scores_like_single_process():
    arguments = [*TINY, *BASE_OVERRIDES, "val_fraction=0.3", "trainer.devices=2", "run_dir=my run"]
    process = run_subprocess("train", *arguments, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert process.returncode == 0, process.stderr
    run_command("evaluate", "model=my run", "output=evaluation", "trainer.accelerator=cpu")
    result = read_json("my run/result.json")
    assert result["processes"] == 2
    for protocol, expected_scores in read_json("evaluation/result.json")["scores"]["synthetic"].items():
        assert result["scores"]["synthetic"][protocol] == pytest.approx(expected_scores, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ("", "task camouflage defocus"),
        ("task=blur", "task=blur camouflage defocus"),
        ("task=null", "task=null camouflage defocus"),
        ("-m task=null dry_run=true", "task=null camouflage defocus"),
        ("task=defocus tuner=3", "tuner=3 adaptformer"),
        ("task=defocus data=synthetic backbone.weights=weights/x.ckpt", "weights/x.ckpt backbone.weights"),
        ("task=defocus backbone=mit_b9", "backbone=mit_b9 mit_b4"),
        ("task=defocus r=0", "r=0"),
        ("task=defocus r=2.5", "r=2.5"),
        ("task=defocus tuner=vpt r=8", "r=8 evp"),
        ("task=defocus tuner=lora r=8", "r=8 evp"),
        ("task=defocus r=2 tuner.r=8", "tuner.r"),
        ("task=defocus tuner=vpt tuner.tau=0.5", "tuner.tau"),
        ("task=defocus epoch=3", "epoch"),
        ("task=defocus +epoch=3", "epoch"),
        ("task=defocus +trainer.limit_test_batches=1", "trainer.limit_test_batches"),
        ("task=defocus loss=dice", "loss=dice bce"),
        ("task=defocus size=100000", "size=100000"),
        ("task=defocus val_fraction=20", "val_fraction=20"),
        ("task=defocus r=4,8", "r=[4,8] -m"),
        ("defocus", "defocus key=value"),
        ("task=defocus run_dir=", "run_dir="),
        ("task=defocus data=/my/images", "data_root"),
        ("task=defocus data=folder data.test_fraction=20", "data.test_fraction=20"),
        ("task=defocus data=synthetic lr=1e-7", "1e-07 scheduler.eta_min"),
        ("task=defocus data=synthetic scheduler.T_max=0", "scheduler"),
        ("task=defocus data=synthetic data_root=images", "data=synthetic data_root"),
        ("task=defocus data.train=cuhk2", "cuhk2"),
        ("task=defocus task.metrics=[dice]", "dice f_beta"),
        ("task=defocus data=synthetic optimizer.weight_decay=-1", "weight_decay -1"),
        ("task=defocus data=synthetic backbone.weights=mit_b4.pth", "mit_b4.pth backbone.weights"),
    ],
)
def test_train_rejects_invalid_arguments_in_two_lines(arguments, expected_fragments, capsys):
    message = get_error_message("train", *arguments.split())
    assert_contains(message, *expected_fragments.split())
    assert len(message.splitlines()) <= 2
    assert capsys.readouterr().err == ""
    assert not Path("outputs").exists()


def test_train_rejects_invalid_argument_without_traceback_or_torch_import():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lowlevel_seg", "train", "task=defocus", "r=0"],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    (error_line,) = [line for line in process.stderr.splitlines() if not line.startswith("import time")]
    assert error_line.startswith("error: ")
    assert "r=0" in error_line
    assert " torch" not in process.stderr
