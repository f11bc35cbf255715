"""The leader lock, the epoch and heartbeats in PostgreSQL. `../leadership.py` explains them."""

import socket
import time
from collections.abc import Mapping
from contextlib import suppress

from ..database import Database, Row
from ..errors import StorageError
from ..leadership import LEASE_SECONDS, SILENCE_SECONDS, Leader, LeaderStatus
from ..secrets import OF_TOKENS, Credentials, KeySource
from ..store import Store
from . import errors
from .connection import Address
from .opening import connection_to, prepare_for_writing

LOCK = int.from_bytes(b"moot")

_CHECK_TIMEOUT_SECONDS = 2

_LOCKS = """pg_locks WHERE granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_IS_THE_LOCK = f"locktype = 'advisory' AND classid = 0 AND objid = {LOCK} AND objsubid = 1"
_STATE = f"""SELECT NOT EXISTS (SELECT FROM {_LOCKS} AND {_IS_THE_LOCK}),
    to_regclass('leader') IS NOT NULL"""
_AWAITING_A_REPLICA = f"""SELECT pid FROM pg_stat_activity WHERE datname = current_database()
    AND wait_event = 'SyncRep' AND state_change < now() - interval '{LEASE_SECONDS}s'"""
_AGE = "CAST(abs(extract(epoch FROM clock_timestamp() - beat_at)) AS REAL)"
# Only a connection that waits for its daemon is ended. To end one that waits for a replica would
# let readers see its commit.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE wait_event_type = 'Client' AND usename = session_user
      AND state_change NOT BETWEEN now() - interval '{SILENCE_SECONDS}s' AND clock_timestamp()
      AND pid IN (SELECT pid FROM {_LOCKS} AND ({_IS_THE_LOCK}
          OR relation = to_regclass('counters') AND mode != 'AccessShareLock'))"""


def check_epoch(own: int, stored: int) -> None:
    """Raise if another leader has begun. Each transaction and heartbeat must pass this."""
    if stored != own:
        raise StorageError(
            "storage-deposed", "Another moot has taken the database over, and leads in its place."
        )


class _LockTaken(StorageError):
    """Another connection holds the lock."""


class PostgresLeaderLock:
    """The leader lock, as an advisory lock in PostgreSQL."""

    def __init__(self, url: str, key: KeySource, machine: str) -> None:
        self._key = key
        self._machine = machine
        self._address = Address(url)
        self.name = self._address.name
        self._observer = connection_to(self._address, timeout=_CHECK_TIMEOUT_SECONDS)
        self._store = Store(self._observer)
        self._term: PostgresTerm | None = None

    def credentials(self) -> Credentials:
        return self._address.credentials

    def check(self) -> LeaderStatus:
        [(is_vacant, has_tables)] = self._observer.rows(_STATE)
        sql = f"SELECT epoch, url, hostname, address, {_AGE} FROM leader"
        rows = self._observer.rows(sql) if has_tables else []
        leader = Leader(*rows[0]) if rows else None
        # A daemon without the key fails here, before it can disturb the leader.
        secrets = self._read_token_secrets() if leader else {}
        error = None
        if leader and leader.age > SILENCE_SECONDS:
            may_evict = self._rows_if_allowed(_EVICT) is not None
            if not (may_evict or is_vacant):
                error = errors.cannot_evict(self.name, leader.hostname)
        if self._rows_if_allowed(_AWAITING_A_REPLICA):
            error = errors.unconfirmed(self.name)
        return LeaderStatus(is_vacant, leader, secrets, error, has_tables)

    def claim(self) -> "PostgresTerm | None":
        self._term = term = PostgresTerm(self._address, self._key)
        with suppress(_LockTaken):
            term.begin(self._machine)
            return term

    def abort_calls(self) -> None:
        self._observer.abort_calls()
        if self._term:
            self._term.abort_calls()

    def close(self) -> None:
        self._observer.close()
        if self._term:
            self._term.close()

    def _read_token_secrets(self) -> dict[str, str]:
        if (plain := self._store.upgrade.plain_secrets()) is None:
            return self._store.secrets.read(self._key, OF_TOKENS)
        return {name: plain[name] for name in OF_TOKENS if name in plain}

    def _rows_if_allowed(self, sql: str) -> list[Row] | None:
        """Run a statement that needs a right which some servers withhold, or return None."""
        try:
            return self._observer.rows(sql)
        except StorageError as error:
            if error.code != "storage-denied":
                raise
            return None


