"""One connection to an SQLite file."""

import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import apsw

from ..addresses import serial_of
from ..database import Bindings, Database, Row, first_serial_at, spaced
from ..errors import StorageError, outcome_unknown
from .checksums import checksum_vfs
from .errors import explain
from .search_index import FullTextTable
from .wal import LOG, drop_the_spare

_OPENING_TIMEOUT_MS = 5000


def connect(path: str, flags: int, vfs: str | None) -> "SqliteDatabase":
    """Open a connection. A test's `vfs` has to wrap the checksum VFS."""
    vfs = vfs or checksum_vfs()
    try:
        connection = apsw.Connection(path, flags=flags, vfs=vfs, statementcachesize=256)
    except apsw.Error as error:
        raise explain(error, path) from None
    connection.set_busy_timeout(_OPENING_TIMEOUT_MS)
    return SqliteDatabase(connection, vfs)


class SqliteDatabase(Database):
    """One connection to a SQLite database file."""

    is_remote = False

    def __init__(self, connection: apsw.Connection, vfs: str | None = None) -> None:
        super().__init__()
        self.connection = connection
        self.path = connection.filename
        self.words = FullTextTable(self, connection)
        self._sql: Any = connection  # apsw types each value as a union; the schema says which
        self._vfs = vfs
        self._changes_at_begin = 0
        self._files: list[int] = []
        for function in (serial_of, spaced):
            self._sql.create_scalar_function(function.__name__, function, 1)

    def rows(self, sql: str, bindings: Bindings = ()) -> list[Row]:
        try:
            return self._sql.execute(sql, bindings).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise explain(error, self.path) from None

    def change(self, sql: str, bindings: Bindings = ()) -> int:
        self.rows(sql, bindings)
        return self.connection.changes()

    def change_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if not rows:
            return
        try:
            self._sql.executemany(sql, rows)
        except apsw.Error as error:
            raise explain(error, self.path) from None

    def scan(self, sql: str, bindings: Bindings = ()) -> Generator[Row]:
        cursor = self._sql.cursor()
        try:
            yield from cursor.execute(sql, bindings)
        except (apsw.Error, UnicodeDecodeError) as error:
            raise explain(error, self.path) from None
        finally:
            cursor.close(True)

    def take_serials(self, count: int) -> int:
        sql = "UPDATE counters SET value = max(value, ?) + ? WHERE name = 'serial' RETURNING value"
        last = self.value(sql, (first_serial_at(self.now), count))
        return last - count + 1

    def begin(self) -> None:
        self.rows("BEGIN IMMEDIATE")
        self._changes_at_begin = self.connection.total_changes()

    def begin_reading(self) -> None:
        self.rows("BEGIN")

    def commit(self) -> None:
        try:
            self.rows("COMMIT")
        except StorageError as error:
            # A full disk stops the log short of its commit record. Other errors may come after it.
            if error.code == "storage-full":
                raise
            raise outcome_unknown(error) from None

    def roll_back(self) -> None:
        if self.connection.in_transaction:
            with suppress(StorageError):  # the failure that led here is the one to report
                self.rows("ROLLBACK")

    @contextmanager
    def atomically(self) -> Generator[None]:
        # The first step needs no savepoint, since to undo it is to begin again.
        is_first = not self._has_written()
        if not is_first:
            self.rows("SAVEPOINT step")
        try:
            yield
        except StorageError:
            raise
        except Exception:
            if not is_first:
                self.rows("ROLLBACK TO step; RELEASE step")
            elif self._has_written():
                self.rows("ROLLBACK; BEGIN IMMEDIATE")
            raise
        if not is_first:
            self.rows("RELEASE step")

    def open_reader(self) -> Database:
        return connect(self.path, apsw.SQLITE_OPEN_READONLY, self._vfs)

    def close(self) -> None:
        self.connection.close(True)
        if self._files:  # only the writer has recorded them
            with suppress(StorageError):  # the next start will remove the spare
                drop_the_spare(self.path)

    def has_checksums(self) -> bool:
        return self.value("PRAGMA checksum_verification") == "1"

    def size(self) -> int:
        """Return the file's size as it will be after a checkpoint."""
        return self.value("PRAGMA page_count") * self.value("PRAGMA page_size")

    def free_pages(self) -> int:
        can_shrink = self.value("PRAGMA auto_vacuum")
        return self.value("PRAGMA freelist_count") if can_shrink else 0

    def shrink(self, pages: int) -> bool:
        self.rows(f"PRAGMA incremental_vacuum({pages})")
        more = bool(self.free_pages())
        self.changes.shrunk = not more
        return more

    def checkpoint(self) -> None:
        with suppress(StorageError):  # everything is safe in the log, and a later one catches up
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def erasing(self) -> Generator[None]:
        before = self.value("PRAGMA secure_delete")
        self.rows("PRAGMA secure_delete = ON")
        try:
            yield
        finally:
            self.rows(f"PRAGMA secure_delete = {before}")

    def note_files(self) -> None:
        """Record the files' inodes for `check_files`. SQLite would write to deleted files."""
        self._files = self._identify_files()

    def check_files(self, code: str) -> None:
        if self._identify_files() != self._files:
            raise StorageError(
                code,
                f"{self.path} or its log was deleted, moved or replaced while moot ran, so it "
                "stores nothing more. Start it again.",
            )

    def _identify_files(self) -> list[int]:
        """Return the inodes of the database and its log, or [] if either is missing."""
        try:
            return [os.stat(self.path + suffix).st_ino for suffix in ("", LOG)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _has_written(self) -> bool:
        return self.connection.total_changes() != self._changes_at_begin
