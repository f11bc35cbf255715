"""The interface of a connection to either engine, and the pieces of SQL that all tables share."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, ClassVar, Protocol, TypeVar

import orjson
from attrs import Factory, define

T = TypeVar("T")
Row = tuple[Any, ...]
Bindings = Sequence[Any] | Mapping[str, Any]

MAX_RESULT_CHARACTERS = 1 << 20
NO_LIMIT = 1 << 62
# The characters of Chinese, Japanese and Korean, whose words are not separated by spaces.
UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"


@define
class ChangeSet:
    """The change set of a transaction: what it touched, so that the right actors are notified."""

    streams: set[str] = Factory(set[str])
    sessions: set[str] = Factory(set[str])
    mailed: set[str] = Factory(set[str])  # sessions that got mail which needs no action from moot
    rooms: set[str] = Factory(set[str])
    recounted: set[str] = Factory(set[str])  # streams that were acked or pruned
    senders: set[str] = Factory(set[str])  # of direct messages
    contexts: set[str] = Factory(set[str])  # rooms whose context was revised
    deleted: set[str] = Factory(set[str])  # sessions, and the streams of rooms
    queues: set[str] = Factory(set[str])
    revoked: set[str] = Factory(set[str])  # the digests of named tokens, and sessions' ids
    audit_entries: list[str] = Factory(list[str])  # who did what
    failed_wakes: list[str] = Factory(list[str])  # the kind of each
    commit_seconds: float = 0
    machines: set[str] = Factory(set[str])  # whose runs, jobs or processes changed
    jobs: bool = False
    timers: bool = False
    shrunk: bool = False  # the file has pages to give back, which takes a checkpoint

    @property
    def affected_sessions(self) -> set[str]:
        """The sessions that changed or got mail."""
        return self.sessions | self.mailed

    @property
    def is_visible(self) -> bool:
        """Whether a view of the fleet may have to be drawn again."""
        return bool(self.streams or self.sessions or self.rooms or self.recounted or self.queues)


@lru_cache(maxsize=1)  # a transaction formats its own time again and again
def timestamp(seconds: float) -> str:
    """Format a time in ISO 8601, in UTC and with milliseconds."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def first_serial_at(seconds: float) -> int:
    """Return the lowest serial of a write at this time. The upper bits are milliseconds."""
    return int(seconds * 1000) << 20


def time_of(serial: int) -> float:
    """Return when the write with this serial was made, on the steady clock."""
    return (serial >> 20) / 1000


def as_json(values: object) -> str:
    return orjson.dumps(values).decode()


def as_list(values: Iterable[object]) -> str:
    """Pack values for `json_each`, so that one cached statement serves any number of them."""
    return as_json(list(values))


def each_of(parameter: str) -> str:
    """Return the SQL, to follow an IN, for the texts in a list that `as_list` packed."""
    return f"(SELECT value FROM json_each({parameter}))"


def each_number_of(parameter: str) -> str:
    """Like `each_of`, for whole numbers."""
    return f"(SELECT CAST(value AS INTEGER) FROM json_each({parameter}))"


def number_at(array: str, index: int) -> str:
    """Return the SQL for a whole number in a JSON array."""
    return f"CAST({array} ->> {index} AS INTEGER)"


def by_engine(*, sqlite: str, postgres: str) -> str:
    """Return SQL that has a form for each engine. These cannot be nested."""
    return f"/*sqlite*/{sqlite}/*postgres {postgres}*/"


def join_in_index_order(
    table: str, on: str, order: str, index: str = "", *, or_none: bool = False
) -> str:
    """Return the SQL that joins, to each row so far, a table's rows in the order of an index.

    The result then has an order without being sorted, and a LIMIT stops the work early. With
    `or_none` it is a LEFT JOIN.
    """
    join = "LEFT JOIN" if or_none else "CROSS JOIN"
    rows = f"(SELECT * FROM {table} WHERE {on} ORDER BY {order}) AS {table}"
    return by_engine(
        sqlite=f"{join} {table}{index and f' INDEXED BY {index}'} ON {on}",
        postgres=f"{join} LATERAL {rows} ON true",
    )


def is_url(location: str) -> bool:
    """Return whether a location is a PostgreSQL database. Anything else is an SQLite file."""
    return location.startswith(("postgresql://", "postgres://"))


class SearchIndex(Protocol):
    """The full-text index. An entry is a message's serial, or the negative of a piece's id."""

    def add(self, entry: int, text: str) -> None: ...

    def add_messages(self, source: str, bindings: Bindings) -> None:
        """Add the rows of `messages` that a FROM clause gives."""

    def merge_some(self, pages: int) -> bool:
        """Compact part of the index, dropping removed entries. Return whether there was work."""
        ...

    def newest(self, phrases: Sequence[str], since: int, before: int, limit: int) -> list[int]:
        """Return the serials of the short messages that have every phrase, newest first."""
        ...

    def in_pieces(self, phrases: Sequence[str]) -> list[int]:
        """Return the serials of the long messages that have every phrase, each in any piece."""
        ...


