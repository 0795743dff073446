"""Scaling of the subcommands and of each tuner's epoch: a small input against one ten times as large."""

import contextlib
import csv
import io
import re
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from lowlevel_seg.cli.main import run_subcommand
from lowlevel_seg.console import print_table
from scripts.bench.harness import make_python_command
from scripts.bench.models import write_dataset

MODEL_OVERRIDES = ["backbone=mit_b0", "backbone.weights=random", "trainer.accelerator=cpu", "logger=none"]
EPOCH_OVERRIDES = ["data=synthetic", "test=false", "epochs=2", "size=96"]
U2PL_OVERRIDES = [
    "task=rain",
    "backbone=resnet18",
    "backbone.options.output_stride=16",
    "decoder.width=32",
    "semi.width=32",
]
TUNERS = ("evp", "evpv2", "vpt", "adaptformer", "lora", "decoder", "full")


def _time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        function()
    return time.perf_counter() - start_time


def _time_subcommand(subcommand: str, *arguments: str) -> float:
    """Time a subcommand in this process, so that the constant import time does not mask the scaling."""
    return _time_call(partial(run_subcommand, subcommand, list(arguments)))


def _time_epoch(run_directory: Path, *overrides: str) -> float:
    """Train for two epochs, and return the logged duration of the second."""
    _time_subcommand("train", *MODEL_OVERRIDES, *EPOCH_OVERRIDES, *overrides, f"run_dir={run_directory}")
    rows = list(csv.DictReader((run_directory / "log.csv").read_text().splitlines()))
    return float(rows[-1]["seconds"])


def _write_runs(directory: Path, data_overrides: list[str], run_count: int) -> None:
    """Write copies of one run to `runs/`, as three seeds of each `batch_size`."""
    template_directory = directory / "template"
    overrides = ["task=shadow", "size=64", "epochs=1", "trainer.limit_train_batches=1", f"run_dir={template_directory}"]
    _time_subcommand("train", *MODEL_OVERRIDES, *data_overrides, *overrides)
    for index in range(run_count):
        run_directory = directory / f"runs/{index}"
        shutil.copytree(template_directory, run_directory, ignore=shutil.ignore_patterns("*.ckpt", "model*"))
        config_path = run_directory / "config.yaml"
        experiment_index, seed = divmod(index, 3)
        config_text = re.sub(r"(?m)^batch_size: .*", f"batch_size: {experiment_index + 1}", config_path.read_text())
        config_path.write_text(re.sub(r"(?m)^seed: .*", f"seed: {seed}", config_text))


def _time_workloads(directory: Path, scale: int) -> dict[str, float]:
    write_dataset(directory, 20 * scale)
    scene_override = f"data.train_scenes={4 * scale}"
    seconds = {}
    for tuner in TUNERS:
        label = f"an epoch of 4 images, {tuner}"
        seconds[label] = _time_epoch(directory / tuner, "task=shadow", f"tuner={tuner}", scene_override)
    seconds["an epoch of 4 + 4 images, U2PL"] = _time_epoch(directory / "u2pl", *U2PL_OVERRIDES, scene_override)

    model_override = f"model={directory / 'evp'}"
    data_overrides = ["data=folder", f"data_root={directory}"]
    arguments_by_subcommand = {
        "check": ["task=shadow", *data_overrides, f"output={directory}/check"],
        "evaluate": [model_override, *data_overrides, f"output={directory}/scores"],
        "predict": [model_override, f"input={directory}/images", f"output={directory}/predictions"],
    }
    for subcommand, arguments in arguments_by_subcommand.items():
        seconds[f"{subcommand}, 20 images"] = _time_subcommand(subcommand, *arguments)

    _write_runs(directory, data_overrides, 150 * scale)
    report_arguments = [f"runs={directory}/runs", "baseline=batch_size=1", "metrics=all"]
    seconds["report, 150 runs"] = _time_subcommand("report", *report_arguments)
    return seconds


def _time_export(directory: Path, backbone: str) -> float:
    run_directory = directory / backbone
    _time_epoch(run_directory, "task=shadow", f"backbone={backbone}", "data.train_scenes=1")
    return _time_subcommand("export", f"model={run_directory}", f"output={run_directory}.onnx")


def benchmark_scaling(directory: Path) -> None:
    """Time each workload on both input sizes."""
    torch.manual_seed(0)
    small_seconds = _time_workloads(directory / "small", scale=1)
    large_seconds = _time_workloads(directory / "large", scale=10)
    export_label = "export, MiT-B0 (large: B3, 12 times the weights)"
    small_seconds[export_label] = _time_export(directory, "mit_b0")
    large_seconds[export_label] = _time_export(directory, "mit_b3")
    rows = []
    for label, seconds in small_seconds.items():
        rows.append([label, f"{seconds:.2f}", f"{large_seconds[label]:.2f}", f"{large_seconds[label] / seconds:.1f}x"])
    print_table("MiT-B0 at 96 px (U2PL: ResNet-18), after imports", ["", "small (s)", "10x input (s)", "ratio"], rows)


def benchmark_startup() -> None:
    """Time `--help`, a dry run and the subcommands' imports, each in a new process."""
    commands = {
        "train --help": make_python_command("-m", "lowlevel_seg.train", "--help"),
        "listing sweep=paper": make_python_command("-m", "lowlevel_seg.train", "sweep=paper", "dry_run=true"),
    }
    for subcommand in ("check", "report", "train"):
        commands[f"imports of {subcommand}"] = make_python_command("-c", f"import lowlevel_seg.commands.{subcommand}")
    rows = [[label, f"{_time_call(command):.2f}"] for label, command in commands.items()]
    print_table("Startup", ["", "seconds"], rows)


def run_benchmarks(directory: Path) -> None:
    """Run the scaling and startup benchmarks."""
    benchmark_scaling(directory)
    benchmark_startup()
