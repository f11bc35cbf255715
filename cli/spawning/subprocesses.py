"""Starts other processes of moot, and checks whether one holds a lock."""

import fcntl
import sys
from contextlib import suppress


def python_command(module: str, *arguments: str, python: str = sys.executable) -> list[str]:
    """Return the command that runs a module, whatever the folder (-P) and the locale (-X utf8)."""
    return [python, "-P", "-X", "utf8", "-m", module, *arguments]


def is_locked(path: str) -> bool:
    """Return whether an exclusive `flock` is held on `path`. A missing file is not locked."""
    with suppress(FileNotFoundError, NotADirectoryError), open(path) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
