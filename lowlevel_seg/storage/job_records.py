"""Records which run a sweep job finished, so that a repeated sweep can skip the job."""

import json
import os
from pathlib import Path

from lowlevel_seg.storage.atomic import replace_file
from lowlevel_seg.storage.run_directory import RunDirectory

#: Names the record file. A sweep sets it for each job.
RECORD_VARIABLE = "LOWLEVEL_SEG_JOB_RECORD"


def write_job_record(run_directory: Path, run_hash: str) -> None:
    """Record the finished run, if this process is a sweep's job."""
    if record_path := os.environ.get(RECORD_VARIABLE):
        record = {"run_directory": str(run_directory), "run_hash": run_hash}
        replace_file(Path(record_path), json.dumps(record).encode(), durable=True)


def find_finished_run(record_path: Path) -> RunDirectory | None:
    """Return the recorded run directory, or None unless the record exists and the directory still holds that run."""
    if not record_path.exists():
        return None
    record = json.loads(record_path.read_bytes())
    run_directory = RunDirectory(Path(record["run_directory"]))
    is_finished = run_directory.result_path.exists() and run_directory.has_progress(record["run_hash"])
    return run_directory if is_finished else None
