"""The actor that fires stored timers. A timer is removed by the transaction that handles it."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from attrs import define

from ...storage.records import Timer, TimerKind
from ...storage.store import Store
from ...storage.timers import RUN_TIME_KINDS
from ..kernel.actor import Actor
from ..kernel.clock import Clock
from .storage_actor import WriteJob, perform_separately
from .store_access import Storage

Handlers = Mapping[TimerKind, Callable[[Store, Timer], object]]

_TIMERS_PER_TURN = 32
_UNNOTICED_SHARE = 0.2
_SHORTEST_SECONDS = 0.5


@define(eq=False, slots=False)
class TimerActor(Actor):
    """An actor that sleeps until the earliest timer is due, or a commit sets a timer."""

    _storage: Storage
    _clock: Clock
    _handlers: Handlers
    _next_due: float = 0
    _next_limit: float = math.inf  # when the first timer that counts run time is due

    async def act(self) -> None:
        self._clock.now()  # which notices a sleep
        if self._clock.seconds_asleep != self._clock.stored_seconds_asleep:
            # Any transaction stores it. Without one, a restart would count it as run time.
            await self._storage.write(lambda _store: None)
        if not self.mailbox.was_notified and self._clock.now() < self._next_due:
            # This turn only checks whether the machine has slept. No timer has changed.
            self._set_alarm()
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
            limits = [timer.due for timer in earliest if timer.kind in RUN_TIME_KINDS]
            self._next_due, self._next_limit = earliest[0].due, min(limits, default=math.inf)
            self._set_alarm()
        else:
            self._clock.longest_gap = math.inf

    def _set_alarm(self) -> None:
        """Set the next alarm, and tell the clock when to expect it.

        As much of a sleep as fits before the alarm goes unnoticed. So the alarms come closer
        together as a limit on run time draws near.
        """
        share = (self._next_limit - self._clock.now()) * _UNNOTICED_SHARE
        seconds = min(self._clock.seconds_to_sleep(self._next_due), max(share, _SHORTEST_SECONDS))
        self._clock.longest_gap = seconds
        self.act_again_in(seconds)

    def _fire(self, seen: Timer, store: Store) -> None:
        if timer := store.timers.take_if_due(seen.kind, seen.key):  # it may have been postponed
            self._handlers[timer.kind](store, timer)
