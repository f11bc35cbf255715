"""A daemon on a shared database while it does not lead: it watches the leader, and takes over."""

from collections.abc import Callable, Generator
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

_LOOK_SECONDS = 0.5


def leader_lock_at(url: str, key: KeySource, machine: str) -> LeaderLock:
    """Return the leader lock of the database at `url`, for the daemon on `machine`."""
    require_postgres_extra()
    from ...storage.postgres.leadership import PostgresLeaderLock  # it needs the extra

    return PostgresLeaderLock(url, key, machine)


@contextmanager
def open_leader_lock(home: Home, url: str) -> Generator[LeaderLock]:
    """Opens the seat with the home's key, and keeps the database's credentials from runs."""
    with writing_to(home):
        seat = leader_lock_at(url, KeyFile(home), home.machine_id())
    with closing(seat), withholding(seat.credentials):
        yield seat


class Candidate:
    """`changed` is set, and replaced, after each look and when the daemon begins to lead."""

    def __init__(self, seat: LeaderLock, home: Home) -> None:
        self.sighting = LeaderStatus(is_vacant=True)
        self.seen_at = 0.0
        self.trouble: MootError | None = None
        self.is_leading = False
        self.changed = trio.Event()
        self._seat = seat
        self._home = home
        self._logged: set[str] = set()

    @property
    def leader(self) -> Leader | None:
        """The daemon that led at the last look, unless it had gone or fallen silent."""
        leader = None if self.sighting.is_vacant else self.sighting.leader
        return leader if leader and leader.age < LEASE_SECONDS else None

    async def _try_to_win(self) -> Term | None:
        began, seat, term = trio.current_time(), self._seat, None
        self.sighting, self.seen_at = await run_abortable(seat.check, seat.abort_calls), began
        if not self.sighting.has_tables:
            check_never_used(self._home, seat.name)
        if self.sighting.is_vacant:
            term = await run_abortable(seat.claim, seat.abort_calls)
        trouble: MootError | None = self.sighting.error
        if token := (term or self.sighting).secrets.get(OPERATOR_TOKEN):
            try:
                write_operator_token(self._home, token)
                record_use(self._home, seat.name)
            except MootError as error:
                trouble = error
        self.note(trouble)
        return term

    async def win(self) -> Term:
        """Outlasts any trouble with the database."""
        while True:
            try:
                if term := await self._try_to_win():
                    return term
            except MootError as error:
                self.note(error)
            await trio.sleep(_LOOK_SECONDS)

    async def win_soon(self) -> Term:
        """For a program that embeds moot, and so cannot stand by. It outlasts a dead leader."""
        term = await self._win_unless(lambda: False)
        assert term
        return term

    async def win_or_follow(self) -> Term | None:
        """For a start. Without a term, it has seen a leader, and so has the fleet's secrets."""
        return await self._win_unless(lambda: bool(self.sighting.leader))

    def lead(self) -> None:
        self.is_leading = True
        self.sighting = LeaderStatus(is_vacant=True)
        self.note(None)

    def step_down(self, why: MootError | None) -> None:
        self.is_leading = False
        self.trouble = why if why and why.code != "storage-deposed" else None

    async def _win_unless(self, is_enough: Callable[[], bool]) -> Term | None:
        deadline = trio.current_time() + SILENCE_SECONDS + 4 * _LOOK_SECONDS
        while not (term := await self._try_to_win()) and not is_enough():
            if trio.current_time() > deadline:
                where = f" on {leader.hostname}" if (leader := self.sighting.leader) else ""
                raise self.trouble or MootError(
                    "home-in-use",
                    f"Another moot{where} is using this database. Connect to it, or stop it.",
                )
            await trio.sleep(_LOOK_SECONDS)
        return term

    def note(self, trouble: MootError | None) -> None:
        """Logs each kind of trouble once, until somebody leads again.

        A look between two failures may find nothing wrong, though nothing has been mended.
        """
        if trouble and trouble.code not in self._logged:
            logger.error("%s", trouble)
            self._logged.add(trouble.code)
        elif not trouble and (self.is_leading or self.leader):
            self._logged.clear()
        self.trouble = trouble
        self.changed.set()
        self.changed = trio.Event()
