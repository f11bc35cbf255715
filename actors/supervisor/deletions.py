"""Ends the waits that depend on a session or a room, at the moment when it is deleted."""

from collections.abc import Generator, Set
from contextlib import contextmanager
from weakref import WeakSet

import trio

from ...storage.errors import MootError


class DeletionWatch:
    """Remembers a deletion, so that none is missed between two waits.

    Make it before the read that finds the sessions, since they may go before it is told of them.
    """

    def __init__(self) -> None:
        self._errors: dict[str, MootError] = {}
        self._error: MootError | None = None
        self._scope = trio.CancelScope()
        self._deleted_early: set[str] | None = set()  # until the first wait

    def add(self, session_id: str, error: MootError) -> None:
        self._errors.setdefault(session_id, error)

    def hear_of(self, deleted: Set[str]) -> None:
        if self._deleted_early is not None:
            self._deleted_early |= deleted
        elif ours := self._errors.keys() & deleted:
            self._error = self._errors[min(ours)]
            self._scope.cancel()

    @contextmanager
    def guard(self) -> Generator[None]:
        """Ends its block with the error that was given for a deleted session."""
        early, self._deleted_early = self._deleted_early, None
        self.hear_of(early or set())
        if self._error:
            raise self._error
        with trio.CancelScope() as self._scope:
            yield
        if self._error:
            raise self._error


class DeletionWatches:
    def __init__(self) -> None:
        self._watches: WeakSet[DeletionWatch] = WeakSet()

    def watch(self) -> DeletionWatch:
        """It lasts for as long as someone holds it."""
        self._watches.add(watch := DeletionWatch())
        return watch

    def announce(self, session_ids: Set[str]) -> None:
        if session_ids:
            for watch in self._watches:
                watch.hear_of(session_ids)
