"""The only writer. It turns whatever is in its mailbox into one synced transaction."""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, Protocol, TypeVar

import trio
from attrs import frozen

from ...storage.database import News
from ...storage.errors import MootError, StatementRefused, StorageError
from ...storage.store import Store
from ..base.config import Settings
from ..kernel.actor import Actor, logger
from ..kernel.clock import Clock
from ..kernel.mailbox import Ask, Mailbox, Reply
from ..kernel.registry import internal_error
from .idempotency import naming_the_key
from .tenure import Tenure

T = TypeVar("T")
InAThread = Callable[[Callable[[], Any]], Awaitable[Any]]

_QUIET_TICKS = 3
_FULL_GROUP = 512
_LONGEST_GATHERING_SECONDS = 0.01
_QUICK_COMMIT_SECONDS = 0.005
_LOCK_POLL_SECONDS = 0.02
_DOUBT_SECONDS = 1


@frozen
class Job(Ask[Any]):
    """Neighbours with the same `perform` are performed together, which makes batches cheap."""

    perform: Callable[[Store, list[Any]], Sequence[object]]
    item: object


def each_alone(store: Store, steps: Sequence[Callable[[Store], T]]) -> list[T | MootError]:
    """Performs each step whole or not at all. One that fails does not fail its neighbours."""
    outcomes: list[T | MootError] = []
    for step in steps:
        try:
            with store.atomically():
                outcomes.append(step(store))
        except StorageError:
            raise
        except MootError as refusal:
            outcomes.append(refusal)
        except Exception as error:
            logger.exception("A write crashed")
            outcomes.append(internal_error(error))
    return outcomes


class Audience(Protocol):
    """Whoever has to act on what becomes of the transactions."""

    def committed(self, news: News) -> None: ...

    def may_have_committed(self, revoked: Iterable[str] = ()) -> None:
        """A commit failed in a way that may yet have stored it, so anything may be news.

        Those whose tokens it would have `revoked` have to show them again.
        """

    def lost_the_database(self, error: MootError) -> None: ...


class StorageActor(Actor):
    """SQLite's statements run on the loop, where they do not fight it for the GIL, and only the
    sync on a thread. A transaction on a remote database runs on a thread as a whole.
    """

    retires_after = math.inf

    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        store: Store,
        settings: Settings,
        clock: Clock,
        audience: Audience,
        in_a_thread: InAThread,
        tenure: Tenure | None,
    ) -> None:
        super().__init__(key, mailbox)
        self._tenure = tenure
        self._store = store
        self._settings = settings
        self._clock = clock
        self._audience = audience
        self._in_a_thread = in_a_thread
        self._revoked_in_doubt: set[str] = set()
        self._under_load = False
        self._disk_is_quick = False
        self._stored_drift: float | None = None
        self._is_in_doubt = False

    async def gather(self) -> None:
        """Under load, waits for the writes that are on their way, so that one sync serves all."""
        quiet = 0 if self._under_load or len(self.mailbox) > 1 else _QUIET_TICKS
        deadline = trio.current_time() + _LONGEST_GATHERING_SECONDS
        while (
            quiet < _QUIET_TICKS
            and len(self.mailbox) < _FULL_GROUP
            and trio.current_time() < deadline
        ):
            before = len(self.mailbox)
            await trio.lowlevel.checkpoint()
            quiet = quiet + 1 if len(self.mailbox) == before else 0

    async def act(self) -> None:
        letters = self.mailbox.waiting(Job)
        if letters:
            self._under_load = len(letters) > 1
            await self._write(letters)
        elif self._is_in_doubt:
            await self._write([])
        if self._is_in_doubt:
            self.act_again_in(_DOUBT_SECONDS)

    async def _write(self, letters: list[tuple[Job, Reply[Any]]]) -> None:
        store, jobs = self._store, [job for job, _ in letters]
        try:
            outcomes = await (self._remotely if store.is_remote else self._locally)(jobs)
            self._audience.committed(store.news)
            if self._is_in_doubt:
                self._is_in_doubt = False
                self._audience.may_have_committed(self._revoked_in_doubt)
                self._revoked_in_doubt.clear()
        except StorageError as error:
            self._stored_drift = None
            if isinstance(error, StatementRefused) and len(letters) > 1:
                for letter in letters:
                    await self._write([letter])
                return
            self._report(error)
            outcomes = [naming_the_key(job.item, error) for job in jobs]
        except Exception:  # it may have come between the commit and its news
            self._audience.may_have_committed()
            raise
        for (_, reply), outcome in zip(letters, outcomes, strict=True):
            self.mailbox.answer(reply, outcome)
        if store.news.shrunk:
            await self._in_a_thread(store.checkpoint)

    async def _remotely(self, jobs: list[Job]) -> list[Any]:
        store, now, drift = self._store, self._clock.now(), self._clock.drift

        def transact() -> list[Any]:
            try:
                store.begin(now, drift)
                outcomes = self._perform(jobs, drift)
                store.commit()
                return outcomes
            except StorageError:
                self._stored_drift = None
                raise
            finally:
                store.roll_back()

        assert self._tenure
        outcomes = await self._tenure.riding_out_a_takeover(lambda: self._in_a_thread(transact))
        # A leader that was paused since this commit must start no run on the strength of it.
        with suppress(StorageError):
            await self._tenure.vouch()
        return outcomes

    async def _locally(self, jobs: list[Job]) -> list[Any]:
        try:
            await self._begin()
            outcomes = self._perform(jobs, self._clock.drift)
            await self._commit()
            return outcomes
        finally:
            self._store.roll_back()

    def _perform(self, jobs: list[Job], drift: float) -> list[Any]:
        if self._stored_drift != drift:
            self._stored_drift = drift
            self._store.store_drift()
        outcomes: list[Any] = []
        for perform, neighbours in groupby(jobs, lambda job: job.perform):
            outcomes += perform(self._store, [job.item for job in neighbours])
        return outcomes

    async def _begin(self) -> None:
        self._store.check_files("home-gone")
        deadline = trio.current_time() + self._settings.current.messages.busy_seconds
        while True:
            try:
                return self._store.begin(self._clock.now(), self._clock.drift)
            except StorageError as error:
                if error.code != "storage-busy" or trio.current_time() >= deadline:
                    raise
            # SQLite tells nobody when another program lets go of its lock.
            await trio.sleep_until(min(deadline, trio.current_time() + _LOCK_POLL_SECONDS))

    async def _commit(self) -> None:
        started = trio.current_time()
        # For a lone write on a quick disk, the trip to a thread costs more than the sync.
        if self._disk_is_quick and not self._under_load:
            self._store.commit()
        else:
            await self._in_a_thread(self._store.commit)
        self._disk_is_quick = trio.current_time() - started < _QUICK_COMMIT_SECONDS
        self._store.check_files("outcome-unknown")

    def _report(self, error: StorageError) -> None:
        logger.error("%s", error)
        if error.code == "outcome-unknown":
            # A server may still be at that commit. It is over once another has gone through.
            self._is_in_doubt = self._store.is_remote
            if self._is_in_doubt:
                self._revoked_in_doubt |= self._store.news.revoked
            self._audience.may_have_committed(self._store.news.revoked)
        elif error.code == "home-gone":
            self._audience.lost_the_database(error)
