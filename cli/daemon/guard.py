"""Protects open work from inside the daemon: with a watcher, a heartbeat, and by staying awake."""

import math
import os
import subprocess
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import trio
from attrs import define, field

from ...actors.api.services import Services
from ...actors.base import outages
from ...actors.base.home import Home, write_atomically
from ...actors.kernel.actor import logger
from ...actors.kernel.clock import uptime
from ...actors.kernel.nurseries import open_background
from ...storage.errors import MootError
from ..spawning.keep_awake import KeepAwake
from .watcher import is_on_duty, watcher_environment

_AWAKE_HORIZON_SECONDS = 12 * 3600  # work that is due within a night keeps the machine awake
_HEARTBEAT_SECONDS = 10
_SHORTEST_SLEEP_SECONDS = 30
_PAUSE_SECONDS = 0.5  # between reads while work is open, since its end need not be noticed at once


@define
class Guard:
    """The protection of open work. Without a `watcher_command`, a crash is only recorded."""

    _home: Home
    _watcher_command: Sequence[str] | None
    _uptime: Callable[[], float] = uptime
    _due_at: float | None = field(default=None, init=False)  # None while no work is open
    _has_report: bool = field(default=False, init=False)
    _keep_awake: KeepAwake | None = field(default=None, init=False)  # only while `protecting`
    _had_work: bool | None = field(default=None, init=False)
    _last_beat: float = field(default=0, init=False)
    _watcher: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _last_error: str = field(default="", init=False)

    def report(self, seconds_until_due: float | None) -> None:
        """Note when the open work is due, or with None that there is none, and act on it."""
        if self._keep_awake:  # until then, the heartbeat is the last daemon's
            self._beat()
        self._due_at = None if seconds_until_due is None else self._uptime() + seconds_until_due
        self._has_report = True
        self._act()

    async def follow(self, services: Services) -> None:
        """Report a runtime's open work whenever it may have changed, until cancelled."""
        while True:
            change = services.changes.next_change_of_work
            try:
                seconds = await services.storage.read(lambda s: s.open_work.seconds_until_due())
            except MootError:  # the last report stands while the database is away
                await trio.sleep(_PAUSE_SECONDS)
                continue
            self.report(seconds)
            if seconds is not None:
                await trio.sleep(_PAUSE_SECONDS)
            with trio.move_on_after(math.inf if seconds is None else _HEARTBEAT_SECONDS):
                await change.wait()

    @asynccontextmanager
    async def protecting(self, home_loss: Callable[[], str]) -> AsyncGenerator[None]:
        """Record the last daemon's outage, and act on each report during the block.

        If the block fails, that is a crash, so the watcher and the heartbeat stay.
        """
        outages.end_outage(self._home)
        outages.write_heartbeat(self._home, "idle")
        self._last_beat = self._uptime()
        async with open_background() as nursery:
            self._keep_awake = KeepAwake(nursery)
            nursery.start_soon(self._beat_regularly)
            try:
                self._act()
                yield
            finally:
                self._keep_awake = None
        self._end_watcher()
        if not home_loss():  # or else the files may be another daemon's
            self._record_clean_stop()

    def _record_clean_stop(self) -> None:
        self._dismiss_watchers()
        with suppress(OSError):
            os.remove(self._home.heartbeat)
        if self._due_at is not None:
            outages.write_heartbeat(self._home, "stopped-with-work")

    def _act(self) -> None:
        """Keep a watcher while work is open, and stay awake if it is due soon.

        This awaits nothing, so the watcher is there when a caller hears that its work is stored.
        """
        if not (self._keep_awake and self._has_report):
            return
        due_at, has_work = self._due_at, self._due_at is not None
        if has_work and self._watcher_command:
            self._ensure_watcher(self._watcher_command)
        elif has_work != self._had_work:
            self._dismiss_watchers()
        if has_work != self._had_work:
            self._had_work = has_work
            outages.write_heartbeat(self._home, "working" if has_work else "idle")
        horizon = self._uptime() + _AWAKE_HORIZON_SECONDS
        self._keep_awake.set(due_at is not None and due_at < horizon)

    async def _beat_regularly(self) -> None:
        """Beat, and replace a watcher that has died, even if no report comes."""
        while True:
            await trio.sleep(_HEARTBEAT_SECONDS)
            self._beat()
            self._act()

    def _beat(self) -> None:
        """Touch the heartbeat if that is due. Record a long gap that delayed work as a sleep."""
        now = self._uptime()
        if (gap := now - self._last_beat) < _HEARTBEAT_SECONDS / 2:
            return
        self._last_beat = now
        outages.touch_heartbeat(self._home)
        if gap >= _SHORTEST_SLEEP_SECONDS and self._due_at is not None and self._due_at <= now:
            woke = time.time()
            outages.record_outage(self._home, outages.StoredOutage("sleep", woke - gap, woke, True))

    def _ensure_watcher(self, command: Sequence[str]) -> None:
        """Start a watcher and put it on duty, unless one is. The next report retries."""
        try:
            watcher = self._watcher
            if watcher and watcher.poll() is None and is_on_duty(self._home, watcher.pid):
                return
            self._end_watcher()
            self._watcher = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=watcher_environment(),
                start_new_session=True,
            )
            write_atomically(self._home.watcher, str(self._watcher.pid), synced="no")
        except OSError as error:
            if str(error) != self._last_error:
                logger.warning("Nothing would restart the daemon after a crash: %s", error)
            self._last_error = str(error)

    def _dismiss_watchers(self) -> None:
        """End this daemon's watcher, and dismiss any that the last daemon has left."""
        with suppress(OSError):
            os.remove(self._home.watcher)
        self._end_watcher()

    def _end_watcher(self) -> None:
        if self._watcher:
            with self._watcher as watcher:
                watcher.kill()
            self._watcher = None
