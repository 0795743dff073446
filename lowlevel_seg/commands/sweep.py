"""`train -m`: runs each job as a separate `train` command, which skips a finished run and resumes a partial one."""

import logging
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.config.schema import SweepConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import CACHE_VARIABLE
from lowlevel_seg.reporting.console_tables import print_tables
from lowlevel_seg.reporting.experiments import group_runs_by_config
from lowlevel_seg.reporting.method_comparisons import build_comparisons, name_experiments_by_task
from lowlevel_seg.reporting.method_tables import build_main_tables
from lowlevel_seg.reporting.runs import read_run
from lowlevel_seg.storage.job_records import RECORD_VARIABLE, find_finished_run
from lowlevel_seg.storage.ownership import METADATA_DIRECTORY, reserve_outputs
from lowlevel_seg.sweeps.cluster import get_launcher_name, run_on_cluster
from lowlevel_seg.sweeps.finished_jobs import JobRecords
from lowlevel_seg.sweeps.job_commands import build_job_commands, hash_overrides
from lowlevel_seg.sweeps.local import list_visible_gpus, run_locally
from lowlevel_seg.sweeps.plan import Job, job_to_arguments, plan_jobs
from lowlevel_seg.sweeps.process import JobCommand

logger = logging.getLogger(__name__)


def run_command(config: SweepConfig, job_overrides: Sequence[str], config_directory: str | None) -> None:
    """Expand `job_overrides` into jobs, and run those that have not finished."""
    jobs = plan_jobs(config.sweep, job_overrides)
    launcher_name = get_launcher_name()
    if launcher_name and config.parallel > 1:
        raise InputError(f"{launcher_name} schedules the jobs, so parallel would be ignored. Remove it.")
    sweep_name = "+".join(config.sweep) or f"adhoc-{hash_overrides(job_overrides)}"
    log_directory = config.runs / "sweeps" / sweep_name
    commands = build_job_commands(jobs, sweep_name, log_directory, config_directory)
    if config.dry_run:
        _print_jobs(jobs, config_directory)
        return

    reserve_outputs("sweep", [command.log_path for command in commands], "runs")
    state_directory = (config.runs / "sweeps" / METADATA_DIRECTORY).absolute()
    records = JobRecords(state_directory, config_directory)
    record_paths = [records.prepare_record_path(job_to_arguments(job)) for job in jobs]
    pending_commands = _select_pending_commands(commands, record_paths)
    finished_count = len(jobs) - len(pending_commands)
    finished_note = f", of which {finished_count} already finished" if finished_count else ""
    logger.info("%d jobs%s. Their logs are in %s", len(jobs), finished_note, log_directory)
    failures = []
    if pending_commands:
        state_directory.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=state_directory) as digest_cache:
            pending_commands = [
                _add_environment_variable(command, CACHE_VARIABLE, digest_cache.name) for command in pending_commands
            ]
            failures = _run_jobs(pending_commands, config.parallel)
    _print_results(record_paths)
    if failures:
        summary = f"{len(failures)} of {len(pending_commands)} jobs failed. Run the same command to retry them."
        raise InputError("\n".join([summary, *failures]))
    logger.info("For the report: python -m lowlevel_seg.report %s", shlex.quote(f"runs={config.runs}"))


def _print_results(record_paths: Sequence[Path | None]) -> None:
    """Print the tables of the finished jobs, without the other runs in their directory."""
    directories = filter(None, map(find_finished_run, filter(None, record_paths)))
    distinct_directories = {directory.path: directory for directory in directories}
    runs = [read_run(directory, path.name) for path, directory in distinct_directories.items()]
    for comparison in build_comparisons(name_experiments_by_task(group_runs_by_config(runs))):
        print_tables(build_main_tables(comparison))


def _print_jobs(jobs: Sequence[Job], config_directory: str | None) -> None:
    """Write one line per job to stdout, and the job count to stderr, so that stdout can be piped."""
    if "task" not in jobs[0]:
        raise InputError("Give task=... or sweep=...")
    # Composing takes 0.1 s per job, and the first job is enough to detect a mistyped key.
    compose_config("train", job_to_arguments(jobs[0]), config_directory)
    sys.stdout.writelines(f"{shlex.join(job_to_arguments(job))}\n" for job in jobs)
    sys.stderr.write(f"{len(jobs)} jobs\n")


def _select_pending_commands(commands: Sequence[JobCommand], record_paths: Sequence[Path | None]) -> list[JobCommand]:
    """Return the commands of the unfinished jobs, each with the path of its record in its environment."""
    pending_commands = []
    for command, record_path in zip(commands, record_paths, strict=True):
        if record_path is None:
            pending_commands.append(command)
        elif not find_finished_run(record_path):
            pending_commands.append(_add_environment_variable(command, RECORD_VARIABLE, str(record_path)))
    return pending_commands


def _add_environment_variable(command: JobCommand, name: str, value: str) -> JobCommand:
    return replace(command, environment_variables={**command.environment_variables, name: value})


def _run_jobs(commands: Sequence[JobCommand], jobs_per_device: int) -> list[str]:
    """Run every command, and return the cause and the log path of each failure."""
    is_local = get_launcher_name() is None
    exited_count = 0
    failures = []
    start_time = time.monotonic()

    def record_exit(command: JobCommand, exit_code: int) -> None:
        nonlocal exited_count
        exited_count += 1
        status = "FAILED" if exit_code else "finished"
        progress = f"{status} ({exited_count}/{len(commands)}): {command.label}"
        remaining_count = len(commands) - exited_count
        if remaining_count and is_local:  # A launcher reports all its jobs at the end.
            remaining_seconds = (time.monotonic() - start_time) / exited_count * remaining_count
            progress += f"; about {timedelta(seconds=round(remaining_seconds))} left"
        logger.info(progress)
        if exit_code:
            failures.append(f"  {command.label}: {command.describe_failure(exit_code)}\n    {command.log_path}")

    if is_local:
        gpus = list_visible_gpus() if any(command.gpu_count for command in commands) else []
        run_locally(commands, gpus, jobs_per_device, record_exit)
    else:
        run_on_cluster(commands, record_exit)
    return failures
