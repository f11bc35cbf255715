"""A checksum on each page of the file, by SQLite's own `cksumvfs`.

That VFS fills in the last eight bytes of a page as it is written to the file, and verifies them as
it is read. It does so only in a database whose header reserves those bytes.
"""

import threading
from contextlib import closing

import apsw
from apsw import sqlite_extra

from ..errors import StorageError

CHECKSUM_BYTES = 8

_VFS = "cksmvfs"
_loading = threading.Lock()


def checksum_vfs() -> str:
    """Return the name of the VFS, and load it at the first call."""
    with _loading:
        if _VFS not in apsw.vfs_names():
            _load_extension()
    return _VFS


def _load_extension() -> None:
    """Load the extension. It makes itself the default VFS, so restore the host program's."""
    default = apsw.vfs_names()[0]
    apsw.set_default_vfs("unix")
    try:
        with closing(apsw.Connection(":memory:")) as connection:
            sqlite_extra.load(connection, "cksumvfs")
    except (sqlite_extra.NotAvailable, apsw.ExtensionLoadingError) as error:
        raise StorageError(
            "storage-unsupported",
            f"This build of apsw cannot load SQLite's checksums ({error}). Install its wheel: "
            "`pip install --force-reinstall --only-binary apsw apsw`.",
        ) from None
    finally:
        apsw.set_default_vfs(default)


def reserve_room_for_checksums(connection: apsw.Connection) -> None:
    """Reserve each page's last bytes, from the first write or the next `VACUUM`."""
    connection.reserve_bytes("main", CHECKSUM_BYTES)


def has_room_for_checksums(connection: apsw.Connection) -> bool:
    return connection.reserve_bytes() == CHECKSUM_BYTES


def is_a_wrong_checksum(error: Exception) -> bool:
    return getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_DATA
