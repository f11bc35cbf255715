"""Opens a database file, after making sure that it is ours, whole and not from the future."""

import os

import apsw

from .database import Database, damaged, explain
from .errors import StorageError
from .schema import APPLICATION_ID, MIGRATIONS

# Start-up must not grow with history, so a larger file is checked only as it is read.
_CHECKED_WHOLE_BYTES = 16 << 20
_OPENING_PATIENCE_MS = 5000


def open_writer(path: str, vfs: str | None) -> Database:
    database = _connect(path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE, vfs)
    try:
        version = vet(database)
        database.rows("PRAGMA journal_mode = WAL")
        database.rows("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        # A checkpoint costs two more syncs, so the log may fill most of its 16 MiB first.
        database.rows("PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 3500")
        database.rows("PRAGMA temp_store = MEMORY")
        _sync_what_was_recovered(database)
        _migrate(database, version)
    except BaseException:
        # Closing would otherwise fold the log into a file that we promise to leave as it is.
        database.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        database.connection.close(True)
        raise
    database.connection.set_busy_timeout(0)  # from here on, the caller does the waiting
    return database


def open_reader(path: str, vfs: str | None) -> Database:
    return _connect(path, apsw.SQLITE_OPEN_READONLY, vfs)


def _connect(path: str, flags: int, vfs: str | None) -> Database:
    try:
        connection = apsw.Connection(path, flags=flags, vfs=vfs, statementcachesize=256)
    except apsw.Error as error:
        raise explain(error, path) from None
    connection.set_busy_timeout(_OPENING_PATIENCE_MS)
    return Database(connection)


def vet(database: Database) -> int:
    path = database.path
    version: int = database.value("PRAGMA user_version")
    owner: int = database.value("PRAGMA application_id")
    blank = not (version or owner or database.value("SELECT count(*) FROM sqlite_schema"))
    if owner != APPLICATION_ID and not blank:
        raise StorageError(
            "storage-foreign",
            f"{path} is not a moot database. "
            "Move it together with its -wal file, or use another MOOT_HOME.",
        )
    if version > len(MIGRATIONS):
        raise StorageError(
            "storage-newer",
            f"{path} has format {version}, and this moot reads up to {len(MIGRATIONS)}. "
            "Upgrade moot.",
        )
    if not blank and os.path.getsize(path) <= _CHECKED_WHOLE_BYTES:
        finding: str = database.value("PRAGMA quick_check(1)")
        if finding != "ok":
            raise damaged(path, finding.splitlines()[-1])
    return version


def _sync_what_was_recovered(database: Database) -> None:
    """A crash may have left a commit that was never synced. A checkpoint syncs the log first."""
    try:
        database.rows("PRAGMA wal_checkpoint")
    except StorageError as error:
        if error.code != "storage-full":  # a full disk can still be read
            raise


def _migrate(database: Database, version: int) -> None:
    for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
        database.rows(
            f"BEGIN IMMEDIATE; {migration};"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
        )
