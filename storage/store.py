"""The store: every table's operations over one connection, and the transactions around them."""

from collections.abc import Generator
from contextlib import contextmanager, suppress

from .database import Database, News
from .errors import StorageError
from .jail import Jail
from .keys import Keys
from .messages import Messages
from .opening import open_reader, open_writer
from .positions import Positions
from .requests import Requests
from .retention import Retention
from .rooms import Rooms
from .search import Search
from .sessions import Runs, Sessions
from .streams import Streams


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.streams = Streams(database)
        self.positions = Positions(database, self.streams)
        self.messages = Messages(database, self.streams, self.positions)
        self.retention = Retention(database)
        self.search = Search(database)
        self.keys = Keys(database)
        self.sessions = Sessions(database)
        self.runs = Runs(database)
        self.requests = Requests(database)
        self.rooms = Rooms(database)
        self.jail = Jail(database)

    @classmethod
    def for_writing(cls, path: str, vfs: str | None = None) -> "Store":
        return cls(open_writer(path, vfs))

    @classmethod
    def for_reading(cls, path: str, vfs: str | None = None) -> "Store":
        return cls(open_reader(path, vfs))

    def close(self) -> None:
        self._database.connection.close(True)

    @property
    def now(self) -> float:
        """The time of the current transaction."""
        return self._database.now

    @property
    def stamp(self) -> str:
        return self._database.stamp

    @property
    def news(self) -> News:
        return self._database.news

    def last_serial(self) -> int:
        """The place of the newest write. Everything written later has a higher serial."""
        return self._database.value("SELECT value FROM counters WHERE name = 'serial'")

    def begin(self, now: float) -> None:
        """Takes the write lock, or fails at once with `storage-busy`."""
        self._database.rows("BEGIN IMMEDIATE")
        self._database.now = now
        self._database.news = News()

    def commit(self) -> None:
        """Returns once the transaction is synced. It may be called from another thread."""
        try:
            self._database.rows("COMMIT")
        except StorageError as error:
            # A full disk stops the log short of its commit record. Other errors may come after it.
            if error.code == "storage-full":
                raise
            raise StorageError(
                "outcome-unknown", f"The write may or may not have been stored. {error}"
            ) from None

    def roll_back(self) -> None:
        if self._database.connection.in_transaction:
            with suppress(StorageError):  # the failure that led here is the one to report
                self._database.rows("ROLLBACK")

    @contextmanager
    def atomically(self) -> Generator[None]:
        """Undoes the block if it raises, and keeps the rest of the transaction."""
        self._database.rows("SAVEPOINT step")
        try:
            yield
        except StorageError:
            raise
        except Exception:
            self._database.rows("ROLLBACK TO step; RELEASE step")
            raise
        self._database.rows("RELEASE step")

    @contextmanager
    def snapshot(self, now: float) -> Generator["Store"]:
        """Lets several reads see the same commit. Snapshots nest."""
        if self._database.connection.in_transaction:
            yield self
            return
        self._database.now = now
        self._database.rows("BEGIN")
        try:
            yield self
        finally:
            self.roll_back()
