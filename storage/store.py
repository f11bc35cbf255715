"""The store: every table's operations over one connection, and the transactions around them."""

import time
from collections.abc import Generator
from contextlib import contextmanager

from .approvals import Approvals
from .backlogs import Backlogs
from .copying import Tables
from .database import ChangeSet, Database, time_of
from .hosts import Hosts
from .idempotency_keys import Keys
from .jail import Jail
from .jobs import Jobs
from .messages import Messages
from .needs import Alerts, NeedQueries
from .open_work import OpenWork
from .opening import inspecting, open_writer
from .projects import Projects
from .prune_candidates import PruneCandidates
from .queue_results import QueueResults
from .queues import Queues
from .read_positions import Positions
from .reports import Activity, Gauges
from .requests import Requests
from .retention import Retention
from .rooms import Rooms
from .scheduled import Schedule
from .search import Search
from .secrets import StoredSecrets
from .sessions import Runs, Sessions, Watches
from .slots import Slots
from .streams import Streams
from .tasks import Tasks
from .timers import Timers
from .tokens import NamedTokens
from .upgrading import Upgrade
from .usage import Meters, UsageLog


class Store:
    """The tables, over one connection. Only one thread may use it at a time."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.streams = Streams(database)
        self.positions = Positions(database)
        self.messages = Messages(database, self.streams)
        self.backlogs = Backlogs(database)
        self.retention = Retention(database)
        self.prune_candidates = PruneCandidates(database)
        self.search = Search(database)
        self.keys = Keys(database)
        self.secrets = StoredSecrets(database)
        self.upgrade = Upgrade(database, self.secrets)
        self.tables = Tables(database)
        self.sessions = Sessions(database)
        self.runs = Runs(database)
        self.hosts = Hosts(database)
        self.requests = Requests(database)
        self.approvals = Approvals(database)
        self.rooms = Rooms(database)
        self.projects = Projects(database)
        self.tokens = NamedTokens(database)
        self.gauges = Gauges(database)
        self.needs = NeedQueries(database)
        self.activity = Activity(database)
        self.open_work = OpenWork(database)
        self.alerts = Alerts(database)
        self.watches = Watches(database)
        self.jail = Jail(database)
        self.queues = Queues(database)
        self.queue_results = QueueResults(database)
        self.tasks = Tasks(database)
        self.slots = Slots(database)
        self.jobs = Jobs(database)
        self.schedule = Schedule(database)
        self.timers = Timers(database)
        self.usage = UsageLog(database)
        self.meters = Meters(database)
        # `Database` documents these.
        self.is_remote = database.is_remote
        self.atomically = database.atomically
        self.roll_back = database.roll_back
        self.checkpoint = database.checkpoint
        self.check_files = database.check_files
        self.abort_calls = database.abort_calls
        self.close = database.close

    @classmethod
    def for_writing(cls, location: str, vfs: str | None = None) -> "Store":
        """Open and migrate an SQLite file or a PostgreSQL URL. `vfs` applies only to a file."""
        return cls(open_writer(location, vfs))

    @classmethod
    @contextmanager
    def for_inspecting(cls, location: str) -> Generator["Store"]:
        """Open a database for reading. A file of an older format is read from a migrated copy."""
        with inspecting(location) as database:
            yield cls(database)

    def open_reader(self) -> "Store":
        return Store(self._database.open_reader())

    @property
    def now(self) -> float:
        """The time of the current transaction, on the steady clock."""
        return self._database.now

    @property
    def wall_time(self) -> float:
        """The time of the current transaction, on the wall clock."""
        return self._database.wall_time

    @property
    def stamp(self) -> str:
        return self._database.stamp

    @property
    def changes(self) -> ChangeSet:
        return self._database.changes

    def last_serial(self) -> int:
        """Return the serial of the newest write. Everything written later has a higher one."""
        return self._database.counter("serial")

    def environments_in_use(self) -> set[str]:
        """Return the names of the sets of variables that any record refers to."""
        environments = self.sessions.environments() + self.queues.environments()
        environments += self.jobs.environments()
        return {name for environment in environments for name in environment.files}

    def last_times(self) -> tuple[float, float]:
        """Return the stored drift, and the time of the last write."""
        return self._database.counter("drift_ms") / 1000, time_of(self.last_serial())

    def store_drift(self) -> None:
        """Store how far the steady clock is ahead of the wall clock, if that has changed."""
        if (drift := round(self._database.drift * 1000)) != self._database.counter("drift_ms"):
            self._database.set_counter("drift_ms", drift)

    def begin(self, now: float, drift: float = 0) -> None:
        """Take the write lock. SQLite does not wait for it, but fails with `storage-busy`."""
        self._database.begin()
        self._database.now, self._database.drift = now, drift
        self._database.changes = ChangeSet()

    def commit(self) -> None:
        """Return once the transaction is synced. This may be called from another thread."""
        started = time.perf_counter()
        self._database.commit()
        self.changes.commit_seconds = time.perf_counter() - started

    @contextmanager
    def snapshot(self, now: float, drift: float = 0) -> Generator["Store"]:
        """Make all reads in the block see the same commit."""
        self._database.now, self._database.drift = now, drift
        self._database.begin_reading()
        try:
            yield self
        finally:
            self.roll_back()
