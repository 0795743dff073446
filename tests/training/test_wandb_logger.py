"""Logging to wandb. Offline runs are read back from their files, and online runs go to a fake."""

import json
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import wandb
from wandb.proto.wandb_internal_pb2 import Record

from scripts.dashboard import build_workspaces
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    TINY,
    get_error_message,
    read_json,
    read_log_column,
    run_command,
    run_training,
)
from tests.support.format_1 import TRAIN_ARGUMENTS, copy_format_1_files
from tests.support.images import generate_image, save_image, write_cuhk
from tests.support.nan_loss import run_training_until_nan

TINY_WITH_DEFAULT_LOGGER = [argument for argument in TINY if not argument.startswith("logger=")]
BASE_OVERRIDES = [*SYNTHETIC, SMALL_DECODER]
STEPS_PER_EPOCH = 2

# A .wandb file is a LevelDB log: blocks of fragments, each with a header of checksum, length and type.
BLOCK_SIZE = 32768
HEADER_SIZE = 7
FULL_FRAGMENT = 1
LAST_FRAGMENT = 4


def read_records(path):
    content = path.read_bytes()
    offset = HEADER_SIZE
    message = b""
    while offset + HEADER_SIZE <= len(content):
        remaining_block_size = -offset % BLOCK_SIZE
        if remaining_block_size < HEADER_SIZE:
            offset += remaining_block_size
        _, length, fragment_type = struct.unpack_from("<IHB", content, offset)
        offset += HEADER_SIZE + length
        message += content[offset - length : offset]
        if fragment_type in (FULL_FRAGMENT, LAST_FRAGMENT):
            yield Record.FromString(message)
            message = b""


def decode_items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read_offline_run(run_directory):
    (path,) = Path(run_directory).glob("wandb/offline-run-*/*.wandb")
    run = SimpleNamespace(history=[], summary={}, exit_code=None, files_directory=path.parent / "files")
    for record in read_records(path):
        match record.WhichOneof("record_type"):
            case "run":
                run.metadata = record.run
                run.config = decode_items(record.run.config.update)
            case "history":
                run.history.append(decode_items(record.history.item))
            case "summary":
                run.summary |= decode_items(record.summary.update)
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def list_logged_epochs(run):
    return [row["epoch"] for row in run.history if "epoch" in row]


def list_panel_keys(panel):
    keys = [panel.x] if hasattr(panel, "x") else []
    for field in ("metrics", "y", "media_keys"):
        keys += getattr(panel, field, [])
    return [getattr(key, "name", key) for key in keys]


def interrupt_training(epoch, *overrides):
    finite_call_count = STEPS_PER_EPOCH * (epoch - 1)
    run_training_until_nan(
        "run", *overrides, loss_name="bce", finite_call_count=finite_call_count, expected_epoch=epoch
    )


@pytest.fixture(autouse=True)
def _set_fake_api_key(monkeypatch):
    """Set a key, with which wandb's default mode would upload, and port 0, to which nothing can connect."""
    monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:0")
    monkeypatch.delenv("WANDB_PROJECT", raising=False)


@pytest.fixture
def server_epochs(monkeypatch):
    """The logged epochs by run ID. A fake `wandb.init` appends to them across resumes, as the server does."""
    epochs_by_id = {}

    def init_fake_run(id, config, **_):
        is_resumed = id in epochs_by_id
        epochs = epochs_by_id.setdefault(id, [])

        def log_row(row):
            if "epoch" in row:
                epochs.append(row["epoch"])

        summary = {"epoch": epochs[-1]} if epochs else {}
        return Mock(resumed=is_resumed, summary=summary, config=config, log=log_row)

    monkeypatch.setattr(wandb, "init", init_fake_run)
    return epochs_by_id