class Database(ABC):
    """One connection, with the time and the change set of its current transaction.

    `now` is on the steady clock, which is `drift` seconds ahead of the wall clock. If the database
    `is_remote`, any call may wait for the network, and so belongs on a thread.
    """

    is_remote: ClassVar[bool]
    words: SearchIndex

    def __init__(self) -> None:
        self.now = 0.0
        self.drift = 0.0
        self.changes = ChangeSet()

    @property
    def wall_time(self) -> float:
        return self.now - self.drift

    @property
    def stamp(self) -> str:
        """The transaction's wall time, in ISO 8601."""
        return timestamp(self.now - self.drift)

    @abstractmethod
    def rows(self, sql: str, bindings: Bindings = ()) -> list[Row]: ...

    @abstractmethod
    def change(self, sql: str, bindings: Bindings = ()) -> int:
        """Run a statement, and return how many rows it changed."""

    def run(self, sql: str, bindings: Bindings = ()) -> None:
        """Run a statement whose result is not needed. An engine may defer it until the next one."""
        self.rows(sql, bindings)

    @abstractmethod
    def change_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Like `run`, for each row."""

    @abstractmethod
    def scan(self, sql: str, bindings: Bindings = ()) -> Generator[Row]:
        """Yield rows one at a time, for results that may not fit in memory together."""

    def scan_page(self, sql: str, bindings: Bindings, limit: int, text: str) -> Generator[Row]:
        """Like `scan`, but an engine may stop once the column `text` has filled one result."""
        return self.scan(sql, bindings)

    @abstractmethod
    def take_serials(self, count: int) -> int:
        """Reserve `count` serials, which order all writes, and return the first.

        Serials follow the steady clock. So they tell a write's age, and ids stay unique even after
        an older backup is restored.
        """

    @abstractmethod
    def begin(self) -> None:
        """Begin a write transaction. This or a later statement may raise `storage-busy`."""

    @abstractmethod
    def begin_reading(self) -> None:
        """Make all reads until `roll_back` see the same commit."""

    @abstractmethod
    def commit(self) -> None:
        """Return once the transaction is synced. A failure may be `outcome-unknown`."""

    @abstractmethod
    def roll_back(self) -> None:
        """End the transaction, if there is one. This never fails."""

    @abstractmethod
    def atomically(self) -> AbstractContextManager[None]:
        """Undo the block if it raises, and keep the rest of the transaction."""

    @abstractmethod
    def open_reader(self) -> "Database":
        """Return another connection to the same database, without waiting for the network."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def size(self) -> int:
        """Return the database's size on disk, in bytes."""

    # Only one of the engines needs each of the next six methods.

    def free_pages(self) -> int:
        """Return how many pages could be given back to the file system."""
        return 0

    def shrink(self, pages: int) -> bool:
        """Give some free pages back, and return whether more are left."""
        return False

    def checkpoint(self) -> None:  # noqa: B027
        """Copy the write-ahead log into the file, and let both shrink. Any thread may call this."""

    def erasing(self) -> AbstractContextManager[None]:
        """Overwrite what the block deletes, which would otherwise stay in free space."""
        return nullcontext()

    def check_files(self, code: str) -> None:  # noqa: B027
        """Raise an error with this code if the files are no longer the ones that were opened."""

    def abort_calls(self) -> None:  # noqa: B027
        """Fail any call that waits for the network, now or later. Any thread may call this."""

    def value(self, sql: str, bindings: Bindings = (), default: Any = None) -> Any:
        """Return the first column of the first row, or `default` if there is no row."""
        rows = self.rows(sql, bindings)
        return rows[0][0] if rows else default

    def values(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, bindings)]

    def grouped(self, sql: str, bindings: Bindings) -> defaultdict[Any, list[Any]]:
        """Return the values of the second column, grouped by the first."""
        groups: defaultdict[Any, list[Any]] = defaultdict(list)
        for key, value in self.rows(sql, bindings):
            groups[key].append(value)
        return groups

    def counter(self, name: str) -> int:
        return self.value("SELECT value FROM counters WHERE name = ?", (name,))

    def set_counter(self, name: str, value: int) -> None:
        self.run("UPDATE counters SET value = ? WHERE name = ?", (value, name))

    def page(
        self,
        sql: str,
        bindings: Bindings,
        limit: int,
        build: Callable[[Row], T],
        text: str = "body",
    ) -> tuple[list[T], bool]:
        """Return up to `limit` built rows, and whether more follow.

        The total length of the last column, which is named `text`, limits the page too. The first
        row is taken at any size.
        """
        items: list[T] = []
        size = 0
        rows = self.scan_page(sql, bindings, limit, text)
        for row in rows:
            size += len(row[-1])
            if len(items) == limit or (items and size > MAX_RESULT_CHARACTERS):
                rows.close()
                return items, True
            items.append(build(row))
        return items, False


def spaced(text: str) -> str:
    """Put spaces around each `UNSPACED` character, so that any run of them is found as a phrase."""
    return re.sub(f"[{UNSPACED}]+", lambda run: f" {' '.join(run[0])} ", text)
