"""Resuming `train` after SIGKILL, SIGTERM or a full disk."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from lowlevel_seg.storage.atomic import get_temporary_path
from tests.support.commands import (
    SYNTHETIC,
    TINY,
    assert_same_model,
    get_error_message,
    read_csv_rows,
    run_training,
    start_process,
    wait_until,
)

OVERRIDES = [*SYNTHETIC, "epochs=4", "val_fraction=0.25"]
TEMPORARY_CHECKPOINT = get_temporary_path(Path("run/last.ckpt"))
KILL_DURING_SAVE_SCRIPT = f"""
import os, signal, sys
from lowlevel_seg.cli.main import run_subcommand

save_count = 0
original_fsync = os.fsync

def kill_during_third_save(file_descriptor):
    global save_count
    if os.path.exists("{TEMPORARY_CHECKPOINT}"):
        save_count += 1
        if save_count == 3:
            os.ftruncate(file_descriptor, 1000)
            os.kill(os.getpid(), signal.SIGKILL)
    original_fsync(file_descriptor)

os.fsync = kill_during_third_save
run_subcommand("train")
"""


def read_losses(run_directory):
    return [row["loss"] for row in read_csv_rows(f"{run_directory}/log.csv")]


def assert_resumed_run_matches_uninterrupted(*overrides):
    assert not Path("run/result.json").exists()
    assert run_training("run", *overrides)["scores"] == run_training("uninterrupted", *overrides)["scores"]
    assert_same_model("run", "uninterrupted")
    assert read_losses("run") == read_losses("uninterrupted")


@pytest.mark.slow
def test_train_resumes_after_sigkill_during_save():
    process = subprocess.run([sys.executable, "-c", KILL_DURING_SAVE_SCRIPT, *TINY, *OVERRIDES, "run_dir=run"])
    assert process.returncode == -signal.SIGKILL
    assert TEMPORARY_CHECKPOINT.stat().st_size == 1000
    assert torch.load("run/last.ckpt", weights_only=True)["epoch"] == 1
    assert_resumed_run_matches_uninterrupted(*OVERRIDES)
    assert not TEMPORARY_CHECKPOINT.exists()


def terminate_after_first_checkpoint(*overrides):
    with start_process("train", *TINY, *overrides, "run_dir=run") as process:
        wait_until(Path("run/last.ckpt").exists, process)
        rank_processes = psutil.Process(process.pid).children()
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
    return rank_processes


@pytest.mark.slow
def test_train_exits_nonzero_on_sigterm_and_resumes():
    overrides = [*OVERRIDES, "epochs=12", "decoder.width=16"]
    terminate_after_first_checkpoint(*overrides)
    assert_resumed_run_matches_uninterrupted(*overrides)


@pytest.mark.slow
def test_train_terminates_all_ranks_on_sigterm(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    rank_processes = terminate_after_first_checkpoint(*OVERRIDES, "epochs=100000", "trainer.devices=2")
    assert rank_processes
    assert all(rank.status() == psutil.STATUS_ZOMBIE for rank in psutil.wait_procs(rank_processes, 20)[1])


def test_train_preserves_checkpoint_when_disk_is_full(monkeypatch):
    def fail_on_second_checkpoint(_):
        if Path("run/last.ckpt").exists() and TEMPORARY_CHECKPOINT.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_on_second_checkpoint)
        message = get_error_message("train", *TINY, *OVERRIDES, "run_dir=run")
    assert "last.ckpt" in message
    assert os.strerror(errno.ENOSPC) in message
    assert torch.load("run/last.ckpt", weights_only=True)["epoch"] == 0
    assert_resumed_run_matches_uninterrupted(*OVERRIDES)
