"""Runs the application on a loopback socket, with a private directory for its files."""

import os
import socket
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import NamedTuple

from lowlevel_seg.errors import InputError
from lowlevel_seg.serving.retention import remove_expired_files_until
from lowlevel_seg.serving.service import PredictionService

_LOOPBACK_ADDRESS = "127.0.0.1"
_SHUTDOWN_TIMEOUT_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.01


class RunningServer(NamedTuple):
    """A server's address, and a future that is done when it stops."""

    url: str
    completion: Future[None]


def bind_loopback_socket(port: int) -> socket.socket:
    """Return a listening socket that only this machine can reach. Port 0 takes any free one."""
    try:
        return socket.create_server((_LOOPBACK_ADDRESS, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"port={port} is unavailable ({reason}). Give another port, or port=0 for any.") from error


@contextmanager
def start_server(service: PredictionService, listener: socket.socket) -> Iterator[RunningServer]:
    """Serve on `listener` from another thread. On exit, stop and delete every upload and result."""
    with TemporaryDirectory(prefix="lowlevel_seg-serve-") as directory, _replace_gradio_variables(directory):
        # Imported late: they belong to an extra, and Gradio reads some of its variables on import.
        import uvicorn

        from lowlevel_seg.serving.application import close_event_streams, create_application

        application = create_application(service, Path(directory))
        config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS)
        server = uvicorn.Server(config)
        url = f"http://{_LOOPBACK_ADDRESS}:{listener.getsockname()[1]}"
        stop_event = Event()
        with ThreadPoolExecutor(2) as executor:
            executor.submit(remove_expired_files_until, stop_event, Path(directory))
            completion = executor.submit(server.run, [listener])
            try:
                while not (server.started or completion.done()):
                    time.sleep(_POLL_INTERVAL_SECONDS)
                yield RunningServer(url, completion)
            finally:
                stop_event.set()
                server.should_exit = True
                close_event_streams(application)


@contextmanager
def _replace_gradio_variables(temporary_directory: str) -> Iterator[None]:
    """Hide the user's `GRADIO_*` variables, which could expose directories, and confine Gradio's files."""
    original_variables = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("GRADIO_")}
    variables = {
        "GRADIO_ANALYTICS_ENABLED": "False",
        "GRADIO_TEMP_DIR": temporary_directory,
        "GRADIO_EXAMPLES_CACHE": temporary_directory,  # Its default, which is served, is in the working directory.
    }
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(original_variables)
