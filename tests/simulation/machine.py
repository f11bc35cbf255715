"""What the runtime learns from the operating system: the time, and who is alive."""

import math
from contextlib import contextmanager
from datetime import datetime
from unittest.mock import patch

import trio

from tests.support.virtual import EPOCH

_HOUR = 3600
_STEPS = (2, 30, _HOUR, 365 * 24 * _HOUR)
_STAMP_PRECISION = 0.002


class WallClock:
    """Trio's clock is the true time. This one is set now and then."""

    def __init__(self, world):
        self._world = world
        self._offsets = [(0, EPOCH)]  # each with the true time from which it held
        self._keys_in_use = 0

    def now(self):
        return trio.current_time() + self._offsets[-1][1]

    def step(self):
        world = self._world
        step = world.chance.choice(_STEPS) * world.chance.choice([1, -1])
        # A runtime that starts takes a step forward for time gone by, and keys last only a day.
        if self._keys_in_use and "restarts" in world.plan.faults:
            step = min(step, _STEPS[1])
        world.note("fault", f"the clock steps by {step} s")
        self._offsets.append((trio.current_time(), self._offsets[-1][1] + step))

    @contextmanager
    def using_a_key(self):
        self._keys_in_use += 1
        try:
            yield
        finally:
            self._keys_in_use -= 1

    def true_time_of(self, stamp):
        """The first moment at which this clock showed `stamp`, or None if it never did."""
        shown = datetime.fromisoformat(stamp).timestamp()
        ends = [*(since for since, _ in self._offsets[1:]), math.inf]
        for (since, offset), until in zip(self._offsets, ends, strict=True):
            moment = shown - offset
            if (
                since - _STAMP_PRECISION
                <= moment
                <= min(until, trio.current_time()) + _STAMP_PRECISION
            ):
                return moment
        return None


class Pids:
    """The processes of the agents that were started by hand."""

    def __init__(self):
        self._deaths = {}  # by pid
        self._latest = {}  # by session

    def start(self, name):
        pid = self._latest[name] = 100 + len(self._deaths)
        self._deaths[pid] = trio.Event()
        return pid

    def end(self, name):
        self._deaths[self._latest[name]].set()

    def is_alive(self, pid):
        return not self._deaths[pid].is_set()

    async def _wait_for_exit(self, pid, _born):
        await self._deaths[pid].wait()

    @contextmanager
    def installed(self):
        with (
            patch("moot.actors.supervisor.process_watcher.wait_for_exit", self._wait_for_exit),
            patch("moot.actors.api.methods.session_creation.process_start_stamp", float),
        ):
            yield
