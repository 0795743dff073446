"""Run the real commands, in this process or in a subprocess, and read their outputs."""

import csv
import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from lowlevel_seg.cli.main import run_subcommand
from tests.support.configs import TINY_CONFIG_DIRECTORY

TINY_WITHOUT_BACKBONE = ["size=64", "epochs=1", "logger=none", "trainer.accelerator=cpu"]  # for `init=`
TINY = [f"--config-dir={TINY_CONFIG_DIRECTORY}", "backbone=tiny_mit", *TINY_WITHOUT_BACKBONE]
SMALL_DECODER = "decoder.width=8"
RAIN = ["task=rain", "data=synthetic", "data.train_scenes=4", "data.test_scenes=3", "task.classes.names=4"]
SMALL_RESNET = ["backbone=tiny_resnet", SMALL_DECODER, "decoder.rates=[2]"]
SMALL_U2PL = ["semi.width=8", "semi.queue=500", "semi.anchors=16", "semi.negatives=5"]
SYNTHETIC = ["task=defocus", "data=synthetic", "data.train_scenes=8", "data.test_scenes=5"]

_SUBPROCESS_TIMEOUT_SECONDS = 900
_WAIT_TIMEOUT_SECONDS = 300


def run_command(subcommand, *arguments):
    """Run a subcommand in this process."""
    run_subcommand(subcommand, list(map(str, arguments)))


def get_error_message(subcommand, *arguments):
    """Run a subcommand that must fail, and return the message that it exits with."""
    with pytest.raises(SystemExit) as exit_info:
        run_command(subcommand, *arguments)
    assert isinstance(exit_info.value.code, str)
    return exit_info.value.code


def assert_contains(message, *expected_fragments):
    """Assert that `message` names each key, value or path in `expected_fragments`."""
    missing_fragments = [fragment for fragment in expected_fragments if fragment not in message]
    assert not missing_fragments, f"{missing_fragments} not in {message!r}"


def run_training(run_dir, *arguments):
    """Train with the `TINY` overrides, and return the contents of result.json."""
    run_command("train", *TINY, *arguments, f"run_dir={run_dir}")
    return read_json(Path(run_dir) / "result.json")


def build_command_line(subcommand, *arguments):
    """Return the argument list that runs a subcommand with this interpreter."""
    return [sys.executable, "-m", f"lowlevel_seg.{subcommand}", *map(str, arguments)]


def run_subprocess(subcommand, *arguments, **run_kwargs):
    """Run a subcommand in a subprocess, capturing its output as text."""
    command_line = build_command_line(subcommand, *arguments)
    return subprocess.run(
        command_line, capture_output=True, text=True, timeout=_SUBPROCESS_TIMEOUT_SECONDS, **run_kwargs
    )


@contextmanager
def start_process(subcommand, *arguments, **popen_kwargs):
    """Start a subcommand in a subprocess, and terminate it on exit."""
    # A background pytest process ignores SIGINT, and its children would inherit that disposition.
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command_line = build_command_line(subcommand, *arguments)
    with subprocess.Popen(command_line, preexec_fn=reset_sigint, **popen_kwargs) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition, process):
    """Poll until `condition()` is true. Fail on timeout, or if `process` exits first."""
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while not condition():
        assert process.poll() is None, f"the process exited with status {process.returncode}"
        assert time.monotonic() < deadline, f"timed out after {_WAIT_TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def read_json(path):
    """Parse a JSON file."""
    return json.loads(Path(path).read_text())


def read_csv_rows(path):
    """Return a CSV file's rows as dictionaries."""
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def read_config(run_directory):
    """Parse a run's config.yaml."""
    return yaml.safe_load(Path(run_directory, "config.yaml").read_text())


def read_checkpoint(run_directory):
    """Load a run's last.ckpt."""
    return torch.load(Path(run_directory, "last.ckpt"), weights_only=True)


def read_log_column(run_directory, column):
    """Return one float per epoch from a run's log.csv."""
    return [float(row[column]) for row in read_csv_rows(Path(run_directory, "log.csv"))]


def read_scored_names(output_directory, dataset="test"):
    """Return the image names that per_image.csv lists for `dataset`, in file order."""
    rows = read_csv_rows(Path(output_directory, "per_image.csv"))
    return [row["image"] for row in rows if row["dataset"] == dataset]


def assert_same_model(actual_directory, expected_directory):
    """Assert that two runs saved bit-identical weights."""
    actual = load_file(f"{actual_directory}/model.safetensors")
    expected = load_file(f"{expected_directory}/model.safetensors")
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
