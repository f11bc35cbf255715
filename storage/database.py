"""What the store needs of a connection to either engine, and the pieces of SQL that all share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, ClassVar, Protocol, TypeVar

import orjson
from attrs import Factory, define

T = TypeVar("T")
Row = tuple[Any, ...]
Bindings = Sequence[Any] | Mapping[str, Any]

PAGE_CHARACTERS = 1 << 20
NO_LIMIT = 1 << 62


@define
class News:
    """What a transaction touched, for the actors that have to look again."""

    streams: set[str] = Factory(set[str])
    sessions: set[str] = Factory(set[str])
    mailed: set[str] = Factory(set[str])  # sessions that got inert mail
    rooms: set[str] = Factory(set[str])
    recounted: set[str] = Factory(set[str])  # streams that were acked or pruned
    senders: set[str] = Factory(set[str])  # of direct messages
    contexts: set[str] = Factory(set[str])  # rooms whose context was revised
    deleted: set[str] = Factory(set[str])  # sessions, and the streams of rooms
    queues: set[str] = Factory(set[str])
    revoked: set[str] = Factory(set[str])  # the digests of named tokens, and sessions' ids
    deeds: list[str] = Factory(list[str])  # who did what, for the log
    failed_wakes: list[str] = Factory(list[str])  # the kind of each
    commit_seconds: float = 0
    machines: set[str] = Factory(set[str])  # whose runs, jobs or processes changed
    jobs: bool = False
    timers: bool = False
    shrunk: bool = False  # the file has pages to give back, which takes a checkpoint

    @property
    def concerned(self) -> set[str]:
        """The sessions that have any news."""
        return self.sessions | self.mailed

    @property
    def is_visible(self) -> bool:
        """Whether a view of the fleet may have to be drawn again."""
        return bool(self.streams or self.sessions or self.rooms or self.recounted or self.queues)


@lru_cache(maxsize=1)  # a transaction asks for its own again and again
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def first_serial_at(seconds: float) -> int:
    """The lowest serial that a write at this time can have. Its upper bits are the milliseconds."""
    return int(seconds * 1000) << 20


def time_of(serial: int) -> float:
    """When a write was made, on the steady clock."""
    return (serial >> 20) / 1000


def as_json(values: object) -> str:
    """Packs a list for `json_each`, so that one cached statement serves any length."""
    return orjson.dumps(values).decode()


def each_of(parameter: str) -> str:
    """The SQL for the texts in a list that `as_json` packed, to follow an IN."""
    return f"(SELECT value FROM json_each({parameter}))"


def each_number_of(parameter: str) -> str:
    """Like `each_of`, for whole numbers."""
    return f"(SELECT CAST(value AS INTEGER) FROM json_each({parameter}))"


def number_at(array: str, index: int) -> str:
    """The SQL for a whole number in a JSON array."""
    return f"CAST({array} ->> {index} AS INTEGER)"


def by_engine(*, sqlite: str, postgres: str) -> str:
    """A piece of SQL that each engine needs in a form of its own. Neither may hold another."""
    return f"/*sqlite*/{sqlite}/*postgres {postgres}*/"


def walk(table: str, on: str, order: str, index: str = "", *, or_none: bool = False) -> str:
    """The SQL that joins, to each row so far, a table's rows in the order of an index.

    So the result has an order without being sorted, and a LIMIT stops the work early. With
    `or_none` it is a LEFT JOIN.
    """
    join = "LEFT JOIN" if or_none else "CROSS JOIN"
    rows = f"(SELECT * FROM {table} WHERE {on} ORDER BY {order}) AS {table}"
    return by_engine(
        sqlite=f"{join} {table}{index and f' INDEXED BY {index}'} ON {on}",
        postgres=f"{join} LATERAL {rows} ON true",
    )


def is_url(place: str) -> bool:
    """Whether a store's place is a PostgreSQL database. Anything else is an SQLite file."""
    return place.startswith(("postgresql://", "postgres://"))