class PostgresTerm:
    """A term, which is also the `Guard` of its writer's connection.

    Heartbeats have a connection of their own, so that a long transaction does not look like
    silence.
    """

    def __init__(self, address: Address, key: KeySource) -> None:
        self._key = key
        self._database = connection_to(address, self)
        self._heartbeats = connection_to(address, timeout=SILENCE_SECONDS)
        self._epoch = 0
        self.writer = Store(self._database)
        self.secrets: Mapping[str, str] = {}
        self.last_times = (0.0, 0.0)

    def begin(self, machine: str) -> None:
        """Take the lock, migrate, and raise the epoch.

        Once that commit is confirmed, so is everything that earlier leaders left in the log.
        """
        try:
            prepare_for_writing(self._database)
            self._wait_out_old_lease()
            with self._database.connect().using_timeout(SILENCE_SECONDS):
                self._epoch = self._raise_the_epoch(machine)
            self.secrets = self.writer.secrets.all()
            self.last_times = self.writer.last_times()
        except BaseException:
            self.close()
            raise

    def connected(self, database: Database) -> None:
        # After a lost connection it may be our own last one that still holds the lock.
        if not database.value(f"SELECT pg_try_advisory_lock({LOCK})") and not self._epoch:
            raise _LockTaken("home-in-use", "Another moot leads.")

    def began(self, counters: Mapping[str, int]) -> None:
        if self._epoch:
            check_epoch(self._epoch, counters.get("epoch", 0))

    def send_heartbeat(self, url: str) -> None:
        sql = """WITH beat AS (UPDATE leader SET url = ?, beat_at = clock_timestamp(),
                server_started = pg_postmaster_start_time() WHERE epoch = ?)
            SELECT value FROM counters WHERE name = 'epoch'"""
        stored = self._heartbeats.value(sql, (url, self._epoch))
        check_epoch(self._epoch, stored)

    def wait_for_pending_commit(self) -> None:
        with self._database.committing:
            pass

    @property
    def unconfirmed_commits(self) -> int:
        return self._database.unconfirmed_commits

    def abort_calls(self) -> None:
        self._heartbeats.abort_calls()
        self._database.abort_calls()

    def close(self) -> None:
        self._heartbeats.close()
        self._database.close()

    def _wait_out_old_lease(self) -> None:
        """After a promotion, wait out the last leader's lease on the old primary."""
        sql = f"SELECT {_AGE} FROM leader WHERE server_started != pg_postmaster_start_time()"
        time.sleep(max(0, LEASE_SECONDS - self._database.value(sql, default=LEASE_SECONDS)))

    def _raise_the_epoch(self, machine: str) -> int:
        """Commit a higher epoch with this daemon as leader, and return the epoch.

        Epochs follow the clock, so that a database restored to an earlier state repeats none.
        """
        database = self._database
        database.begin()
        sql = """INSERT INTO counters VALUES ('epoch', ?) ON CONFLICT (name)
            DO UPDATE SET value = max(counters.value + 1, excluded.value) RETURNING value"""
        epoch: int = database.value(sql, (time.time_ns() // 1_000_000,))
        database.run("DELETE FROM leader")
        sql = """INSERT INTO leader VALUES (?, '', ?, coalesce(host(inet_client_addr()), ''),
            clock_timestamp(), pg_postmaster_start_time())"""
        database.run(sql, (epoch, socket.gethostname()))
        self.writer.secrets.unlock(self._key)
        self.writer.upgrade.finish_on_postgres(machine)
        try:
            database.commit()
        except StorageError as error:
            if error.code != "outcome-unknown":
                raise
            raise errors.unconfirmed(database.address.name) from None  # no caller has a write in it
        return epoch
