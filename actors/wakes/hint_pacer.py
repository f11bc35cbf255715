"""Paces the hints to a live agent: one outstanding at a time, and only a few if it ignores them."""

from typing import NamedTuple

import trio
from attrs import define

from ...storage.records import Session
from ..base.backoff import IGNORED_HINT
from ..sessions import events
from .decision import Hint


class HintStep(NamedTuple):
    """Whether to send the hint now, and the event to store for the session."""

    should_send: bool = False
    event: events.Event | None = None


@define
class HintPacer:
    _covered_serial: int | None = None  # the newest serial when the outstanding hint was sent
    _deadline: float = 0  # when that hint counts as ignored

    def reset(self) -> None:
        """Forget the outstanding hint."""
        self._covered_serial, self._deadline = None, 0

    @property
    def seconds_until_ignored(self) -> float:
        return max(0, self._deadline - trio.current_time()) if self._deadline else 0

    def next_step(self, session: Session, hint: Hint) -> HintStep:
        """Decide whether to send a hint, keep waiting, or count the last hint as ignored."""
        covered = self._covered_serial
        was_heeded = not hint.unread or (covered is not None and hint.unread > covered)
        if was_heeded:
            self.reset()
        if session.must_interrupt and hint.unread:
            return self._send(hint, IGNORED_HINT[0], events.HintsReset())
        if session.must_interrupt or (was_heeded and session.ignored_hints):
            return HintStep(event=events.HintsReset())
        if not hint.undelivered or session.ignored_hints >= len(IGNORED_HINT):
            return HintStep()
        if self._covered_serial is None:
            return self._send(hint, IGNORED_HINT[session.ignored_hints])
        if self.seconds_until_ignored:
            return HintStep()
        self.reset()
        return HintStep(event=events.HintIgnored())

    def _send(self, hint: Hint, timeout: float, event: events.Event | None = None) -> HintStep:
        self._covered_serial, self._deadline = hint.newest, trio.current_time() + timeout
        return HintStep(should_send=True, event=event)
