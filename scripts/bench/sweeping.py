"""A sweep's first run against its repetition, as whole commands."""

import time
from pathlib import Path

from lowlevel_seg.console import print_table
from scripts.bench.harness import make_python_command
from scripts.bench.models import write_dataset

JOB_COUNT = 6
IMAGE_COUNT = 200


def run_benchmarks(directory: Path) -> None:
    """Time the same sweep twice."""
    write_dataset(directory / "data", IMAGE_COUNT)
    model_overrides = ["backbone=mit_b0", "backbone.weights=random", "size=64", "epochs=1", "trainer.accelerator=cpu"]
    data_overrides = ["task=shadow", "data=folder", f"data_root={directory / 'data'}", f"runs={directory / 'runs'}"]
    overrides = [*model_overrides, *data_overrides, f"seed=range({JOB_COUNT})"]
    run_sweep = make_python_command("-m", "lowlevel_seg.train", "-m", *overrides)
    rows = []
    for label in ("first run", "repeated"):
        start_time = time.perf_counter()
        run_sweep()
        seconds = time.perf_counter() - start_time
        rows.append([label, f"{seconds:.2f}", f"{seconds / JOB_COUNT:.2f}"])
    print_table(f"A sweep of {JOB_COUNT} jobs on {IMAGE_COUNT} images", ["", "seconds", "per job"], rows)
