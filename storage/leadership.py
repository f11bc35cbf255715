"""Leadership: how daemons that share a PostgreSQL database make sure that only one writes.

With one leader, the single writer and all that it keeps in memory work as they do on SQLite. moot
has no consensus of its own, and relies on the database for each of these parts:

- Election. The leader holds an advisory lock on its writing connection, and commits a heartbeat
  each second on another. A standby checks twice a second, and claims the lock if it is free. It
  ends the connections of a leader that has been silent for `SILENCE_SECONDS`.
- Fencing. The lock goes with its connection, so it cannot say who may commit. A new leader first
  raises the *epoch*, a counter that every transaction and heartbeat checks. A deposed leader fails
  that check. One that has only lost its connection reconnects and goes on.
- Confirmed reads. Reads do not check the epoch. Instead, a result is held back unless a heartbeat
  has been confirmed that began within `LEASE_SECONDS`, and after any commit whose outcome is
  unknown. After a replica is promoted, a new leader first waits for that lease to run out. So
  nobody sees stale data from an old primary, or a commit that no replica has.
- Stepping down. A leader that is deposed, or gets no heartbeat confirmed for `SILENCE_SECONDS`,
  closes its connections and its runtime, and keeps its listeners. Each *term* as leader begins like
  a start after a crash.

This module has the interfaces, and `postgres/leadership.py` the SQL. The standby's loop is in
`actors/runtime/election.py`, and the lease in `actors/writer/leader_lease.py`.
"""

from collections.abc import Mapping
from typing import Protocol

from attrs import field, frozen

from .errors import StorageError
from .secrets import Credentials
from .store import Store

# A leader shows what it reads for this long after it began its latest confirmed heartbeat.
LEASE_SECONDS = 3
# Without a heartbeat for this long, a leader steps down, and a standby ends its connections.
SILENCE_SECONDS = 5


@frozen
class Leader:
    """The stored record of the leading daemon.

    `url` is where it says that it listens, `address` is where the database sees it, and `age` is
    the seconds since its latest heartbeat.
    """

    epoch: int
    url: str
    hostname: str
    address: str
    age: float


@frozen
class LeaderStatus:
    """The state of the leadership at one moment.

    `secrets` are those that the fleet's tokens come from. `error` is why nobody can lead for now.
    """

    is_vacant: bool
    leader: Leader | None = None
    secrets: Mapping[str, str] = field(factory=dict[str, str], repr=False)
    error: StorageError | None = None
    has_tables: bool = True


class Term(Protocol):
    """One daemon's time as the leader. Its `writer` can commit nothing once the term has ended."""

    writer: Store
    secrets: Mapping[str, str]  # as they were when the term began
    last_times: tuple[float, float]  # what `Store.last_times` returned then

    @property
    def unconfirmed_commits(self) -> int:
        """The number of this term's commits that ended without a confirmation."""
        ...

    def wait_for_pending_commit(self) -> None:
        """Wait until any commit that is under way is confirmed, or counted as unconfirmed."""

    def send_heartbeat(self, url: str) -> None:
        """Commit a heartbeat. Raise `storage-deposed` once another daemon has taken over."""

    def abort_calls(self) -> None:
        """Fail every present and later call that waits. Any thread may call this."""

    def close(self) -> None: ...


class LeaderLock(Protocol):
    """The leader lock of one database. Its calls wait for the network."""

    name: str  # the database's name for messages, without its password

    def credentials(self) -> Credentials:
        """Return the credentials that connections have used so far. This does not wait."""
        ...

    def check(self) -> LeaderStatus:
        """Return the current state, and end the connections of a leader silent for too long."""
        ...

    def claim(self) -> Term | None:
        """Take the lock and begin a term, or return None if another daemon has the lock."""

    def abort_calls(self) -> None:
        """Fail every present and later call that waits. Any thread may call this."""

    def close(self) -> None: ...
