"""The file that lets the hook after a tool call stop in its shell, without starting Python.

A session is in a *lull* while it works and nothing has come for it. Its file is executable for just
that time, which a shell can test. The shell then writes to the file, and that is a sign of life.
The mode says it, not the file's existence, because that write would bring a removed file back.
"""

import os
from contextlib import suppress

from .home import Home

LULLS = "lulls"


class NoMailFile:
    """A lull only saves time, so a trouble with its file is never an error."""

    def __init__(self, home: Home, session_id: str) -> None:
        self.path = home.file(LULLS, session_id.replace("/", "%2F") + ".session")

    def begin(self) -> None:
        with suppress(OSError):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
            os.chmod(self.path, 0o700)

    def end(self) -> None:
        with suppress(OSError):
            os.chmod(self.path, 0o600)

    def remove(self) -> None:
        with suppress(OSError):
            os.remove(self.path)

    def last_written(self) -> float:
        """On the wall clock, or 0 if it never was."""
        with suppress(OSError):
            if (status := os.stat(self.path)).st_size:
                return status.st_mtime
        return 0


def remove_no_mail_files(home: Home) -> None:
    """It also removes the links of agents whose sessions are gone."""
    with suppress(OSError), os.scandir(home.file(LULLS)) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file():
                    os.chmod(entry, 0o600)
                else:
                    os.remove(entry)
