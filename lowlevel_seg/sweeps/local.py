"""Runs the jobs of a sweep on this machine, each on the next available GPU or CPU slot."""

import logging
import os
import signal
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from subprocess import Popen, TimeoutExpired
from types import FrameType
from typing import NamedTuple

from lowlevel_seg.sweeps.process import ExitCallback, JobCommand
from lowlevel_seg.system import count_usable_cores

logger = logging.getLogger(__name__)

_CPU_DEVICE = "cpu"
_POLL_INTERVAL_SECONDS = 0.1
_TERMINATION_TIMEOUT_SECONDS = 5
_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _RunningJob(NamedTuple):
    command: JobCommand
    devices: list[str]
    process: Popen[bytes]


def list_visible_gpus() -> list[str]:
    """Return the identifiers of the visible GPUs, in the form that CUDA_VISIBLE_DEVICES takes."""
    import torch  # Imported late: dry runs and finished sweeps do not need it.

    gpu_count = torch.cuda.device_count()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices:
        return [name.strip() for name in visible_devices.split(",")][:gpu_count]
    return [str(index) for index in range(gpu_count)]


def run_locally(
    commands: Sequence[JobCommand], gpus: Sequence[str], jobs_per_device: int, on_job_exit: ExitCallback
) -> None:
    """Run the commands in order, at most `jobs_per_device` per GPU or on the CPU. No subprocess outlives the call."""
    max_concurrent_jobs = min(len(commands), jobs_per_device * max(1, len(gpus)))
    thread_count = max(1, count_usable_cores() // max_concurrent_jobs)
    pending_commands = deque(commands)
    running_jobs: list[_RunningJob] = []
    with _terminate_jobs_on_exit(running_jobs):
        while pending_commands or running_jobs:
            while pending_commands:
                devices = _select_devices(pending_commands[0], gpus, jobs_per_device, running_jobs)
                if not devices:
                    break
                running_jobs.append(_start_job(pending_commands.popleft(), devices, thread_count))
            time.sleep(_POLL_INTERVAL_SECONDS)
            exited_jobs = [job for job in running_jobs if job.process.poll() is not None]
            for job in exited_jobs:
                # The DDP ranks and DataLoader workers of a killed job would keep their GPU memory.
                _signal_process_group(job, signal.SIGKILL)
                running_jobs.remove(job)
                on_job_exit(job.command, job.process.returncode)


def _select_devices(
    command: JobCommand, gpus: Sequence[str], jobs_per_device: int, running_jobs: Sequence[_RunningJob]
) -> list[str]:
    """Return the least loaded devices for `command`, or an empty list if too few are available."""
    if gpus and command.gpu_count:
        devices = gpus
        # A job that requests more GPUs than exist gets all of them, and then reports the error.
        required_count = min(command.gpu_count, len(gpus))
    else:
        devices = [_CPU_DEVICE]
        required_count = 1
    job_counts = Counter(device for job in running_jobs for device in job.devices)
    available_devices = [device for device in devices if job_counts[device] < jobs_per_device]
    if len(available_devices) < required_count:
        return []
    return sorted(available_devices, key=job_counts.__getitem__)[:required_count]


def _start_job(command: JobCommand, devices: list[str], thread_count: int) -> _RunningJob:
    environment = dict(os.environ)
    if thread_count < count_usable_cores():
        environment.setdefault("OMP_NUM_THREADS", str(thread_count))
    if devices == [_CPU_DEVICE]:
        logger.info("started on the CPU: %s", command.label)
    else:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(devices)
        logger.info("started on GPU %s: %s", ",".join(devices), command.label)
    return _RunningJob(command, devices, command.start_process(environment, start_new_session=True))


@contextmanager
def _terminate_jobs_on_exit(running_jobs: Sequence[_RunningJob]) -> Iterator[None]:
    """Terminate the jobs on an exception or a signal. They run in separate sessions, so Ctrl-C does not reach them."""
    previous_handlers = {}
    for signal_number in _TERMINATION_SIGNALS:
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            previous_handlers[signal_number] = signal.signal(signal_number, _exit_on_signal)
    try:
        yield
    finally:
        for signal_number in previous_handlers:  # A second Ctrl-C must not interrupt the cleanup.
            signal.signal(signal_number, signal.SIG_IGN)
        _terminate_jobs(running_jobs)
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if running_jobs:
            logger.warning("Stopped. The same command skips the finished jobs and resumes the others.")


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    sys.exit(128 + signal_number)


def _terminate_jobs(jobs: Sequence[_RunningJob]) -> None:
    deadline = time.monotonic() + _TERMINATION_TIMEOUT_SECONDS
    for job in jobs:
        _signal_process_group(job, signal.SIGTERM)
    for job in jobs:
        with suppress(TimeoutExpired):
            job.process.wait(deadline - time.monotonic())
        _signal_process_group(job, signal.SIGKILL)
        job.process.wait()


def _signal_process_group(job: _RunningJob, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # Raised by Linux and macOS for a group that has exited.
        os.killpg(job.process.pid, signal_number)
