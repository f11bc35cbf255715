"""A clock that keeps pace with the wall clock, but does not jump when that is set."""

import sys
import time
from collections.abc import Callable
from threading import Lock

_SMALLEST_STEP_SECONDS = 1
_LONGEST_SLEEP_SECONDS = 20
# This is the system clock that goes on while the machine sleeps.
_UPTIME = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC


def uptime() -> float:
    return time.clock_gettime(_UPTIME)


class Clock:
    """Steady time: the wall clock plus `drift`, which cancels out every step of the wall clock.

    It starts at `earliest` or later, since a step back may have come while moot was down.
    """

    def __init__(
        self, wall: Callable[[], float], uptime: Callable[[], float], drift: float, earliest: float
    ) -> None:
        self.wall = wall
        self._uptime = uptime
        self._lock = Lock()  # a transaction may ask from its thread
        self.drift = max(drift, earliest - wall())
        self._at_boot = wall() + self.drift - uptime()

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
        return wall + self.drift

    def seconds_to_sleep(self, until: float) -> float:
        """Return the time to `until`, capped because Trio's clock stops while a machine sleeps."""
        return min(max(until - self.now(), 0.001), _LONGEST_SLEEP_SECONDS)
