"""Orders runs by their stored times, since copying a directory resets its modification times."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.run_directory import RunDirectory

_WANDB_RUN_NAME = re.compile(r"(?:offline-)?run-(\d{8}_\d{6})-[0-9a-f]{16}")


class RunOrder(NamedTuple):
    """A sort key under which later runs are greater."""

    has_finish_time: bool  # release 0.4.0 stored none, so its runs sort first
    timestamp: float


def get_run_order(run_directory: RunDirectory, result: Mapping[str, Any]) -> RunOrder:
    """Return a sort key from `finished_at`, else from the name of the run's wandb directory, else from the mtime."""
    if "finished_at" in result:
        try:
            return RunOrder(True, datetime.fromisoformat(result["finished_at"]).timestamp())
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{run_directory.result_path} is damaged: finished_at={result['finished_at']!r}, expected an ISO 8601 "
                "time. Remove the file and rerun its command."
            ) from error
    start_times = []
    for path in run_directory.wandb_id_path.parent.glob("*run-*"):
        if match := _WANDB_RUN_NAME.fullmatch(path.name):
            start_times.append(datetime.strptime(match[1], "%Y%m%d_%H%M%S").timestamp())
    return RunOrder(False, max(start_times, default=run_directory.result_path.stat().st_mtime))
