"""When each holder of a lease was last heard from. Hearing from one writes nothing."""

import math
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager

from ...storage.records import Timer
from ..kernel.clock import Clock

_LATE_SECONDS = 5


class Leases:
    """`on_change` hears when a watched holder ends its last wait or connection, or is heard from
    after its lease has lapsed.
    """

    def __init__(self, clock: Clock, on_change: Callable[[str], None] = lambda _: None) -> None:
        self._clock = clock
        self._on_change = on_change
        self._started = clock.now()
        self._heard: dict[str, float] = {}
        self._holds: Counter[str] = Counter()
        self._has_lapsed: dict[str, bool] = {}

    def watch(self, holder: str, *, has_lapsed: bool) -> None:
        self._has_lapsed[holder] = has_lapsed

    def note(self, holder: str) -> None:
        if self._has_lapsed.get(holder):
            self._on_change(holder)
        self._heard[holder] = self._clock.now()

    @contextmanager
    def holding(self, holder: str) -> Generator[None]:
        """For a connection or a wait, which counts for as long as it is open."""
        self.note(holder)
        self._holds[holder] += 1
        try:
            yield
        finally:
            self.note(holder)
            self._holds[holder] -= 1
            if not self._holds[holder]:
                del self._holds[holder]
                if self.is_watched(holder):
                    self._on_change(holder)

    def is_watched(self, holder: str) -> bool:
        return holder in self._has_lapsed

    def is_held(self, holder: str) -> bool:
        return holder in self._holds

    def was_heard_since(self, holder: str, moment: float) -> bool:
        return self.is_held(holder) or self._heard.get(holder, -math.inf) >= moment

    def time_left(self, timer: Timer, lease: float) -> float:
        """For the timer of a lease, when that is due. Time in which nobody listened is not counted:
        a runtime gives a fresh lease when it starts, and when its timers are late.
        """
        if self.is_held(timer.key) or self._clock.now() - timer.due > _LATE_SECONDS:
            return lease
        return self._heard.get(timer.key, self._started) + lease - self._clock.now()

    def forget(self, holder: str) -> None:
        self._heard.pop(holder, None)
        self._has_lapsed.pop(holder, None)
