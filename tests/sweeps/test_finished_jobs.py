"""Repeating a sweep starts only the jobs whose config or input files have changed."""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from hydra.core.global_hydra import GlobalHydra

from lowlevel_seg import file_digests
from lowlevel_seg.commands import sweep
from tests.support.commands import TINY, read_json, run_command
from tests.support.configs import write_weights
from tests.support.images import generate_mask, save_image, write_dataset_directory

ARGUMENTS = ["-m", *TINY, "task=shadow", "data=folder", "data_root=dataset", "backbone.weights=mit.pth", "seed=0,1"]


@pytest.fixture
def started_jobs(monkeypatch):
    """Run each job in this process, and return the list of their labels."""
    labels = []

    def run_in_process(commands, gpus, jobs_per_device, on_job_exit):
        for command in commands:
            labels.append(command.label)
            with monkeypatch.context() as patch:
                for name, value in command.environment_variables.items():
                    patch.setenv(name, value)
                GlobalHydra.instance().clear()
                run_command("train", *command.arguments[3:])
            on_job_exit(command, 0)

    monkeypatch.setattr(sweep, "run_locally", run_in_process)
    write_dataset_directory("dataset", 5)
    write_weights("tiny_mit", "mit.pth")
    return labels


def test_sweep_skips_finished_jobs_without_importing_torch(started_jobs, capsys):
    run_command("train", *ARGUMENTS)
    assert "finished (1/2): seed=0; about 0:00:" in capsys.readouterr().out
    script = "import sys; sys.modules['torch'] = None; from lowlevel_seg.__main__ import main; main()"
    process = subprocess.run([sys.executable, "-c", script, "train", *ARGUMENTS], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("2 jobs, of which 2 already finished.")
    bers = [read_json(path)["scores"]["test"]["standard"]["ber"] for path in Path("outputs").glob("*/result.json")]
    assert f"{statistics.mean(bers):.2f} ± {statistics.stdev(bers):.2f}" in process.stdout
    run_command("train", *ARGUMENTS, "seed=0,1,2")
    assert started_jobs == ["seed=0", "seed=1", "seed=2"]
    capsys.readouterr()
    run_command("train", *ARGUMENTS, "seed=0", "label=other")
    assert "±" not in capsys.readouterr().out  # The table has only this sweep's run.
    assert len([*Path("outputs").glob("other-*/result.json")]) == 1


def edit_mask_preserving_mtime():
    stat_result = os.stat("dataset/masks/0.png")
    save_image(generate_mask(shift=30), "dataset/masks/0.png")
    os.utime("dataset/masks/0.png", ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))


@pytest.mark.parametrize(
    ("modify_input", "expected_run_count"),
    [
        (edit_mask_preserving_mtime, 2),
        (lambda: write_dataset_directory("dataset", 1, "new"), 2),
        (lambda: write_weights("tiny_mit", "mit.pth"), 2),
        (lambda: shutil.rmtree(next(Path("outputs").glob("shadow-*"))), 1),
        (lambda: Path("dataset/masks/0.png").touch(), 1),
    ],
    ids=["edited_mask", "added_image", "new_weights", "deleted_run", "touched_mask"],
)
def test_sweep_restarts_job_after_input_changes(modify_input, expected_run_count, started_jobs):
    run_command("train", *ARGUMENTS, "seed=0")
    modify_input()
    run_command("train", *ARGUMENTS, "seed=0")
    assert len(started_jobs) == 2
    assert len([*Path("outputs").glob("*/result.json")]) == expected_run_count


def test_sweep_hashes_each_data_file_once(started_jobs, monkeypatch):
    image_content = Path("dataset/images/0.jpg").read_bytes()
    hashed_contents = []
    original_hash_bytes = file_digests.hash_bytes

    def record_and_hash(content):
        hashed_contents.append(content)
        return original_hash_bytes(content)

    monkeypatch.setattr(file_digests, "hash_bytes", record_and_hash)
    monkeypatch.setattr(file_digests, "_open_cache", file_digests._DigestCache)  # Simulates one process per job.
    run_command("train", *ARGUMENTS)
    assert len(started_jobs) == 2
    assert hashed_contents.count(image_content) == 1
