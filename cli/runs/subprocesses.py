"""The command that starts another process of moot's."""

import fcntl
import sys
from contextlib import suppress


def python_command(module: str, *arguments: str, python: str = sys.executable) -> list[str]:
    """Neither the current folder (`-P`) nor the locale (`-X utf8`) has a say in how it runs."""
    return [python, "-P", "-X", "utf8", "-m", module, *arguments]


def is_locked(path: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError), open(path) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
