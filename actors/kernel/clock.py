"""A clock that keeps pace with the wall clock, but does not jump when that is set."""

import math
import sys
import time
from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import NamedTuple

_SMALLEST_STEP_SECONDS = 1
_LONGEST_SLEEP_SECONDS = 20
_SHORTEST_NOTICED_SECONDS = 1
_SLEEPS_KEPT = 100
# This is the system clock that goes on while the machine sleeps.
_UPTIME = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def uptime() -> float:
    return time.clock_gettime(_UPTIME)


class Sleep(NamedTuple):
    """A time in which the machine slept or this process was frozen, on the steady clock."""

    ended_at: float
    seconds: float


class Clock:
    """Steady time: the wall clock plus `drift`, which cancels out every step of the wall clock.

    It starts at `earliest` or later, since a step back may have come while moot was down.

    The timer actor sets `longest_gap` to the time within which it will read the clock again. By as
    much as a gap between two readings is longer, moot was asleep. Comparing the system's clocks
    would not do, since all of them go on while a process is frozen.
    """

    def __init__(
        self, wall: Callable[[], float], uptime: Callable[[], float], drift: float, earliest: float
    ) -> None:
        self.wall = wall
        self._uptime = uptime
        self._lock = Lock()  # a transaction may ask from its thread
        self.drift = max(drift, earliest - wall())
        self._at_boot = wall() + self.drift - uptime()
        self._read_at = uptime()
        self.longest_gap = math.inf
        self.seconds_asleep = 0.0  # in all, since this clock was made
        self.stored_seconds_asleep = 0.0  # how much of that the stored timers allow for
        self.sleeps = deque[Sleep](maxlen=_SLEEPS_KEPT)

    def now(self) -> float:
        with self._lock:
            return self._now()

    def _now(self) -> float:
        """Return the steady time, after adding any step of the wall clock to `drift`."""
        before, wall, after = self._uptime(), self.wall(), self._uptime()
        if after - before > _SMALLEST_STEP_SECONDS / 2:  # a pause here would look like a step
            return self._now()
        step = self._at_boot + after - (wall + self.drift)
        if abs(step) >= _SMALLEST_STEP_SECONDS:
            self.drift += step
        self._at_boot = wall + self.drift - after
        excess, self._read_at = after - self._read_at - self.longest_gap, after
        if excess >= _SHORTEST_NOTICED_SECONDS:
            self.seconds_asleep += excess
            self.sleeps.append(Sleep(wall + self.drift, excess))
        return wall + self.drift

    def seconds_asleep_since(self, moment: float) -> float:
        with self._lock:
            return sum(min(s, end - moment) for end, s in self.sleeps if end > moment)

    def seconds_to_sleep(self, until: float) -> float:
        """Return the time to `until`, capped because Trio's clock stops while a machine sleeps."""
        return min(max(until - self.now(), 0.001), _LONGEST_SLEEP_SECONDS)
