"""Detects sessions that are `working` but show no activity.

Activity is a call (see `supervisor/last_contact.py`), output in the session's log, or a hook that
touched its no-mail flag. Each working session has a `stall` timer, whose detail is the time of the
last activity that was stored. When the timer is due, any later activity postpones it. Otherwise the
session has stalled, until its next activity is stored.

An agent may print heartbeats or retries while it hangs, and those are not activity. The log has no
time for each line, so such a stall is found only once a whole period has had nothing else.
"""

import math
import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

import trio
from attrs import Factory, define

from ...storage.addresses import OPERATOR
from ...storage.records import Session, Timer
from ...storage.store import Store
from ..base.home import Home
from ..base.no_mail_file import NoMailFile
from ..base.session_logs import SessionLog
from ..config.profiles import program_of
from ..config.settings import Config, Settings
from ..kernel.actor import Actor
from ..kernel.clock import Clock
from ..kernel.mailbox import Mailbox
from ..supervisor.blockers import is_agent_cli
from ..supervisor.last_contact import LastContact
from ..writer.store_access import Storage
from . import events
from .state_changes import apply_events, restart_stall_timer
from .transaction_context import Context

# So that a restart loses little, activity is stored this many times within `[liveness] stall`.
_SAVES_PER_LIMIT = 20
_SECONDS_TO_RECONNECT = 60
_LATE_STALL_TIMER_SECONDS = 60
_SAVES_AT_ONCE = 100
_MOST_HEARTBEAT_BYTES = 1 << 20  # in one period; more output than this is activity


