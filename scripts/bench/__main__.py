"""Run the named benchmarks, or all of them: `python -m scripts.bench [JOB ...]`."""

import importlib
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

JOBS = (
    *("training", "backbones", "predicting", "regions", "scoring", "forgery", "robustness", "refining"),
    *("loading", "annotations", "copies", "sweeping", "growth", "gpu"),
)


def main(requested_jobs: list[str]) -> None:
    """Run each job's module in an empty temporary directory."""
    for job in requested_jobs:
        if job not in JOBS:
            sys.exit(f"Unknown benchmark {job!r}. Choose from: {', '.join(JOBS)}.")
    for job in requested_jobs or JOBS:
        with TemporaryDirectory() as temporary_directory:
            importlib.import_module(f"scripts.bench.{job}").run_benchmarks(Path(temporary_directory))


if __name__ == "__main__":
    main(sys.argv[1:])
