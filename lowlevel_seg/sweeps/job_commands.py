"""Builds the `train` command line, the label and the log path of each job."""

import hashlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg.errors import InputError
from lowlevel_seg.sweeps.plan import Job, job_to_arguments
from lowlevel_seg.sweeps.process import JobCommand

_MAX_SLUG_LENGTH = 100


def build_job_commands(
    jobs: Sequence[Job], sweep_name: str, log_directory: Path, config_directory: str | None
) -> list[JobCommand]:
    """Return one command per job, labeled with the overrides that are not common to all the jobs."""
    train_command = [sys.executable, "-m", "lowlevel_seg.train"]
    if config_directory:
        train_command.append(f"--config-dir={config_directory}")
    common_items = set.intersection(*(set(job.items()) for job in jobs)) if len(jobs) > 1 else set()
    commands = []
    for job in jobs:
        distinct_overrides = {key: value for key, value in job.items() if (key, value) not in common_items}
        label = " ".join(job_to_arguments(distinct_overrides)) or "defaults"
        arguments = job_to_arguments({"group": f"'{sweep_name}'"} | job)
        slug = re.sub(r"[^\w.]+", "-", label, flags=re.ASCII).strip("-.")[:_MAX_SLUG_LENGTH]
        log_path = log_directory / f"{slug}-{hash_overrides(arguments)}.log"
        commands.append(JobCommand(label, [*train_command, *arguments], log_path, _count_required_gpus(job)))
    return commands


def hash_overrides(overrides: Sequence[str]) -> str:
    """Return a short digest that does not depend on the order of `overrides`."""
    return hashlib.sha256(repr(sorted(overrides)).encode()).hexdigest()[:8]


def _count_required_gpus(job: Job) -> int:
    devices = job.get("trainer.devices", "1")
    if devices.startswith("["):
        raise InputError(
            f"trainer.devices={devices}: a sweep expects the number of GPUs per job. "
            "Select the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if job.get("trainer.accelerator") in ("cpu", "mps"):
        return 0
    return int(devices) if devices.isdecimal() else 1  # The job reports an invalid value.
