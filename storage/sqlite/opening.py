"""Opens a database file, after making sure that it is ours, whole and not from the future."""

import os
from collections.abc import Generator
from contextlib import closing, contextmanager

import apsw

from ..errors import StorageError
from ..schema import APPLICATION_ID, MIGRATIONS
from .database import SqliteDatabase, connect, damaged, explain

# Start-up must not grow with history, so a larger file is checked only as it is read.
_CHECKED_WHOLE_BYTES = 16 << 20


def open_writer(path: str, vfs: str | None) -> SqliteDatabase:
    """Creates the file if need be, and migrates it to the newest format."""
    database = connect(path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE, vfs)
    try:
        version = vet(database)
        if not version:  # only an empty file can take this up without being rewritten
            database.rows("PRAGMA auto_vacuum = INCREMENTAL")
        database.rows("PRAGMA journal_mode = WAL")
        database.rows("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        # A checkpoint costs two more syncs, so the log may fill most of its 16 MiB first.
        database.rows("PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 3500")
        database.rows("SELECT count(*) FROM sqlite_schema")  # a checkpoint needs the log open
        _sync_what_was_recovered(database)
        _migrate(database, version)
        _make_shrinkable(database)
        database.rows("PRAGMA temp_store = MEMORY")
    except BaseException:
        # Closing would otherwise fold the log into a file that we promise to leave as it is.
        database.connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        database.connection.close(True)
        raise
    database.connection.set_busy_timeout(0)  # from here on, the caller does the waiting
    database.note_files()
    return database


def open_reader(path: str) -> SqliteDatabase:
    return connect(path, apsw.SQLITE_OPEN_READONLY, None)


@contextmanager
def reading_in_current_format(path: str) -> Generator[SqliteDatabase]:
    """For tools that read the file without a daemon. One of an older format is left as it is,
    and they get a migrated copy.
    """
    source = open_reader(path)
    with closing(source.connection):
        version = vet(source)
        if version == len(MIGRATIONS):
            yield source
            return
        with closing(apsw.Connection("")) as scratch:
            try:
                with scratch.backup("main", source.connection, "main") as backup:
                    backup.step()
            except apsw.Error as error:
                raise explain(error, path) from None
            _migrate(copy := SqliteDatabase(scratch), version)
            yield copy


def vet(database: SqliteDatabase) -> int:
    """Refuses a file that is foreign, newer or damaged. Returns its format, which is 0 if empty."""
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


def _sync_what_was_recovered(database: SqliteDatabase) -> None:
    """A crash may have left a commit that was never synced. A checkpoint syncs the log first."""
    with _unless_the_disk_is_full():
        database.rows("PRAGMA wal_checkpoint")


def _make_shrinkable(database: SqliteDatabase) -> None:
    """Rewrites a file of the first format once, so that it can give back what is pruned."""
    if not database.value("PRAGMA auto_vacuum"):
        with _unless_the_disk_is_full():
            database.rows("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            database.rows("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def _unless_the_disk_is_full() -> Generator[None]:
    """A full disk can still be read, so it must not keep moot from starting."""
    try:
        yield
    except StorageError as error:
        if error.code != "storage-full":
            raise


def _migrate(database: SqliteDatabase, version: int) -> None:
    for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
        database.rows(
            f"BEGIN IMMEDIATE; {migration};"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
        )
