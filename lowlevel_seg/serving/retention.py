"""Deletes old uploads and results while the server runs. Gradio's `delete_cache` leaves some files behind."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

RETENTION_SECONDS = 3600  # also of a session's predictions
_CLEANUP_INTERVAL_SECONDS = 60


def remove_expired_files_until(stop_event: Event, directory: Path) -> None:
    """Periodically delete each entry of `directory` that is older than `RETENTION_SECONDS`."""
    while not stop_event.wait(_CLEANUP_INTERVAL_SECONDS):
        for path in directory.iterdir():
            with suppress(OSError):  # A request may have removed it, or on Windows may hold it open.
                _remove_if_expired(path)


def _remove_if_expired(path: Path) -> None:
    if time.time() - path.stat().st_mtime <= RETENTION_SECONDS:
        return
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
