"""Retention in the background, and the pacing of every long removal."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import trio
from attrs import define, field, frozen

from ...storage.retention import Limits
from ...storage.store import Store
from ..base.home import Home
from ..base.session_logs import trim_logs
from ..config.settings import Settings, seconds
from ..kernel.actor import Actor
from ..kernel.clock import Clock
from ..kernel.mailbox import Ask
from .storage_actor import RunInThread
from .store_access import Storage

T = TypeVar("T")
Item = TypeVar("Item")

_SECONDS_BETWEEN_PASSES = 60
_SECONDS_BETWEEN_LOG_CHECKS = 600  # each check lists every session's folder
_PAUSE_SECONDS = 0.001  # between steps, so that calls go first
_PAUSE_FOR_WRITERS_SECONDS = 0.006  # so that most of their commits include no pruning
_STEP = 25  # about as much work as one more commit, since other writes wait behind it
_PAGES_PER_STEP = 128
_MERGED_PAGES_PER_STEP = 8  # after much pruning, a merge reads far more pages than it writes
_FREE_PAGES_KEPT = 256  # new writes will use these soon enough


@frozen
class Prune(Ask[None]):
    """A request for a whole pass now, which is answered when the pass is done."""


@define(eq=False, slots=False)
class Pruner(Actor):
    """An actor that removes old messages, keys and logs, and shrinks the database.

    It makes a pass once something has been written or has expired, at most once a minute.
    """

    retires_after = math.inf  # a new actor would postpone the check of the logs again

    _storage: Storage
    _settings: Settings
    _clock: Clock
    _home: Home
    _in_thread: RunInThread
    _next_expiry: float = 0
    _logs_due: float = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._logs_due = self._clock.now() + _SECONDS_BETWEEN_LOG_CHECKS

    async def act(self) -> None:
        asks = self.mailbox.waiting(Prune)
        if not (asks or self.mailbox.was_notified or self._clock.now() >= self._next_expiry):
            self.act_again_in(self._clock.seconds_to_sleep(self._next_expiry))
            return
        self._next_expiry = 0  # should the pass fail, the next turn makes it again
        expiry = min(
            await self._prune_streams(), await self._prune_jail(), await self._expire_keys()
        )
        if await self._storage.read(lambda store: store.retention.free_pages()) > _FREE_PAGES_KEPT:
            await shrink_database(self._storage)
        if asks or self._clock.now() >= self._logs_due:
            await self._trim_logs()
        self._next_expiry = expiry
        for _, reply in asks:
            self.mailbox.answer(reply, None)
        self.pause_for(_SECONDS_BETWEEN_PASSES)

    @property
    def _limits(self) -> Limits:
        """The current limits. Each step reads them, so that a reload can stop a pass."""
        settings = self._settings.current.messages
        return Limits(seconds(settings.max_age), settings.max_per_stream)

    async def _prune_streams(self) -> float:
        """Prune every stream, and return when the next message will expire."""
        after, next_expiry = 0, math.inf
        while any(self._limits):
            found = await self._storage.read(
                lambda s, after=after: s.retention.find_due_streams(after, _STEP, self._limits)
            )
            for stream_id in found.stream_ids:
                await _repeat(self._storage, partial(self._prune_stream, stream_id))
            after, next_expiry = found.cursor, min(next_expiry, found.next_expiry)
            if not after:
                break
            await trio.lowlevel.checkpoint()
        return next_expiry

    def _prune_stream(self, stream_id: int, store: Store) -> bool:
        return store.retention.prune(stream_id, _STEP, self._limits)

    async def _prune_jail(self) -> float:
        """Remove old jailed notices, and return when the oldest one found was or is due."""
        if not (max_age := self._limits.max_age):
            return math.inf
        oldest = await self._storage.read(lambda store: store.retention.oldest_jailed())
        if oldest + max_age < self._clock.now():
            await _repeat(self._storage, lambda store: store.retention.prune_jail(_STEP, max_age))
        return oldest + max_age

    async def _expire_keys(self) -> float:
        """Forget old idempotency keys, and return when the oldest one found was or is due."""
        next_expiry = await self._storage.read(lambda store: store.keys.next_expiry())
        if next_expiry <= self._clock.now():
            await _repeat(self._storage, lambda store: store.keys.expire(_STEP))
        return next_expiry

    async def _trim_logs(self) -> None:
        """Delete the output in the oldest session logs, until all logs fit in `max_logs_mib`."""
        self._logs_due = self._clock.now() + _SECONDS_BETWEEN_LOG_CHECKS
        if most_bytes := self._settings.current.sessions.max_logs_mib << 20:
            runs = await self._storage.read(lambda store: store.runs.all())
            running = [run.session_id for run in runs]
            await self._in_thread(partial(trim_logs, self._home, most_bytes, running))


async def shrink_database(storage: Storage) -> None:
    """Drop pruned entries from the search index, and shrink the database's file."""
    await _repeat(storage, lambda store: store.search.merge_some(_MERGED_PAGES_PER_STEP))
    await _repeat(storage, lambda store: store.retention.shrink(_PAGES_PER_STEP))


async def write_and_pause(storage: Storage, step: Callable[[Store], T]) -> T:
    """Commit one step of a long removal, and then pause so that other writes go first."""
    result = await storage.write(step)
    await trio.sleep(_PAUSE_FOR_WRITERS_SECONDS)
    return result


def in_batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


async def write_in_batches(
    storage: Storage, step: Callable[[Sequence[Item], Store], T], items: Sequence[Item], size: int
) -> list[T]:
    """Commit `step` for each `size` items in turn, and return its results."""
    batches = in_batches(items, size)
    return [await write_and_pause(storage, partial(step, batch)) for batch in batches]


async def _repeat(storage: Storage, step: Callable[[Store], bool]) -> None:
    """Commit `step` until it returns False, pausing longer while others are writing."""
    newest = 0
    while await storage.write(step):
        before, newest = newest, await storage.read(Store.last_serial)
        await trio.sleep(_PAUSE_SECONDS if newest == before else _PAUSE_FOR_WRITERS_SECONDS)
