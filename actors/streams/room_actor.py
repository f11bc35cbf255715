"""One actor for each active room. It knows the members, and passes activity on to them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from attrs import frozen

from ...storage.addresses import ROOM
from ...storage.project_names import project_of
from ...storage.records import Policy, Session
from ...storage.store import Store
from ..kernel.actor import Actor
from ..kernel.mailbox import Ask, Mailbox
from ..writer.storage import Storage
from .room_audience import Audience, Roster

_HEAD_START_SECONDS = 0.003


@frozen
class FindAudience(Ask[Audience]):
    """Asks whom a post would wake."""

    body: str
    author_id: str


class Members(NamedTuple):
    """What a room needs in order to wake its members."""

    nudge: Callable[[str], None]
    can_start: Callable[[Session], bool]
    with_pagers: Callable[[], Collection[str]]


class _Look(NamedTuple):
    activity: tuple[int, int]  # the last post and the last revision
    roster_version: int
    members: list[tuple[Session, Policy]] | None


class RoomActor(Actor):
    def __init__(self, key: str, mailbox: Mailbox, storage: Storage, members: Members) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._members = members
        self._roster = Roster([])
        self._roster_version = -1
        self._startable: set[str] = set()
        self._activity: tuple[int, int] | None = None
        self._to_nudge: dict[str, None] = {}  # first in, first out
        self._unannounced = False
        self._has_to_look = True

    async def act(self) -> None:
        asks = self.mailbox.waiting(FindAudience)
        self._has_to_look |= bool(asks) or self.mailbox.was_notified or self._unannounced
        if not self._has_to_look:  # each member would otherwise wait for one more read
            self._nudge_a_member()
            return
        look = await self._storage.read(lambda store: self._look(store, bool(asks)))
        self._has_to_look = False
        if look is None:  # there is no such room, so nobody hears
            look = _Look((0, 0), -1, [])
        if look.members is not None:
            self._roster, self._roster_version = (
                Roster(look.members, project_of(self.key)),
                look.roster_version,
            )
            wakeable = self._roster.wakeable.values()
            self._startable = {s.id for s in wakeable if self._members.can_start(s)}
        for ask, reply in asks:
            self.mailbox.answer(reply, self._roster.audience(ask.body, ask.author_id))
        self._nudge_a_member()
        if look.activity != self._activity:
            # The poster's confirmation goes out before the members' work begins.
            self._activity, self._unannounced = look.activity, True
            self.act_again_in(_HEAD_START_SECONDS)

    def _look(self, store: Store, is_asked: bool) -> _Look | None:
        if not (room := store.rooms.get(self.key)):
            return None
        # Not at each join, or filling a room would take time by the square of its size.
        is_stale = (is_asked or self._unannounced) and room.roster_version != self._roster_version
        return _Look(
            (store.streams.get(ROOM + room.name).last_seq, room.revision),
            room.roster_version,
            store.rooms.members(room.name) if is_stale else None,
        )

    def _nudge_a_member(self) -> None:
        """One a turn, so that a large room does not hold up the loop."""
        if self._unannounced:
            self._unannounced = False
            listening = self._roster.wakeable.keys() & self._members.with_pagers()
            self._to_nudge |= dict.fromkeys(sorted(listening | self._startable))
        if self._to_nudge:
            member = next(iter(self._to_nudge))
            del self._to_nudge[member]
            self._members.nudge(member)
            self.act_again_in(0)
