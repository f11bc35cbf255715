"""Transactions on PostgreSQL, in few round trips, over a connection that is renewed when lost."""

import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count
from threading import Lock
from typing import Any, Protocol

from psycopg.pq.abc import PGresult

from ..database import MAX_RESULT_CHARACTERS, Bindings, Database, Row, first_serial_at
from ..errors import StorageError, outcome_unknown
from . import errors
from .connection import Address, Connection, Statement, statement
from .search_index import WordLists

TIMEOUT_SECONDS = 20

_ROWS_PER_FETCH = 100
_ROWS_PER_INSERT = 8
_MOST_UNSENT = 4096
_PLAIN_INSERT = re.compile(r"(INSERT .* VALUES )(\([?, ]+\))", re.DOTALL)

_BEGIN = [
    statement("BEGIN ISOLATION LEVEL READ COMMITTED"),
    statement("SELECT name, value FROM counters FOR UPDATE"),  # this is the write lock
]
_BEGIN_READING = [statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")]
_COMMIT = statement("COMMIT")


class Guard(Protocol):
    """A check of whether a connection may write, which refuses by raising `StorageError`.

    It is called on the writer's thread, in the middle of whatever call needs the connection.
    """

    def connected(self, database: Database) -> None:
        """Check a new connection, before any transaction. A refusal closes the connection."""

    def began(self, counters: Mapping[str, int]) -> None:
        """Check a transaction before it can commit. The counters stay locked until it ends."""


class PostgresDatabase(Database):
    """A PostgreSQL connection that defers each statement whose answer is not needed.

    A deferred statement is sent with the next one. `configure` prepares each new connection, or
    refuses it.
    """

    is_remote = True

    def __init__(
        self,
        address: Address,
        configure: Callable[[Connection, str], None],
        guard: Guard | None = None,
        *,
        writer: "PostgresDatabase | None" = None,
        timeout: float | None = TIMEOUT_SECONDS,
    ) -> None:
        super().__init__()
        self.address = address
        self.words = WordLists(self)
        self.committing = Lock()
        self.unconfirmed_commits = 0
        self._configure = configure
        self._guard = guard
        self._writer = writer
        self._timeout = timeout
        self._connection: Connection | None = None
        self._writers_connection: Connection | None = None
        self._is_aborted = False
        self._cursors = count()
        # The rest is about the current transaction.
        self._is_in_transaction = False
        self._opening: list[Statement] = []  # until the server has answered it
        self._unsent: list[Statement] = []
        self._failure: StorageError | None = None
        self._stored_serial = self._taken_serial = 0

    def rows(self, sql: str, bindings: Bindings = ()) -> list[Row]:
        result = self._send(statement(sql, bindings))
        assert self._connection
        return self._connection.rows_of(result)

    def change(self, sql: str, bindings: Bindings = ()) -> int:
        return self._send(statement(sql, bindings)).command_tuples or 0

    def run(self, sql: str, bindings: Bindings = ()) -> None:
        self._unsent.append(statement(sql, bindings))
        if len(self._unsent) >= _MOST_UNSENT or not self._is_in_transaction:
            self._send()

    def change_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Run a statement for each row. Plain inserts are combined, which is far faster."""
        sent = 0
        if len(rows) >= _ROWS_PER_INSERT and (insert := _PLAIN_INSERT.fullmatch(sql)):
            several = insert[1] + ", ".join([insert[2]] * _ROWS_PER_INSERT)
            sent = len(rows) - len(rows) % _ROWS_PER_INSERT
            for start in range(0, sent, _ROWS_PER_INSERT):
                self.run(several, list(chain(*rows[start : start + _ROWS_PER_INSERT])))
        for row in rows[sent:]:
            self.run(sql, row)

    def scan(self, sql: str, bindings: Bindings = ()) -> Generator[Row]:
        cursor = f"scan_{next(self._cursors)}"
        self.run(f"DECLARE {cursor} NO SCROLL CURSOR FOR {sql}", bindings)
        while True:
            yield from (rows := self.rows(f"FETCH {_ROWS_PER_FETCH} FROM {cursor}"))
            if len(rows) < _ROWS_PER_FETCH:
                return

    def scan_page(self, sql: str, bindings: Bindings, limit: int, text: str) -> Generator[Row]:
        # The size of a text is known without reading it, and a character has at most four bytes.
        page = f"""SELECT * FROM (
                SELECT *, sum(octet_length({text})) OVER (
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS bytes_before
                FROM (SELECT * FROM ({sql}) AS every LIMIT {limit + 1}) AS enough) AS sized
            WHERE coalesce(bytes_before, 0) <= {4 * MAX_RESULT_CHARACTERS}"""
        return (row[:-1] for row in self.rows(page, bindings))

    def take_serials(self, count: int) -> int:
        if self._opening:
            self._send()
        first = max(self._stored_serial, self._taken_serial, first_serial_at(self.now)) + 1
        self._taken_serial = first + count - 1
        return first

    def counter(self, name: str) -> int:
        return (name == "serial" and self._taken_serial) or super().counter(name)

    def begin(self) -> None:
        self._begin(_BEGIN)

    def begin_reading(self) -> None:
        # A writer that has reconnected may have found another server. Readers must follow it there.
        if self._writer and self._writers_connection is not self._writer._connection:
            self._writers_connection = self._writer._connection
            self.close()
        self._begin(_BEGIN_READING)

    def commit(self) -> None:
        if self._opening or self._failure:  # the guard must check the transaction first
            self._send()
        if taken_serial := self._taken_serial:  # only now, since each update leaves a dead row
            self.set_counter("serial", taken_serial)
            self._taken_serial = 0
        with self.committing:
            try:
                self._send(_COMMIT)
            except StorageError as error:
                if error.code != "storage-unreachable":
                    raise
                self.unconfirmed_commits += 1
                raise outcome_unknown(error) from None
        self._is_in_transaction = False

    def roll_back(self) -> None:
        has_begun = self._is_in_transaction and (self._failure or not self._opening)
        if has_begun and self._connection and not self._connection.is_closed:
            self._connection.roll_back()
        self._is_in_transaction, self._opening, self._unsent, self._failure = False, [], [], None
        self._taken_serial = 0

    @contextmanager
    def atomically(self) -> Generator[None]:
        taken_serial = self._taken_serial
        self.run("SAVEPOINT step")
        try:
            yield
        except StorageError:
            raise
        except Exception:
            self._taken_serial = taken_serial
            self.run("ROLLBACK TO step")
            self.run("RELEASE step")
            raise
        self.run("RELEASE step")

    def open_reader(self) -> Database:
        return PostgresDatabase(self.address, self._configure, writer=self)

    def close(self) -> None:
        """Close the connection. The next statement opens a new one."""
        if self._connection:
            self._connection.close()

    def abort_calls(self) -> None:
        self._is_aborted = True
        if self._connection:
            self._connection.abort_calls()

    def size(self) -> int:
        sql = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relnamespace = to_regnamespace('moot') AND relkind = 'r'"""
        return self.value(sql)

    def connect(self) -> Connection:
        """Return the connection, after opening a new one if the last was lost."""
        if self._connection and not self._connection.is_closed:
            return self._connection
        if self._is_aborted:
            raise errors.lost(self.address.name, "moot is stopping")
        connection = self._connection = Connection(self.address, self._timeout)
        transaction = self._is_in_transaction, self._opening
        self._is_in_transaction, self._opening = False, []
        try:
            if self._is_aborted:  # while it was connecting
                connection.abort_calls()
            self._configure(connection, self.address.name)
            if self._guard:
                self._guard.connected(self)
        except BaseException:
            connection.close()
            raise
        finally:
            self._is_in_transaction, self._opening = transaction
        return connection

    def _begin(self, opening: list[Statement]) -> None:
        self._is_in_transaction, self._opening, self._cursors = True, opening, count()

    def _send(self, *last: Statement) -> PGresult:
        """Send the deferred statements and `last`. A failure is final for the transaction."""
        statements, self._unsent = [*self._unsent, *last], []
        if self._failure:
            raise self._failure
        if not self._is_in_transaction:
            return self.connect().exchange(statements)[-1]
        try:
            if self._opening:
                return self._open_with(statements)
            assert self._connection
            return self._connection.exchange(statements)[-1]
        except StorageError as error:
            self._failure = error
            raise

    def _open_with(self, statements: list[Statement]) -> PGresult:
        """Send the transaction's opening together with its first statements."""
        old_connection = self._connection
        connection = self.connect()
        try:
            connection.limit_prepared_statements()
            results = connection.exchange(self._opening + statements)
        except errors.ConnectionLost:
            if connection is not old_connection:
                raise
            return self._open_with(statements)  # it died while idle, so nothing has happened
        opening, self._opening = self._opening, []
        if opening is _BEGIN:
            counters: dict[str, int] = dict(connection.rows_of(results[1]))
            self._stored_serial = counters["serial"]
            if self._guard:
                self._guard.began(counters)
        return results[-1]
