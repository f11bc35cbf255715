"""The no-mail flag: a file that lets the hook after a tool call stop in its shell, before Python.

The flag is set while a session works and has no new mail. The file is then executable, which a
shell can test. The shell also writes to the file, which counts as activity. The flag is the file's
mode and not its existence, because that write would bring a removed file back.
"""

import os
from contextlib import suppress

from .home import Home

NO_MAIL_FOLDER = "lulls"  # Hooks in users' settings name this folder, so it cannot be renamed.


class NoMailFile:
    """One session's flag. It only saves time, so errors with its file are ignored."""

    def __init__(self, home: Home, session_id: str) -> None:
        self.path = home.file(NO_MAIL_FOLDER, session_id.replace("/", "%2F") + ".session")

    def set_flag(self) -> None:
        """Create the file if need be, and make it executable. Ignore any failure."""
        with suppress(OSError):
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
            os.chmod(self.path, 0o700)

    def clear_flag(self) -> None:
        with suppress(OSError):
            os.chmod(self.path, 0o600)

    def remove(self) -> None:
        with suppress(OSError):
            os.remove(self.path)

    def last_written(self) -> float:
        """Return when a hook last wrote to the file, on the wall clock, or 0."""
        with suppress(OSError):
            if (status := os.stat(self.path)).st_size:
                return status.st_mtime
        return 0


def remove_no_mail_files(home: Home) -> None:
    """Clear every flag, and remove the links of agents whose sessions are gone."""
    with suppress(OSError), os.scandir(home.file(NO_MAIL_FOLDER)) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file():
                    os.chmod(entry, 0o600)
                else:
                    os.remove(entry)
