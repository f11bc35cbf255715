"""Knows which sessions are in a lull, and ends one before its news is confirmed to anybody."""

from collections.abc import Iterable

from ...storage.addresses import ROOM
from ...storage.database import ChangeSet
from ..base.home import Home
from ..base.no_mail_file import NoMailFile, remove_no_mail_files

Rooms = set[str]


class NoMailFlags:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._watched: dict[str, Rooms] = {}

    def watch(self, session_id: str) -> Rooms:
        """Call it before looking for the session's mail, and add its rooms to the result."""
        return self._watched.setdefault(session_id, set())

    def set_flag(self, session_id: str, watch: Rooms) -> None:
        """Does nothing if there has been news for it since `watch`."""
        if self._watched.get(session_id) is watch:
            NoMailFile(self._home, session_id).begin()

    def clear_for_changes(self, news: ChangeSet) -> None:
        if not self._watched:
            return
        self._end(news.affected_sessions & self._watched.keys())
        posted = {stream.removeprefix(ROOM) for stream in news.streams if stream.startswith(ROOM)}
        if rooms := posted | news.contexts:
            self._end([id for id, own in self._watched.items() if not rooms.isdisjoint(own)])

    def clear_for_claim(self, session_id: str) -> None:
        """Claimed mail is hidden from a look, and may come free with no commit."""
        self._end({session_id} & self._watched.keys())

    def clear_all(self) -> None:
        self._watched.clear()
        remove_no_mail_files(self._home)

    def _end(self, session_ids: Iterable[str]) -> None:
        for id in session_ids:
            del self._watched[id]
            NoMailFile(self._home, id).end()
