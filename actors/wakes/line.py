"""The sessions whose wakes wait for a sibling to make room, first come first served.

It is only a cache. At a start the sweep finds them all again.
"""

from collections.abc import Callable


class Lines:
    """One line for each parent. Only the first in a line is nudged, and it passes the turn on."""

    def __init__(self, nudge: Callable[[str], None]) -> None:
        self._nudge = nudge
        self._lines: dict[str, dict[str, None]] = {}
        self._parents: dict[str, str] = {}

    def join(self, session_id: str, parent_id: str) -> None:
        if self._parents.get(session_id) != parent_id:
            self.leave(session_id)
            self._parents[session_id] = parent_id
            self._lines.setdefault(parent_id, {})[session_id] = None
            if len(self._lines[parent_id]) == 1:  # room may have been made since its look
                self._nudge(session_id)

    def leave(self, session_id: str) -> None:
        if (parent_id := self._parents.pop(session_id, None)) is not None:
            del self._lines[parent_id][session_id]
            self.call_next(parent_id)

    def call_next(self, parent_id: str) -> None:
        if line := self._lines.get(parent_id):
            self._nudge(next(iter(line)))
        else:
            self._lines.pop(parent_id, None)
