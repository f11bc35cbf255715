"""The storage actor: the only writer, which commits many callers' writes with one sync.

A sync costs far more than a statement. So each turn takes every `WriteJob` in the mailbox and
performs them, in order, in one transaction. Jobs that arrive during the sync form the next group,
so groups grow with the load. A lone write is committed at once. Only under load does `gather` wait
briefly for more.

After the commit, the commit listener gets the change set, and then each caller gets its result. So
nobody learns of a write that a crash could still undo.

What happens to a failure depends on its kind:

- A refusal (`MootError`) or a bug in one step undoes only that step. The others are committed.
- If PostgreSQL rejects one statement's data (`StatementRefused`), the transaction is lost, and the
  jobs are repeated one by one. So a job's function may run twice.
- Any other `StorageError` fails the whole group.
- A commit that fails with `outcome-unknown` may have been stored, so the listener must assume that
  anything has changed. A server may even finish that commit later. The actor therefore commits
  until one succeeds, with empty transactions if need be, and then tells the listener again.

SQLite's statements run on the event loop, since a thread would compete with the loop for the GIL.
Only the sync goes to a thread. On PostgreSQL the whole transaction runs on a thread.
"""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, Protocol, TypeVar

import trio
from attrs import define, field, frozen

from ...storage.database import ChangeSet
from ...storage.errors import MootError, StatementRefused, StorageError
from ...storage.store import Store
from ..config.settings import Settings
from ..kernel.actor import Actor, logger
from ..kernel.clock import Clock
from ..kernel.mailbox import Ask, Reply
from ..kernel.registry import internal_error
from .idempotency import with_retry_advice
from .leader_lease import LeaderLease

T = TypeVar("T")
RunInThread = Callable[[Callable[[], Any]], Awaitable[Any]]

_QUIET_TICKS = 3
_FULL_GROUP = 512
_LONGEST_GATHERING_SECONDS = 0.01
_QUICK_COMMIT_SECONDS = 0.005
_LOCK_POLL_SECONDS = 0.02
_DOUBT_SECONDS = 1


@frozen
class WriteJob(Ask[Any]):
    """One write. Adjacent jobs with the same `perform` share one call, which gets their items.

    `perform` returns a result or a `MootError` for each item.
    """

    perform: Callable[[Store, list[Any]], Sequence[object]]
    item: object


def perform_separately(store: Store, steps: Sequence[Callable[[Store], T]]) -> list[T | MootError]:
    """Perform each step whole or not at all, and return its result or its error."""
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


class CommitListener(Protocol):
    """The receiver of each transaction's outcome."""

    def committed(self, changes: ChangeSet) -> None: ...

    def may_have_committed(self, revoked: Iterable[str] = ()) -> None:
        """Assume that anything has changed, since a failed commit may have been stored.

        The holders of the tokens that it would have `revoked` must authenticate again.
        """

    def lost_the_database(self, error: MootError) -> None: ...