@pytest.mark.slow
def test_sweep_logs_separate_runs_for_failed_and_finished_jobs():
    get_error_message(
        "train", "-m", *TINY_WITH_DEFAULT_LOGGER, *BASE_OVERRIDES, "sweep=main", "epochs=2", "lr=1e30,1e-3"
    )
    (result_path,) = Path("outputs").glob("defocus-*/result.json")
    (failed_directory,) = set(Path("outputs").glob("defocus-*")) - {result_path.parent}
    failed_run = read_offline_run(failed_directory)
    finished_run = read_offline_run(result_path.parent)
    assert (failed_run.exit_code, failed_run.config["lr"]) == (1, 1e30)
    assert (finished_run.exit_code, finished_run.config["lr"]) == (0, 1e-3)
    assert failed_run.metadata.run_id != finished_run.metadata.run_id
    assert failed_run.metadata.run_group == finished_run.metadata.run_group == "main"
    assert finished_run.metadata.project == "lowlevel_seg"
    assert not any(key.startswith("synthetic/") for key in failed_run.summary)

    result = read_json(result_path)
    assert [row["loss"] for row in finished_run.history[:2]] == read_log_column(result_path.parent, "loss")
    for protocol, scores in result["scores"]["synthetic"].items():
        assert {metric: finished_run.summary[f"synthetic/{protocol}/{metric}"] for metric in scores} == scores
    assert finished_run.summary["parameters/tuner"] == result["parameters"]["tuner"]
    assert len([*finished_run.files_directory.glob("media/images/mask/*.png")]) == 2 * 5


def test_resumed_offline_run_logs_all_epochs_under_new_id():
    overrides = [*BASE_OVERRIDES, "epochs=3", "logger=offline"]
    interrupt_training(2, *overrides)
    interrupted_run = read_offline_run("run")
    run_training("run", *overrides)
    resumed_run = read_offline_run("run")
    assert interrupted_run.metadata.run_id != resumed_run.metadata.run_id == Path("run/wandb/id").read_text()
    assert list_logged_epochs(interrupted_run) == [1]
    assert list_logged_epochs(resumed_run) == [1, 2, 3]


def test_resume_replaces_its_offline_run_and_keeps_foreign_one():
    copy_format_1_files()
    run_directory = Path("runs/binary_interrupted")
    foreign_path = run_directory / "wandb/offline-run-20250101_120000-abcd1234/run-abcd1234.wandb"
    foreign_path.parent.mkdir()
    foreign_path.write_text("foreign")
    run_command("train", *TRAIN_ARGUMENTS["binary"], "logger=offline", f"run_dir={run_directory}")
    assert foreign_path.read_text() == "foreign"
    shutil.rmtree(foreign_path.parent)
    assert list_logged_epochs(read_offline_run(run_directory)) == [1, 2, 3]


def test_online_run_continues_on_resume_and_not_on_restart(server_epochs):
    overrides = [*BASE_OVERRIDES, "epochs=3", "logger=online"]
    interrupt_training(3, *overrides)
    Path("run/last.ckpt").unlink()
    interrupt_training(2, *overrides)
    run_training("run", *overrides)
    assert list(server_epochs.values()) == [[1, 2], [1, 2, 3]]


def test_row_labels_contain_no_absolute_path(tmp_path):
    save_image(generate_image(99), "clean/0.jpg")
    run_training("run", *SYNTHETIC, "logger=offline", f"negatives={tmp_path}/clean")
    label = read_offline_run("run").config["rows"]["table9"]
    assert "; negatives=clean" in label
    assert str(tmp_path) not in label


def test_dashboard_uses_only_logged_keys():
    write_cuhk("data")
    arguments = [*TINY_WITH_DEFAULT_LOGGER, "task=defocus"]
    run_command("train", *arguments, "run_dir=mit")
    run_command("train", *arguments, "run_dir=vit", "backbone=tiny_vit", "backbone.taps=[0]", "r=32")
    mit_run = read_offline_run("mit")
    vit_run = read_offline_run("vit")
    assert mit_run.config["rows"]["table9"].startswith("EVP r=4 † backbone=pvt_v2_b0")
    assert list(vit_run.config["rows"]) == ["table10"]
    assert mit_run.summary["table9/score"] == read_json("mit/result.json")["scores"]["cuhk"]["paper"]["f_beta"]

    logged_keys = set()
    config_keys = set()
    for run in (mit_run, vit_run):
        for row in (*run.history, run.summary):
            logged_keys.update(key.split(".")[0] for key in row)
        for group in ("rows", "task"):
            config_keys.update(f"{group}.{key}" for key in run.config[group])

    views = build_workspaces("entity", "project")
    assert [len(view.sections[0].panels) for view in views] == [8, 8, 1, 8, 8]
    for view in views:
        serialized_filters = view._to_model().model_dump_json().partition('"filters"')[2]
        assert view.name.removeprefix("EVP: ") in serialized_filters
        for section in view.sections:
            for panel in section.panels:
                assert set() < set(list_panel_keys(panel)) <= logged_keys
                assert getattr(panel, "groupby", None) is None or panel.groupby.name in config_keys
