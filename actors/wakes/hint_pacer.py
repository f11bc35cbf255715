"""Paces the hints to a live agent: one outstanding at a time, and only a few if it ignores them."""

from typing import NamedTuple

import trio

from ...storage.records import Session
from ..base.backoff import IGNORED_HINT
from ..sessions import events
from .decision import Hint


class _Outstanding(NamedTuple):
    covers_through: int
    patience_ends: float


class Step(NamedTuple):
    """Whether to give the hint now, and what to record of the session."""

    gives_it: bool = False
    event: events.Event | None = None


class HintPacer:
    def __init__(self) -> None:
        self._outstanding: _Outstanding | None = None

    def reset(self) -> None:
        self._outstanding = None

    @property
    def seconds_until_ignored(self) -> float:
        """Seconds until the outstanding hint counts as ignored, or 0."""
        hint = self._outstanding
        return max(0, hint.patience_ends - trio.current_time()) if hint else 0

    def next_step(self, session: Session, hint: Hint) -> Step:
        last = self._outstanding
        was_heeded = not hint.unread or (last and hint.unread > last.covers_through)
        if was_heeded:
            last = self._outstanding = None
        if session.must_interrupt and hint.unread:
            return self._give(hint, IGNORED_HINT[0], events.HintsReset())
        if session.must_interrupt or (was_heeded and session.ignored_hints):
            return Step(event=events.HintsReset())
        if not hint.unheard or session.ignored_hints >= len(IGNORED_HINT):
            return Step()
        if last is None:
            return self._give(hint, IGNORED_HINT[session.ignored_hints])
        if self.seconds_until_ignored:
            return Step()
        self._outstanding = None
        return Step(event=events.HintIgnored())

    def _give(self, hint: Hint, patience: float, event: events.Event | None = None) -> Step:
        self._outstanding = _Outstanding(hint.newest, trio.current_time() + patience)
        return Step(gives_it=True, event=event)