@define(eq=False, slots=False)
class StorageActor(Actor):
    """The actor that turns the jobs in its mailbox into one synced transaction."""

    retires_after = math.inf

    _store: Store
    _settings: Settings
    _clock: Clock
    _listener: CommitListener
    _in_thread: RunInThread
    _lease: LeaderLease | None
    _revoked_in_doubt: set[str] = field(factory=set[str])
    _under_load: bool = False
    _disk_is_quick: bool = False
    _stored_drift: float | None = None
    _is_in_doubt: bool = False

    async def gather(self) -> None:
        """Under load, wait for the writes that are about to arrive, so that they share a sync."""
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
        group = self.mailbox.waiting(WriteJob)
        if group:
            self._under_load = len(group) > 1
            await self._write(group)
        elif self._is_in_doubt:
            await self._write([])
        if self._is_in_doubt:
            self.act_again_in(_DOUBT_SECONDS)

    async def _write(self, group: list[tuple[WriteJob, Reply[Any]]]) -> None:
        """Commit a group of jobs, and answer each."""
        store, jobs = self._store, [job for job, _ in group]
        transact = self._transact_remotely if store.is_remote else self._transact_locally
        try:
            outcomes = await transact(jobs)
            self._listener.committed(store.changes)
            if self._is_in_doubt:
                self._is_in_doubt = False
                self._listener.may_have_committed(self._revoked_in_doubt)
                self._revoked_in_doubt.clear()
        except StorageError as error:
            self._stored_drift = None
            if isinstance(error, StatementRefused) and len(group) > 1:
                for member in group:
                    await self._write([member])
                return
            self._report(error)
            outcomes = [with_retry_advice(job.item, error) for job in jobs]
        except Exception:  # it may have come after the commit, before the listener was told
            self._listener.may_have_committed()
            raise
        for (_, reply), outcome in zip(group, outcomes, strict=True):
            self.mailbox.answer(reply, outcome)
        if store.changes.shrunk:
            await self._in_thread(store.checkpoint)

    async def _transact_remotely(self, jobs: list[WriteJob]) -> list[Any]:
        """Commit the jobs on PostgreSQL from a thread, and return their outcomes."""
        store, now, drift = self._store, self._clock.now(), self._clock.drift
        asleep = self._clock.seconds_asleep

        def transact() -> list[Any]:
            try:
                store.begin(now, drift)
                outcomes = self._perform(jobs, drift, asleep)
                store.commit()
                self._clock.stored_seconds_asleep = asleep
                return outcomes
            except StorageError:
                self._stored_drift = None
                raise
            finally:
                store.roll_back()

        assert self._lease
        outcomes = await self._lease.retry_after_reconnect(lambda: self._in_thread(transact))
        # A leader that was paused after this commit may have been deposed, and must start no run.
        with suppress(StorageError):
            await self._lease.wait_until_confirmed()
        return outcomes

    async def _transact_locally(self, jobs: list[WriteJob]) -> list[Any]:
        try:
            await self._begin()
            asleep = self._clock.seconds_asleep
            outcomes = self._perform(jobs, self._clock.drift, asleep)
            await self._commit()
            self._clock.stored_seconds_asleep = asleep
            return outcomes
        finally:
            self._store.roll_back()

    def _perform(self, jobs: list[WriteJob], drift: float, asleep: float) -> list[Any]:
        """Perform the jobs in the open transaction, with neighbours of one kind as a batch."""
        if self._stored_drift != drift:
            self._stored_drift = drift
            self._store.store_drift()
        # This comes first, so that no job finds a timer due early, or has its new one postponed.
        if unstored := asleep - self._clock.stored_seconds_asleep:
            self._store.timers.postpone_run_time(unstored)
        outcomes: list[Any] = []
        for perform, neighbours in groupby(jobs, lambda job: job.perform):
            outcomes += perform(self._store, [job.item for job in neighbours])
        return outcomes

    async def _begin(self) -> None:
        """Begin a transaction, waiting up to the busy timeout for SQLite's write lock."""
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
        """Commit, on a thread unless that costs more, and check that the files are still there."""
        started = trio.current_time()
        # For a lone write on a quick disk, the trip to a thread costs more than the sync.
        if self._disk_is_quick and not self._under_load:
            self._store.commit()
        else:
            await self._in_thread(self._store.commit)
        self._disk_is_quick = trio.current_time() - started < _QUICK_COMMIT_SECONDS
        self._store.check_files("outcome-unknown")

    def _report(self, error: StorageError) -> None:
        """Log a storage error, and tell the listener of an unknown outcome or a lost database."""
        logger.error("%s", error)
        if error.code == "outcome-unknown":
            # A server may still be working on that commit, until a later one has succeeded.
            self._is_in_doubt = self._store.is_remote
            if self._is_in_doubt:
                self._revoked_in_doubt |= self._store.changes.revoked
            self._listener.may_have_committed(self._store.changes.revoked)
        elif error.code == "home-gone":
            self._listener.lost_the_database(error)