@define
class StallDetector:
    """The handler of `stall` timers, and the watcher of stalled sessions' logs.

    `unsaved` has the sessions whose activity is due to be stored. `on_unsaved` is called for each.
    """

    _nursery: trio.Nursery
    _home: Home
    _settings: Settings
    _clock: Clock
    _contacts: LastContact
    _on_unsaved: Callable[[], None]
    unsaved: set[str] = Factory(set[str])
    _saved_at: dict[str, float] = Factory(dict[str, float])
    # How far each log has been searched for activity, and the time of the last that was found.
    _searched: dict[str, tuple[int, float]] = Factory(dict[str, tuple[int, float]])
    _log_watchers: dict[str, trio.CancelScope] = Factory(dict[str, trio.CancelScope])

    def __attrs_post_init__(self) -> None:
        self._contacts.on_activity = self._save_if_due

    def check(self, context: Context, store: Store, timer: Timer) -> None:
        """Postpone a `stall` timer that is due, or record that its session has stalled."""
        session = store.sessions.get(timer.key)
        if not session or session.state != "working":
            return
        limit, started_at = context.config.liveness.stall_seconds, self._contacts.started_at
        active_at = max(float(timer.detail), self._last_activity(session, store.now))
        # An agent CLI's pager is a process of its own, and stays armed while the agent hangs.
        is_paged = session.id in context.open_waits.pagers and not is_agent_cli(session)
        # Activity goes unseen while a host is away, or moot is down, which makes a timer late.
        is_away = session.host and session.unreachable
        if is_paged or is_away or store.now - timer.due > _LATE_STALL_TIMER_SECONDS:
            active_at = store.now
        due = active_at + limit + self._clock.seconds_asleep_since(active_at)
        if active_at < started_at:  # the previous runtime may have seen more than it stored
            due += 2 * limit / _SAVES_PER_LIMIT
            due = max(due, started_at + min(limit, _SECONDS_TO_RECONNECT))
        if due > store.now:
            store.timers.set("stall", session.id, due - store.now, detail=str(active_at))
        else:
            apply_events(store, context.config, session, events.stalled(store.now - active_at))

    def watch_log_if_stalled(self, session: Session) -> None:
        """Watch a stalled session's log, because its output does not pass through the daemon."""
        if not session.silent_since or session.mode == "external":
            self._stop_watching(session.id)
        elif session.id not in self._log_watchers:
            self._saved_at.pop(session.id, None)
            scope = self._log_watchers[session.id] = trio.CancelScope()
            self._nursery.start_soon(self._wait_for_output, session, scope)

    def forget(self, session_id: str) -> None:
        self._stop_watching(session_id)
        self._saved_at.pop(session_id, None)
        self._searched.pop(session_id, None)
        NoMailFile(self._home, session_id).remove()

    def _last_activity(self, session: Session, now: float) -> float:
        hooked_at = NoMailFile(self._home, session.id).last_written()
        written_at = max(hooked_at, self._last_output(session)) + self._clock.drift
        return min(now, max(self._contacts.last_activity(session.id, now), written_at))

    def _last_output(self, session: Session) -> float:
        """Return the wall-clock time of a session's last output that was not just heartbeats."""
        log = SessionLog(self._home, session.id)
        profile = self._settings.current.agents.get(program_of(session.agent, session.command))
        if not (profile and profile.heartbeat_pattern and session.mode == "headless"):
            return log.last_written()
        offset, written_at = self._searched.get(session.id, (0, 0))
        with suppress(OSError):
            start, output = log.read(offset, _MOST_HEARTBEAT_BYTES)
            if len(output) == _MOST_HEARTBEAT_BYTES:
                offset, written_at = log.end(), log.last_written()
            else:
                lines = filter(None, reversed(output.decode(errors="replace").split("\n")))
                if not all(re.search(profile.heartbeat_pattern, line) for line in lines):
                    written_at = log.last_written()
                offset = start + output.rfind(b"\n") + 1
        self._searched[session.id] = offset, written_at
        return written_at

    def _save_if_due(self, session_id: str, now: float) -> None:
        """Queue a session's activity for storing, unless some was stored recently."""
        if session_id == OPERATOR:
            return
        interval = self._settings.current.liveness.stall_seconds / _SAVES_PER_LIMIT
        if now - self._saved_at.get(session_id, -math.inf) >= interval:
            self._saved_at[session_id] = now
            self.unsaved.add(session_id)
            self._on_unsaved()

    def _stop_watching(self, session_id: str) -> None:
        if scope := self._log_watchers.pop(session_id, None):
            scope.cancel()

    async def _wait_for_output(self, stalled: Session, scope: trio.CancelScope) -> None:
        """Wait until a stalled session writes to its log, and record that as activity."""
        log = SessionLog(self._home, stalled.id)
        with scope, suppress(OSError), log.bell() as bell:  # on a full disk there is no output
            # The session may have written while no daemon ran. One second allows for rounding.
            known = self._last_output(stalled)
            while known < stalled.silent_since + 1 and self._last_output(stalled) == known:
                await trio.lowlevel.wait_readable(bell)
                os.read(bell, 4096)
            del self._log_watchers[stalled.id]
            self._contacts.record_activity(stalled.id, self._clock.now())


class ActivitySaver(Actor):
    """The actor that stores the activity of the `unsaved` sessions, which ends any stall."""

    def __init__(
        self, key: str, mailbox: Mailbox, storage: Storage, settings: Settings, unsaved: set[str]
    ) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._settings = settings
        self._unsaved = unsaved

    async def act(self) -> None:
        config = self._settings.current
        while ids := sorted(self._unsaved)[:_SAVES_AT_ONCE]:
            if outdated := await self._storage.read(partial(_find_outdated, config, ids)):
                await self._storage.write(partial(_save_activity, config, outdated))
            self._unsaved.difference_update(ids)


def _find_outdated(config: Config, ids: Collection[str], store: Store) -> list[str]:
    """Return those of the sessions that are working, and have no recent activity stored."""
    recently = store.now - config.liveness.stall_seconds / _SAVES_PER_LIMIT
    return store.needs.working_but_inactive_since(ids, recently)


def _save_activity(config: Config, ids: Collection[str], store: Store) -> None:
    """Record activity for those sessions that still work, and restart their stall timers."""
    for session in store.sessions.get_all(ids).values():
        if session.state == "working":
            restart_stall_timer(store, config, session)
            apply_events(store, config, session, events.showed_activity())