class Words(Protocol):
    """The full-text index. An entry is a message's serial, or the negative of a piece's id."""

    def add(self, entry: int, text: str) -> None: ...

    def add_messages(self, source: str, bindings: Bindings) -> None:
        """Adds the rows of `messages` that a FROM clause gives."""

    def remove(self, entries: str, bindings: Bindings) -> None:
        """Removes the entries that a SELECT gives."""

    def merge_some(self, pages: int) -> bool:
        """Tidies the index, which also drops what was pruned. Says whether it found work."""
        ...

    def newest(self, phrases: Sequence[str], since: int, before: int, limit: int) -> list[int]:
        """The serials of the short messages that have every phrase."""
        ...

    def in_pieces(self, phrases: Sequence[str]) -> list[int]:
        """The serials of the long messages that have every phrase, each in any of their pieces."""
        ...

    def excerpt(self, serial: int, start: int, size: int) -> str:
        """Some bytes of a body, without any character that they cut in two."""
        ...


class Database(ABC):
    """`now` is on the steady clock, which is `drift` seconds ahead of the wall clock.

    If it `is_remote`, any call may wait for a network, and so belongs on a thread.
    """

    is_remote: ClassVar[bool]
    words: Words

    def __init__(self) -> None:
        self.now = 0.0
        self.drift = 0.0
        self.news = News()

    @property
    def stamp(self) -> str:
        return timestamp(self.now - self.drift)

    @abstractmethod
    def rows(self, sql: str, bindings: Bindings = ()) -> list[Row]: ...

    @abstractmethod
    def change(self, sql: str, bindings: Bindings = ()) -> int:
        """Runs a statement and returns how many rows it changed."""

    @abstractmethod
    def run(self, sql: str, bindings: Bindings = ()) -> None:
        """Like `change`, but with no answer to wait for, so it may travel with what follows."""

    @abstractmethod
    def change_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Like `run`, for each row."""

    @abstractmethod
    def scan(self, sql: str, bindings: Bindings = ()) -> Generator[Row]:
        """Yields rows one at a time, for results that may not fit in memory together."""

    @abstractmethod
    def scan_page(self, sql: str, bindings: Bindings, limit: int, text: str) -> Generator[Row]:
        """Like `scan`. It may end after the first row that does not fit on the `page`."""

    @abstractmethod
    def take_serials(self, count: int) -> int:
        """Reserves `count` places in the order of all writes, and returns the first.

        Serials follow the steady clock. So they tell a write's age, and ids stay unique even
        after an older backup is restored.
        """

    @abstractmethod
    def begin(self) -> None:
        """Begins the one transaction that may write. It or a statement may be `storage-busy`."""

    @abstractmethod
    def begin_reading(self) -> None:
        """Lets the reads until `roll_back` see the same commit."""

    @abstractmethod
    def commit(self) -> None:
        """Returns once the transaction is synced, or fails, perhaps with `outcome-unknown`."""

    @abstractmethod
    def roll_back(self) -> None:
        """Ends the transaction, if there is one. It never fails."""

    @abstractmethod
    def atomically(self) -> AbstractContextManager[None]:
        """Undoes the block if it raises, and keeps the rest of the transaction."""

    @abstractmethod
    def open_reader(self) -> "Database":
        """Another connection to the same database. Opening it waits for no network."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def size(self) -> int:
        """The bytes that it takes on its disk."""

    # The rest is for an engine that leaves its upkeep to moot.

    def free_pages(self) -> int:
        """How many pages it could give back to the file system."""
        return 0

    def shrink(self, pages: int) -> bool:
        """Gives some free pages back, and says whether more are left."""
        return False

    def checkpoint(self) -> None:  # noqa: B027
        """Folds the log into the file, and lets both shrink."""

    def erasing(self) -> AbstractContextManager[None]:
        """Overwrites what the block replaces, which would otherwise stay in free space."""
        return nullcontext()

    def check_files(self, code: str) -> None:  # noqa: B027
        """Fails with this code if its files are no longer the ones that were opened."""

    def hang_up(self) -> None:  # noqa: B027
        """Fails any call that waits for a network, now or later. Any thread may call it."""

    def value(self, sql: str, bindings: Bindings = (), default: Any = None) -> Any:
        rows = self.rows(sql, bindings)
        return rows[0][0] if rows else default

    def values(self, sql: str, bindings: Bindings = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, bindings)]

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
        """Up to `limit` rows, and whether more follow.

        The last column, which is named `text`, bounds the page too. The first row is taken at any
        size.
        """
        items: list[T] = []
        size = 0
        rows = self.scan_page(sql, bindings, limit, text)
        for row in rows:
            size += len(row[-1])
            if len(items) == limit or (items and size > PAGE_CHARACTERS):
                rows.close()
                return items, True
            items.append(build(row))
        return items, False
