"""The actor that fires stored timers. A timer is removed by the transaction that handles it."""

from collections.abc import Callable, Mapping
from functools import partial

from attrs import define

from ...storage.records import Timer, TimerKind
from ...storage.store import Store
from ..kernel.actor import Actor
from ..kernel.clock import Clock
from .storage_actor import WriteJob, perform_separately
from .store_access import Storage

Handlers = Mapping[TimerKind, Callable[[Store, Timer], object]]

_TIMERS_PER_TURN = 32


@define(eq=False, slots=False)
class TimerActor(Actor):
    """An actor that sleeps until the earliest timer is due, or a commit sets a timer."""

    _storage: Storage
    _clock: Clock
    _handlers: Handlers
    _next_due: float = 0

    async def act(self) -> None:
        if not self.mailbox.was_notified and self._clock.now() < self._next_due:
            # This turn only checks whether the machine was suspended. No timer has changed.
            self.act_again_in(self._clock.seconds_to_sleep(self._next_due))
            return
        self._next_due = 0
        earliest = await self._storage.read(lambda store: store.timers.earliest(_TIMERS_PER_TURN))
        now = self._clock.now()
        if due := [timer for timer in earliest if timer.due <= now]:
            jobs = [WriteJob(perform_separately, partial(self._fire, timer)) for timer in due]
            for reply in [await self._storage.submit(job) for job in jobs]:
                await reply.wait()
            self.act_again_in(0)
        elif earliest:
            self._next_due = earliest[0].due
            self.act_again_in(self._clock.seconds_to_sleep(earliest[0].due))

    def _fire(self, seen: Timer, store: Store) -> None:
        if timer := store.timers.take_if_due(seen.kind, seen.key):  # it may have been postponed
            self._handlers[timer.kind](store, timer)
