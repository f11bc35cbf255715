"""Applies retention to messages and logs, forgets old keys, and gives the freed space back."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import trio
from attrs import frozen

from ...storage.retention import Limits
from ...storage.store import Store
from ..base.config import Settings, seconds
from ..base.home import Home
from ..base.logs import trim_logs
from ..kernel.actor import Actor
from ..kernel.clock import Clock
from ..kernel.mailbox import Ask, Mailbox
from .storage import Storage
from .storage_actor import InAThread

T = TypeVar("T")
Item = TypeVar("Item")

_SECONDS_BETWEEN_PASSES = 60
_SECONDS_BETWEEN_LOOKS_AT_LOGS = 600  # each look lists every session's folder
_PAUSE_SECONDS = 0.001  # between steps, so that calls go first
_PAUSE_FOR_WRITERS_SECONDS = 0.006  # leaves most of their commits free of pruning
_STEP = 25  # about as much work as one more commit, since other writes wait behind it
_PAGES_PER_STEP = 128
_MERGED_PAGES_PER_STEP = 8  # after much pruning, it reads many pages for each that it writes
_FREE_PAGES_KEPT = 256  # new writes will use these soon enough


@frozen
class Prune(Ask[None]):
    """Asks for a whole pass now, and to be told when it is done."""


class Pruner(Actor):
    """It makes a pass once something has been written or has expired, at most once a minute."""

    retires_after = math.inf  # a new one would put off its look at the logs again

    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        storage: Storage,
        settings: Settings,
        clock: Clock,
        home: Home,
        in_a_thread: InAThread,
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._settings = settings
        self._clock = clock
        self._home = home
        self._in_a_thread = in_a_thread
        self._next_expiry = 0.0
        self._logs_due = clock.now() + _SECONDS_BETWEEN_LOOKS_AT_LOGS

    async def act(self) -> None:
        asks = self.mailbox.waiting(Prune)
        if not (asks or self.mailbox.was_nudged or self._clock.now() >= self._next_expiry):
            self.act_again_in(self._clock.seconds_to_sleep(self._next_expiry))
            return
        self._next_expiry = 0  # should the pass fail, the next turn makes it again
        expiry = min(await self._prune_streams(), await self._prune_jail(), await self._expire())
        await self._shrink()
        if asks or self._clock.now() >= self._logs_due:
            await self._trim_logs()
        self._next_expiry = expiry
        for _, reply in asks:
            self.mailbox.answer(reply, None)
        self.pause_for(_SECONDS_BETWEEN_PASSES)

    @property
    def _limits(self) -> Limits:
        """Read at each step, so that a reload can call a pass off."""
        settings = self._settings.current.messages
        return Limits(seconds(settings.max_age), settings.max_per_stream)

    async def _prune_streams(self) -> float:
        """Like the two below, it returns when it will next have work, unless more is written."""
        after, next_expiry = 0, math.inf
        while any(self._limits):
            survey = await self._storage.read(
                lambda store, after=after: store.retention.survey(after, _STEP, self._limits)
            )
            for stream_id in survey.overgrown:
                await _repeat(self._storage, partial(self._prune_stream, stream_id))
            after, next_expiry = survey.goes_on_after, min(next_expiry, survey.next_expiry)
            if not after:
                break
            await trio.lowlevel.checkpoint()
        return next_expiry

    def _prune_stream(self, stream_id: int, store: Store) -> bool:
        return store.retention.prune(stream_id, _STEP, self._limits)

    async def _prune_jail(self) -> float:
        if not (max_age := self._limits.max_age):
            return math.inf
        oldest = await self._storage.read(lambda store: store.retention.oldest_jailed())
        if oldest + max_age < self._clock.now():
            await _repeat(self._storage, lambda store: store.retention.prune_jail(_STEP, max_age))
        return oldest + max_age

    async def _expire(self) -> float:
        next_expiry = await self._storage.read(lambda store: store.keys.next_expiry())
        if next_expiry <= self._clock.now():
            await _repeat(self._storage, lambda store: store.keys.expire(_STEP))
        return next_expiry

    async def _trim_logs(self) -> None:
        self._logs_due = self._clock.now() + _SECONDS_BETWEEN_LOOKS_AT_LOGS
        if most_bytes := self._settings.current.sessions.max_logs_mib << 20:
            runs = await self._storage.read(lambda store: store.runs.all())
            running = [run.session_id for run in runs]
            await self._in_a_thread(partial(trim_logs, self._home, most_bytes, running))

    async def _shrink(self) -> None:
        if await self._storage.read(lambda store: store.retention.free_pages()) > _FREE_PAGES_KEPT:
            await give_space_back(self._storage)


async def give_space_back(storage: Storage) -> None:
    await _repeat(storage, lambda store: store.search.merge_some(_MERGED_PAGES_PER_STEP))
    await _repeat(storage, lambda store: store.retention.shrink(_PAGES_PER_STEP))


async def write_and_pause(storage: Storage, step: Callable[[Store], T]) -> T:
    """Commit one step of a long removal, and then pause so that other writes go first."""
    result = await storage.write(step)
    await trio.sleep(_PAUSE_FOR_WRITERS_SECONDS)
    return result


async def write_in_batches(
    storage: Storage, step: Callable[[Sequence[Item], Store], T], items: Sequence[Item], size: int
) -> list[T]:
    """Commit `step` for each `size` items in turn, and return its results."""
    batches = (items[at : at + size] for at in range(0, len(items), size))
    return [await write_and_pause(storage, partial(step, batch)) for batch in batches]


async def _repeat(storage: Storage, step: Callable[[Store], bool]) -> None:
    newest = 0
    while await storage.write(step):
        before, newest = newest, await storage.read(Store.last_serial)
        await trio.sleep(_PAUSE_SECONDS if newest == before else _PAUSE_FOR_WRITERS_SECONDS)
