"""The actor of each active room, which knows the members and notifies them of activity."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from attrs import define, field, frozen

from ...storage.addresses import ROOM
from ...storage.project_names import project_of
from ...storage.records import Policy, Session
from ...storage.store import Store
from ..kernel.actor import Actor
from ..kernel.mailbox import Ask
from ..writer.store_access import Storage
from .room_audience import Audience, Roster

_HEAD_START_SECONDS = 0.003


@frozen
class FindAudience(Ask[Audience]):
    """A request for the members that a post would wake."""

    body: str
    author_id: str


class _Snapshot(NamedTuple):
    activity: tuple[int, int]  # the last post and the last revision
    roster_version: int
    members: list[tuple[Session, Policy]] | None


@define(eq=False, slots=False)
class RoomActor(Actor):
    """The actor that finds whom a post in one room wakes, and notifies the members in turn."""

    _storage: Storage
    _notify: Callable[[str], None]
    _can_start: Callable[[Session], bool]
    _with_pagers: Callable[[], Collection[str]]
    _roster: Roster = field(factory=lambda: Roster([]))
    _roster_version: int = -1
    _startable: set[str] = field(factory=set[str])
    _activity: tuple[int, int] | None = None
    _to_notify: dict[str, None] = field(factory=dict[str, None])  # first in, first out
    _has_new_activity: bool = False
    _must_read: bool = True

    async def act(self) -> None:
        asks = self.mailbox.waiting(FindAudience)
        self._must_read |= bool(asks) or self.mailbox.was_notified or self._has_new_activity
        if not self._must_read:  # each member would otherwise wait for one more read
            self._notify_next_member()
            return
        snapshot = await self._storage.read(lambda store: self._read_snapshot(store, bool(asks)))
        self._must_read = False
        if snapshot.members is not None:
            self._roster = Roster(snapshot.members, project_of(self.key))
            self._roster_version = snapshot.roster_version
            wakeable = self._roster.wakeable.values()
            self._startable = {s.id for s in wakeable if self._can_start(s)}
        for ask, reply in asks:
            self.mailbox.answer(reply, self._roster.audience(ask.body, ask.author_id))
        self._notify_next_member()
        if snapshot.activity != self._activity:
            # The poster's confirmation goes out before the members' work begins.
            self._activity, self._has_new_activity = snapshot.activity, True
            self.act_again_in(_HEAD_START_SECONDS)

    def _read_snapshot(self, store: Store, is_asked: bool) -> _Snapshot:
        """Read the room's activity, and its members only if they are needed and have changed."""
        if not (room := store.rooms.get(self.key)):
            return _Snapshot((0, 0), -1, [])  # there is no such room, so it has no members
        # Members are not read at each join, or filling a room would take quadratic time.
        is_needed = is_asked or self._has_new_activity
        is_stale = is_needed and room.roster_version != self._roster_version
        members = store.rooms.members(room.name) if is_stale else None
        activity = (store.streams.get(ROOM + room.name).last_seq, room.revision)
        return _Snapshot(activity, room.roster_version, members)

    def _notify_next_member(self) -> None:
        """Notify one member in each turn, so that a large room does not block the event loop."""
        if self._has_new_activity:
            self._has_new_activity = False
            listening = self._roster.wakeable.keys() & self._with_pagers()
            self._to_notify |= dict.fromkeys(sorted(listening | self._startable))
        if self._to_notify:
            member = next(iter(self._to_notify))
            del self._to_notify[member]
            self._notify(member)
            self.act_again_in(0)
