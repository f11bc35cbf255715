"""Detects that a daemon's state files were deleted, moved or replaced."""

import os

from ...actors.base.home import Home
from ...actors.config.settings import Config


class KnownFile:
    """The file that was at a path when this object was made.

    The caller keeps the file open, so the system cannot reuse its inode number.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._status = os.stat(path)

    def is_gone(self) -> bool:
        try:
            return not os.path.samestat(self._status, os.stat(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:  # a transient failure proves nothing
            return False


class StateFiles:
    """The files that make a daemon the owner of its state folder."""

    def __init__(self, home: Home, config: Config) -> None:
        self._files = {
            "state folder": KnownFile(home.path),
            "lock file": KnownFile(home.lock),  # without it, a second daemon could start
        }
        if not config.storage.url:
            self._files["database"] = KnownFile(home.database)

    def loss(self) -> str:
        """Return a sentence that says which file has gone, or "" if none has."""
        for name, file in self._files.items():
            if file.is_gone():
                return f"The daemon's {name} was deleted, moved or replaced, so it has stopped."
        return ""
