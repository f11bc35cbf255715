"""The Python interpreter that the daemon runs on, and starts each runner with."""

import subprocess
import sys
from contextlib import suppress

from ...actors.base.home import Home, read_if_there, write_atomically
from ..runs.python import python_command


def record_interpreter(home: Home) -> None:
    with suppress(OSError):  # on a full disk the daemon starts, and the doctor skips a check
        write_atomically(home.interpreter, f"{sys.executable}\n")


def why_runners_cannot_start(home: Home) -> str:
    """Run moot with the daemon's interpreter. Return the error, or "" if it works."""
    if not (python := read_if_there(home.interpreter)):
        return ""
    command = python_command("moot.cli", "--version", python=python)
    try:
        tried = subprocess.run(command, capture_output=True, errors="replace")
    except OSError as error:
        return str(error)
    last_line = tried.stderr.strip().rpartition("\n")[2]
    return (
        (last_line or f"{python} exited with code {tried.returncode}") if tried.returncode else ""
    )
