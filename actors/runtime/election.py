"""Leader election: a standby watches the leader of a shared database, and takes over from it."""

from collections.abc import Generator
from contextlib import closing, contextmanager

import trio

from ...storage.errors import MootError
from ...storage.leadership import (
    LEASE_SECONDS,
    SILENCE_SECONDS,
    Leader,
    LeaderLock,
    LeaderStatus,
    Term,
)
from ...storage.opening import require_postgres_extra
from ...storage.secrets import OPERATOR_TOKEN, KeySource
from ..api.secrets import write_operator_token
from ..base.home import Home, writing_to
from ..config.credentials import withholding
from ..kernel.actor import logger
from ..writer.key_file import KeyFile
from ..writer.leader_lease import run_abortable
from ..writer.lost_database import check_never_used, record_use

_POLL_SECONDS = 0.5


def leader_lock_at(url: str, key: KeySource, machine: str) -> LeaderLock:
    """Return the leader lock of the database at `url`, for the daemon on `machine`."""
    require_postgres_extra()
    from ...storage.postgres.leadership import PostgresLeaderLock  # it needs the extra

    return PostgresLeaderLock(url, key, machine)


@contextmanager
def open_leader_lock(home: Home, url: str) -> Generator[LeaderLock]:
    """Open the leader lock with the home's key, and keep the database's credentials from runs."""
    with writing_to(home):
        lock = leader_lock_at(url, KeyFile(home), home.machine_id())
    with closing(lock), withholding(lock.credentials):
        yield lock


class Candidate:
    """A daemon that may become the leader. Each poll, and a win, sets and replaces `changed`."""

    def __init__(self, lock: LeaderLock, home: Home) -> None:
        self.status = LeaderStatus(is_vacant=True)
        self.seen_at = 0.0
        self.error: MootError | None = None
        self.is_leading = False
        self.changed = trio.Event()
        self._lock = lock
        self._home = home
        self._logged: set[str] = set()

    @property
    def leader(self) -> Leader | None:
        """The daemon that led at the last poll, unless it had gone or fallen silent."""
        leader = None if self.status.is_vacant else self.status.leader
        return leader if leader and leader.age < LEASE_SECONDS else None

    async def _try_to_win(self) -> Term | None:
        """Poll the lock once, claim it if vacant, and copy the operator's token to the home."""
        began, lock, term = trio.current_time(), self._lock, None
        self.status, self.seen_at = await run_abortable(lock.check, lock.abort_calls), began
        if not self.status.has_tables:
            check_never_used(self._home, lock.name)
        if self.status.is_vacant:
            term = await run_abortable(lock.claim, lock.abort_calls)
        problem: MootError | None = self.status.error
        if token := (term or self.status).secrets.get(OPERATOR_TOKEN):
            try:
                write_operator_token(self._home, token)
                record_use(self._home, lock.name)
            except MootError as error:
                problem = error
        self.record_error(problem)
        return term

    async def win(self) -> Term:
        """Poll until this daemon leads, whatever errors the database gives meanwhile."""
        while True:
            try:
                if term := await self._try_to_win():
                    return term
            except MootError as error:
                self.record_error(error)
            await trio.sleep(_POLL_SECONDS)

    async def win_soon(self) -> Term:
        """Win, or raise after the time that a dead leader takes to go. For an embedded runtime."""
        term = await self.win_or_follow(may_follow=False)
        assert term
        return term

    async def win_or_follow(self, *, may_follow: bool = True) -> Term | None:
        """Win, or return None once a leader has been seen, and with it the fleet's secrets."""
        deadline = trio.current_time() + SILENCE_SECONDS + 4 * _POLL_SECONDS
        while not (term := await self._try_to_win()) and not (may_follow and self.status.leader):
            if trio.current_time() > deadline:
                where = f" on {leader.hostname}" if (leader := self.status.leader) else ""
                raise self.error or MootError(
                    "home-in-use",
                    f"Another moot{where} is using this database. Connect to it, or stop it.",
                )
            await trio.sleep(_POLL_SECONDS)
        return term

    def lead(self) -> None:
        self.is_leading = True
        self.status = LeaderStatus(is_vacant=True)
        self.record_error(None)

    def step_down(self, why: MootError | None) -> None:
        self.is_leading = False
        self.error = why if why and why.code != "storage-deposed" else None

    def record_error(self, error: MootError | None) -> None:
        """Record a poll's error or None, and log each kind of error once until somebody leads."""
        if error and error.code not in self._logged:
            logger.error("%s", error)
            self._logged.add(error.code)
        elif not error and (self.is_leading or self.leader):
            self._logged.clear()  # not sooner, as one good poll does not mean that all is mended
        self.error = error
        self.changed.set()
        self.changed = trio.Event()
