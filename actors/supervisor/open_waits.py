"""Tracks which sessions are blocked in a call right now, and on what. Nothing here is stored."""

from collections.abc import Callable, Generator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Literal
from weakref import WeakSet

import trio
from attrs import Factory, define, evolve, frozen

from ...storage.errors import MootError
from ...storage.records import Session

Listeners = Literal["pagers", "inbox_readers", "in_turn"]


@frozen
class OpenWaits:
    """A snapshot of the open waits, by session id: counts, and in `blocked` the request ids."""

    pagers: Mapping[str, int] = Factory(dict[str, int])
    inbox_readers: Mapping[str, int] = Factory(dict[str, int])
    in_turn: Mapping[str, int] = Factory(dict[str, int])
    blocked: Mapping[str, tuple[str, ...]] = Factory(dict[str, tuple[str, ...]])

    @property
    def with_pagers(self) -> set[str]:
        return {*self.pagers, *self.in_turn}

    def is_listening(self, session: Session) -> bool:
        """Return whether an open wait will deliver the session's inbox to a reader."""
        # A command that an agent left running has no reader once the agent's turn is over.
        if session.id in self.in_turn and session.state != "awaiting":
            return True
        return session.id in self.pagers or session.id in self.inbox_readers


@define
class OpenWaitTracker:
    """The keeper of the current `OpenWaits`."""

    _on_change: Callable[[str], None]  # called with the session's id when a wait begins or ends
    _on_leave: Callable[[str], None]  # called only when a wait ends
    open_waits: OpenWaits = Factory(OpenWaits)

    @contextmanager
    def listening(self, session_id: str, among: Listeners) -> Generator[None]:
        """Count the session as waiting for mail, for as long as the block lasts."""
        self._add_to_count(session_id, among, 1)
        try:
            yield
        finally:
            self._add_to_count(session_id, among, -1)
            self._on_leave(session_id)

    @contextmanager
    def awaiting(self, session_id: str, request_ids: Sequence[str]) -> Generator[None]:
        """Count the session as blocked on these requests, for as long as the block lasts."""
        self._set_blocked(session_id, [*self.open_waits.blocked.get(session_id, ()), *request_ids])
        try:
            yield
        finally:
            left = list(self.open_waits.blocked.get(session_id, ()))
            for id in request_ids:
                left.remove(id)
            self._set_blocked(session_id, left)
            self._on_leave(session_id)

    def _add_to_count(self, session_id: str, among: Listeners, change: int) -> None:
        """Change a session's count in the field `among` of the open waits, and report it."""
        counts = dict(getattr(self.open_waits, among))
        if count := counts.pop(session_id, 0) + change:
            counts[session_id] = count
        self.open_waits = evolve(self.open_waits, **{among: counts})
        self._on_change(session_id)

    def _set_blocked(self, session_id: str, request_ids: Sequence[str]) -> None:
        was_blocked = session_id in self.open_waits.blocked
        blocked = {**self.open_waits.blocked, session_id: tuple(request_ids)}
        if not request_ids:
            del blocked[session_id]
        self.open_waits = evolve(self.open_waits, blocked=blocked)
        if request_ids or was_blocked:
            self._on_change(session_id)


class DeletionWatch:
    """A watch that ends a wait when a session is deleted, even between two waits.

    Create it before the read that finds the sessions, since they may go before they are added.
    """

    def __init__(self) -> None:
        self._errors: dict[str, MootError] = {}
        self._error: MootError | None = None
        self._scope = trio.CancelScope()
        self._deleted_early: set[str] | None = set()  # until the first wait

    def add(self, session_id: str, error: MootError) -> None:
        self._errors.setdefault(session_id, error)

    def on_deleted(self, deleted: Set[str]) -> None:
        """Cancel the guarded block if a watched session is deleted, or note the ids for later."""
        if self._deleted_early is not None:
            self._deleted_early |= deleted
        elif ours := self._errors.keys() & deleted:
            self._error = self._errors[min(ours)]
            self._scope.cancel()

    @contextmanager
    def guard(self) -> Generator[None]:
        """End the block with the error that was added for a session, if that session is deleted."""
        early, self._deleted_early = self._deleted_early, None
        self.on_deleted(early or set())
        if self._error:
            raise self._error
        with trio.CancelScope() as self._scope:
            yield
        if self._error:
            raise self._error


class DeletionWatches:
    """The watches of all calls that have to end when a session is deleted."""

    def __init__(self) -> None:
        self._watches: WeakSet[DeletionWatch] = WeakSet()

    def watch(self) -> DeletionWatch:
        """Return a new watch, which lasts for as long as it is referenced."""
        self._watches.add(watch := DeletionWatch())
        return watch

    def announce(self, session_ids: Set[str]) -> None:
        """Tell every watch that these sessions were deleted."""
        if session_ids:
            for watch in self._watches:
                watch.on_deleted(session_ids)
