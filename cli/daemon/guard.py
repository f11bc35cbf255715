"""Protects open work from inside the daemon: with a watcher, a heartbeat, and by staying awake."""

import math
import os
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL, PIPE

import trio
from attrs import define, field

from ...actors.api.services import Services
from ...actors.base import outages
from ...actors.base.home import Home, write_atomically
from ...actors.kernel.actor import logger
from ...actors.kernel.clock import uptime
from ...actors.kernel.nurseries import open_background
from ...actors.writer.change_log import ChangeLog
from ...storage.errors import MootError
from ..spawning.keep_awake import KeepAwake
from .watcher import is_on_duty, watcher_environment

_AWAKE_HORIZON_SECONDS = 12 * 3600  # work that is due within a night keeps the machine awake
_HEARTBEAT_SECONDS = 10
_SHORTEST_SLEEP_SECONDS = 30
# The pauses between reads. New work must be noticed at once, but its end need not be.
_PAUSE_WHILE_IDLE_SECONDS = 0.025
_PAUSE_WITH_WORK_SECONDS = 0.5


@define
class Guard:
    """The protection of open work. Without a `watcher_command`, a crash is only recorded."""

    _home: Home
    _watcher_command: Sequence[str] | None
    _uptime: Callable[[], float] = uptime
    _due_at: float | None = field(default=None, init=False)  # None while no work is open
    # There is no beat before `protecting`, since until then the heartbeat is the last daemon's.
    _last_beat: float = field(default=math.inf, init=False)
    _reported: trio.Event = field(factory=trio.Event, init=False)
    _watcher: trio.Process | None = field(default=None, init=False)
    _last_error: str = field(default="", init=False)

    def report(self, seconds_until_due: float | None) -> None:
        """Note when the open work is due, or with None that there is none."""
        self._beat()
        self._due_at = None if seconds_until_due is None else self._uptime() + seconds_until_due
        self._reported.set()

    async def follow(self, services: Services) -> None:
        """Report a runtime's open work whenever it may have changed, until cancelled."""
        while True:
            version = services.changes.version
            try:
                seconds = await services.storage.read(lambda s: s.open_work.seconds_until_due())
            except MootError:  # the last report stands while the database is away
                await trio.sleep(_PAUSE_WITH_WORK_SECONDS)
                continue
            self.report(seconds)
            if seconds is None:
                await _wait_for_relevant_change(services.changes, version)
            else:
                await trio.sleep(_PAUSE_WITH_WORK_SECONDS)
                with trio.move_on_after(_HEARTBEAT_SECONDS):
                    await services.changes.wait_for_change(version)

    @asynccontextmanager
    async def protecting(self, home_loss: Callable[[], str]) -> AsyncGenerator[None]:
        """Record the last daemon's outage, and act on each report during the block.

        If the block fails, that is a crash, so the watcher and the heartbeat stay.
        """
        outages.end_outage(self._home)
        outages.write_heartbeat(self._home, "idle")
        self._last_beat = self._uptime()
        async with open_background() as nursery:
            nursery.start_soon(self._act_on_reports, KeepAwake(nursery))
            yield
        await self._end_watcher()
        if not home_loss():  # or else the files may be another daemon's
            self._record_clean_stop()

    def _record_clean_stop(self) -> None:
        with suppress(OSError):
            os.remove(self._home.watcher)
        with suppress(OSError):
            os.remove(self._home.heartbeat)
        if self._due_at is not None:
            outages.write_heartbeat(self._home, "stopped-with-work")

    async def _act_on_reports(self, keep_awake: KeepAwake) -> None:
        """Keep a watcher and a heartbeat while work is open, and stay awake if it is due soon."""
        had_work = None
        while True:
            with trio.move_on_after(_HEARTBEAT_SECONDS if had_work else math.inf):
                await self._reported.wait()
            self._reported = trio.Event()
            self._beat()
            due_at = self._due_at
            if due_at is not None:
                await self._ensure_watcher()
            elif had_work is not False:
                with suppress(OSError):  # the file may also name the last daemon's watcher
                    os.remove(self._home.watcher)
                await self._end_watcher()
            if had_work != (due_at is not None):
                had_work = due_at is not None
                outages.write_heartbeat(self._home, "working" if had_work else "idle")
            keep_awake.set(due_at is not None and due_at < self._uptime() + _AWAKE_HORIZON_SECONDS)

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

    async def _ensure_watcher(self) -> None:
        """Start a watcher and put it on duty, unless one is. The next heartbeat retries."""
        try:
            watcher = self._watcher
            if watcher and watcher.returncode is None and is_on_duty(self._home, watcher.pid):
                return
            await self._end_watcher()
            if not self._watcher_command:
                with suppress(FileNotFoundError):
                    os.remove(self._home.watcher)
                return
            self._watcher = await trio.lowlevel.open_process(
                self._watcher_command,
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env=watcher_environment(),
                start_new_session=True,
            )
            write_atomically(self._home.watcher, str(self._watcher.pid), synced="no")
        except (OSError, RuntimeError) as error:  # a shortage of threads raises the latter
            if str(error) != self._last_error:
                logger.warning("Nothing would restart the daemon after a crash: %s", error)
            self._last_error = str(error)

    async def _end_watcher(self) -> None:
        if watcher := self._watcher:
            watcher.kill()
            await watcher.wait()
            assert watcher.stdin
            await watcher.stdin.aclose()
            self._watcher = None


async def _wait_for_relevant_change(log: ChangeLog, version: str) -> None:
    """Wait for a change of a session or queue since `version`. A topic's message opens no work."""
    while True:
        await log.wait_for_change(version)
        changes = log.since(version)
        await trio.sleep(_PAUSE_WHILE_IDLE_SECONDS)
        if changes.everything or changes.sessions or changes.queues:
            return
        version = changes.version
