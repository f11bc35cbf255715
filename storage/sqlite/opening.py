"""Opens a database file, checks that it is moot's, whole and of a known format, and migrates it."""

import os
from collections.abc import Generator
from contextlib import closing, contextmanager
from typing import Literal

import apsw

from ..errors import StorageError
from ..schema import APPLICATION_ID, MIGRATIONS
from .checksums import has_room_for_checksums, reserve_room_for_checksums
from .database import SqliteDatabase, connect
from .errors import WRONG_CHECKSUM, damaged, explain
from .wal import check_log, compare_with_the_spare, drop_the_spare, keep_a_spare, size_or_zero

# Start-up must not grow with history, so a larger file is checked only as it is read.
_CHECKED_WHOLE_BYTES = 16 << 20
_PAGE_BYTES = 4096


def open_writer(path: str, vfs: str | None) -> SqliteDatabase:
    """Create the file if need be, and migrate it to the newest format."""
    compare_with_the_spare(path)
    drop_the_spare(path)
    database = connect(path, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE, vfs)
    try:
        version = check_database(database)
        [(_, frames, _)] = database.rows("PRAGMA wal_checkpoint(NOOP)")
        check_log(path, recovered=max(0, frames))
        if not version:  # only an empty file can take these up without being rewritten
            reserve_room_for_checksums(database.connection)
            database.rows("PRAGMA auto_vacuum = INCREMENTAL")
        database.rows("PRAGMA journal_mode = WAL")
        database.rows("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        # A checkpoint costs two more syncs, so the log may fill most of its 16 MiB first.
        database.rows("PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 3500")
        database.rows("SELECT count(*) FROM sqlite_schema")  # a checkpoint needs the log open
        _sync_what_was_recovered(database, frames)
        _migrate(database, version)
        # Not before the migration: an older moot would write on, and update neither.
        keep_a_spare(path)
        _add_checksums(database)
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
    compare_with_the_spare(path)
    return connect(path, apsw.SQLITE_OPEN_READONLY, None)


def is_of_an_older_format(path: str) -> bool:
    with closing(open_reader(path)) as database:
        return database.value("PRAGMA user_version") < len(MIGRATIONS)


def is_missing_or_blank(path: str) -> bool:
    size = size_or_zero(path)
    if size <= 1:  # SQLite takes a file of one byte for empty too, and would delete its log
        return True
    if size > _PAGE_BYTES:
        return False
    with closing(open_reader(path)) as database:  # its tables may all be in the log
        return not check_database(database)


@contextmanager
def reading_in_current_format(path: str) -> Generator[SqliteDatabase]:
    """Open the file for a tool that reads it without a daemon.

    A file of an older format is left as it is, and the tool gets a migrated copy.
    """
    source = open_reader(path)
    with closing(source.connection):
        version = check_database(source)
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


def check_database(database: SqliteDatabase) -> int:
    """Refuse a file that is foreign, newer or damaged. Return its format, which is 0 if empty."""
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
        check_pages(database, "quick_check")
    return version


def check_pages(
    database: SqliteDatabase, pragma: Literal["quick_check", "integrity_check"]
) -> None:
    """Read every page that is in use, which also verifies its checksum."""
    finding: str = database.value(f"PRAGMA {pragma}(1)")
    if f"error code={apsw.SQLITE_IOERR_DATA}" in finding or "failed to get page" in finding:
        raise damaged(database.path, WRONG_CHECKSUM)
    if finding != "ok":
        raise damaged(database.path, finding.splitlines()[-1])


def _sync_what_was_recovered(database: SqliteDatabase, frames: int) -> None:
    """Sync the log with a checkpoint, since a crash may have left an unsynced commit.

    A log with no commit is emptied. SQLite would keep its salt, so that after the next crash its
    old frames could pass for commits behind a damaged one.
    """
    with _ignoring("storage-full"):  # a full disk can still be read
        database.rows(f"PRAGMA wal_checkpoint({'PASSIVE' if frames > 0 else 'TRUNCATE'})")


def _add_checksums(database: SqliteDatabase) -> None:
    """Rewrite a file that has no checksums, or cannot shrink, as in older formats.

    If the disk has no room or another program has the file open, leave that to the next start.
    """
    if database.has_checksums() and database.value("PRAGMA auto_vacuum"):
        return
    # Another connection would not learn of the checksums, and could hold the checkpoint back.
    database.rows("PRAGMA locking_mode = EXCLUSIVE")
    is_rewritten = has_room_for_checksums(database.connection)  # by a start that was cut short
    with _ignoring("storage-full", "storage-busy"):
        database.rows("BEGIN IMMEDIATE; COMMIT")
        check_pages(database, "quick_check")  # or new checksums would vouch for old damage
        reserve_room_for_checksums(database.connection)
        database.rows("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        is_rewritten = True
    database.checkpoint()  # which also gives back the space that a failed rewrite took
    database.rows("PRAGMA locking_mode = NORMAL; SELECT count(*) FROM sqlite_schema")
    # Checksums begin once the new header is in the file. No other page may get there before it.
    if is_rewritten and not database.has_checksums():
        raise StorageError(
            "storage-failed",
            f"Could not finish rewriting {database.path}. Nothing is lost. Check the disk and its "
            "free space, close other programs that use the file, and start again.",
        )


@contextmanager
def _ignoring(*codes: str) -> Generator[None]:
    """Abandon the block at one of these errors, which must not keep moot from starting."""
    try:
        yield
    except StorageError as error:
        if error.code not in codes:
            raise


def _migrate(database: SqliteDatabase, version: int) -> None:
    for number, migration in enumerate(MIGRATIONS[version:], start=version + 1):
        with database.erasing():  # what a migration drops may be secret
            mark = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
            database.rows(f"BEGIN IMMEDIATE; {migration};{mark}; COMMIT")
