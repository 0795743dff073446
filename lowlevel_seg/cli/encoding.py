"""Supports non-ASCII paths and arguments in any locale. Only the command line calls this: it alters the process."""

import io
import os
import sys


def restart_in_utf8_mode() -> None:
    """Re-execute this process in UTF-8 mode if its locale is ASCII, which decodes other characters to surrogates."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def escape_unencodable_output() -> None:
    """Print the characters that stdout's encoding lacks as escapes, as stderr does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
