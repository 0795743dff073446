"""Runs one job of a sweep as a subprocess that writes to a log file."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

_LOG_TAIL_BYTES = 4000
_COMMAND_PREFIX = "\n$ "  # Precedes each attempt in a log.
_ERROR_PREFIX = "error: "


@dataclass(frozen=True)
class JobCommand:
    """The command line of a job, and the resources that it needs."""

    label: str
    arguments: list[str]
    log_path: Path  # Every attempt is appended.
    gpu_count: int  # Ignored on a machine without GPUs.
    environment_variables: Mapping[str, str] = field(default_factory=dict)  # Added to the inherited ones.

    def start_process(
        self, environment: Mapping[str, str] | None = None, start_new_session: bool = False
    ) -> subprocess.Popen[bytes]:
        """Start the job in `environment`, which defaults to that of this process."""
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("a", encoding="utf-8", errors="surrogateescape") as log_file:
            log_file.write(f"{_COMMAND_PREFIX}{shlex.join(self.arguments)}\n")
            log_file.flush()
            return subprocess.Popen(
                self.arguments,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                env={**(environment or os.environ), **self.environment_variables},
                start_new_session=start_new_session,
            )

    def describe_failure(self, exit_code: int) -> str:
        """Return the signal that killed the job, or else the last error or line that its last attempt logged."""
        if exit_code < 0:
            return f"killed ({signal.strsignal(-exit_code)})"
        log_tail = self.log_path.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
        last_attempt = log_tail.rpartition(_COMMAND_PREFIX)[2]
        lines = last_attempt.splitlines()[1:]  # The first is the command line, or is truncated.
        errors = [line.removeprefix(_ERROR_PREFIX) for line in lines if line.startswith(_ERROR_PREFIX)]
        if errors:
            return errors[-1]
        return lines[-1] if lines else f"exit status {exit_code}"


#: Called with a job's command and its exit code.
ExitCallback = Callable[[JobCommand, int], None]
