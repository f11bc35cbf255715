"""Sessions' signs of life: their calls, their waits and their output. Noting one writes nothing."""

import math
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

import trio

from ...storage.addresses import OPERATOR
from ...storage.records import Session
from ..base.config import Settings
from ..base.home import Home
from ..base.logs import SessionLog
from ..base.lull_file import LullFile
from ..kernel.clock import Clock

# For the sake of a restart, a sign is stored now and then: this often within `[liveness] stall`.
STORED_PER_LIMIT = 20


class Vitals:
    """Its times are on the steady clock. `on_unstored` hears when a sign is worth storing."""

    def __init__(
        self,
        nursery: trio.Nursery,
        home: Home,
        settings: Settings,
        clock: Clock,
        on_unstored: Callable[[], None],
    ) -> None:
        self.started = clock.now()
        self.unstored: set[str] = set()
        self._nursery = nursery
        self._home = home
        self._settings = settings
        self._clock = clock
        self._on_unstored = on_unstored
        self._heard: dict[str, float] = {}
        self._passed_on: dict[str, float] = {}
        self._waits: Counter[str] = Counter()
        self._listeners: dict[str, trio.CancelScope] = {}

    def note(self, session_id: str) -> None:
        if session_id == OPERATOR:
            return
        now = self._heard[session_id] = self._clock.now()
        interval = self._settings.current.liveness.stall_seconds / STORED_PER_LIMIT
        if now - self._passed_on.get(session_id, -math.inf) >= interval:
            self._passed_on[session_id] = now
            self.unstored.add(session_id)
            self._on_unstored()

    @contextmanager
    def waiting(self, session_id: str) -> Generator[None]:
        """A session that is blocked in a call of moot's is alive for all that time."""
        self._waits[session_id] += 1
        try:
            yield
        finally:
            self.note(session_id)  # first, since a transaction may look from another thread
            self._waits[session_id] -= 1
            if not self._waits[session_id]:
                del self._waits[session_id]

    def last_sign(self, session_id: str, now: float) -> float:
        """Of those that this runtime has seen, or that a file shows. Without any, 0."""
        if self._waits[session_id]:
            return now
        files = SessionLog(self._home, session_id), LullFile(self._home, session_id)
        written = max(file.last_written() for file in files)
        return min(now, max(self._heard.get(session_id, 0), written + self._clock.drift))

    def listen_if_stalled(self, session: Session) -> None:
        """Watches a stalled session's log, since its output does not pass through the daemon."""
        if not session.silent_since or session.mode == "external":
            self._stop_listening(session.id)
        elif session.id not in self._listeners:
            self._passed_on.pop(session.id, None)
            scope = self._listeners[session.id] = trio.CancelScope()
            self._nursery.start_soon(self._listen, session, scope)

    def forget(self, session_id: str) -> None:
        self._stop_listening(session_id)
        LullFile(self._home, session_id).remove()
        for known in (self._heard, self._passed_on):
            known.pop(session_id, None)

    def _stop_listening(self, session_id: str) -> None:
        if scope := self._listeners.pop(session_id, None):
            scope.cancel()

    async def _listen(self, stalled: Session, scope: trio.CancelScope) -> None:
        log = SessionLog(self._home, stalled.id)
        with scope, suppress(OSError), log.bell() as bell:  # on a full disk there is no output
            # It may have written while no daemon ran. A second allows for rounding.
            if log.last_written() < stalled.silent_since + 1:
                await trio.lowlevel.wait_readable(bell)
            del self._listeners[stalled.id]
            self.note(stalled.id)
