"""Translates SQLite's errors into moot's."""

import apsw

from ..errors import StorageError
from .checksums import is_a_wrong_checksum

WRONG_CHECKSUM = "a page fails its checksum: the disk or another program has changed it"


def explain(error: Exception, path: str) -> StorageError:
    """Translate an error into one that names the cause and the remedy."""
    match error:
        case apsw.BusyError() | apsw.LockedError():
            return StorageError(
                "storage-busy",
                f"Another process holds the write lock of {path}. Close it and try again.",
            )
        case apsw.FullError():
            return StorageError(
                "storage-full", f"The disk that holds {path} is full. Free space and try again."
            )
        case apsw.CorruptError() | apsw.NotADBError() | UnicodeDecodeError():
            return damaged(path, str(error))
        case apsw.IOError() if is_a_wrong_checksum(error):
            return damaged(path, WRONG_CHECKSUM)
        case _:
            return StorageError(
                "storage-failed",
                f"Could not use {path}: {error}. Check the disk, its free space and permissions.",
            )


def damaged(path: str, finding: str) -> StorageError:
    return StorageError(
        "storage-damaged",
        f"{path} is damaged ({finding}). Stop the daemon, and use `moot restore` with a backup. "
        "If you have none, see `moot restore --help`.",
    )
