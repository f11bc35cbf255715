"""Tracks the sessions that have no new mail, so that their hooks can skip the daemon.

A session's flag is cleared before any commit that gives it mail is confirmed to the sender.
"""

from collections.abc import Iterable

from ...storage.addresses import ROOM
from ...storage.database import ChangeSet
from ..base.home import Home
from ..base.no_mail_file import NoMailFile, remove_no_mail_files


class NoMailFlags:
    """The no-mail flags of the watched sessions."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._watched: dict[str, set[str]] = {}  # the rooms of each watched session

    def watch(self, session_id: str) -> set[str]:
        """Start watching a session, before checking its mail. Add its rooms to the returned set."""
        return self._watched.setdefault(session_id, set())

    def set_flag(self, session_id: str, watch: set[str]) -> None:
        """Set a session's flag, unless a change has concerned it since the call of `watch`."""
        if self._watched.get(session_id) is watch:
            NoMailFile(self._home, session_id).set_flag()

    def clear_for_changes(self, changes: ChangeSet) -> None:
        """Clear the flags of the sessions that a commit affects, directly or through a room."""
        if not self._watched:
            return
        self._clear(changes.affected_sessions & self._watched.keys())
        posted = {
            stream.removeprefix(ROOM) for stream in changes.streams if stream.startswith(ROOM)
        }
        if rooms := posted | changes.contexts:
            self._clear([id for id, own in self._watched.items() if not rooms.isdisjoint(own)])

    def clear_for_claim(self, session_id: str) -> None:
        """Clear the flag of a session with claimed mail, which may come free without a commit."""
        self._clear({session_id} & self._watched.keys())

    def clear_all(self) -> None:
        self._watched.clear()
        remove_no_mail_files(self._home)

    def _clear(self, session_ids: Iterable[str]) -> None:
        for id in session_ids:
            del self._watched[id]
            NoMailFile(self._home, id).clear_flag()
