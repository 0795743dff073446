"""Sends the package's log records to the terminal. Only the command line calls this: a library adds no handlers."""

import logging
import sys


class _TerminalHandler(logging.Handler):
    """Writes INFO records to stdout and higher levels to stderr, looking the streams up for each record."""

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stdout if record.levelno <= logging.INFO else sys.stderr
        print(self.format(record), file=stream, flush=True)


def configure_logging() -> None:
    """Print the package's records from INFO upward, as bare messages."""
    logger = logging.getLogger("lowlevel_seg")
    logger.handlers = [_TerminalHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
