"""The wandb run ID and the offline runs in a run directory, which other programs may share."""

import secrets
import shutil
from pathlib import Path

from lowlevel_seg.storage.files import write_bytes
from lowlevel_seg.storage.ownership import is_generated_output, remove_generated_output
from lowlevel_seg.storage.run_directory import RunDirectory


def discard_stale_run(run_directory: RunDirectory, logger: str) -> None:
    """Drop the previous attempt's run ID and offline run, unless this attempt can append to that run.

    Only an online run that resumes online from a checkpoint can be appended to. An offline run logs the checkpoint's
    epochs again, so under the same ID a server that already has them would hold each twice.
    """
    if not is_generated_output("train", run_directory.wandb_id_path):
        return
    run_id = run_directory.wandb_id_path.read_text("ascii")
    offline_runs = list(run_directory.wandb_id_path.parent.glob(f"offline-run-*-{run_id}"))
    resumes_online_run = logger == "online" and not offline_runs
    if run_directory.checkpoint_path.exists() and (logger == "none" or resumes_online_run):
        return
    for offline_run in offline_runs:
        shutil.rmtree(offline_run)
    remove_generated_output("train", run_directory.wandb_id_path)


def get_or_create_run_id(path: Path) -> str:
    """Return a random ID, not the run's hash: wandb never accepts the ID of a deleted run again."""
    if not path.exists():
        write_bytes(path, secrets.token_hex(8).encode())
    return path.read_text("ascii")
