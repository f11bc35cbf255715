"""Rooms: making, joining and posting. `msg.read` reads one as `room:NAME`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from attrs import field, frozen

from ....storage.addresses import ROOM
from ....storage.errors import MootError
from ....storage.project_names import Name, in_text, local
from ....storage.read_positions import ENDLESS, Ack
from ....storage.records import Draft, Policy, Receipt, Room
from ....storage.store import Store
from ...base.limits import PAGE_MESSAGES
from ...base.validation import check_name
from ...mail.delivery_paths import PAST_HOP_LIMIT
from ...streams.room_actor import FindAudience, RoomActor
from ...streams.room_audience import Audience
from ...supervisor.loop_guard import next_hop
from ..caller import Caller
from ..lookup import find_room, stored_room
from .base import Body, Done, GivenMeta, Keyed, Label, Query, Write, method


@frozen
class RoomInfo:
    """`notify` is the caller's policy, and with `unread` is empty unless the caller is a member."""

    name: Name
    topic: str
    members: tuple[Name, ...]
    total: int
    unread: int
    revision: int
    notify: str
    created_at: str
    latest_at: str


def _describe(store: Store, caller: Caller, room: Room) -> RoomInfo:
    return next(_describe_all(store, caller, [room]))


def _describe_all(store: Store, caller: Caller, rooms: Sequence[Room]) -> Iterator[RoomInfo]:
    names = [room.name for room in rooms]
    members, policies = store.rooms.member_names(names), store.rooms.policies(caller.id, names)
    streams = store.streams.summaries_of([ROOM + name for name in names], caller.id)
    for room in rooms:
        stream = streams[ROOM + room.name]
        yield RoomInfo(
            room.name,
            room.topic,
            tuple(members[room.name]),
            stream.total,
            stream.unread if room.name in policies else 0,
            room.revision,
            policies.get(room.name, ""),
            room.created_at,
            stream.latest_at,
        )


@frozen
class Rooms:
    rooms: tuple[RoomInfo, ...]


@method("room.list", also=["viewer"])
class ListRooms(Query[Rooms]):
    """Lists the rooms of the caller's project, or of `all_projects`, by name."""

    all_projects: bool = field(default=False, kw_only=True)

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> Rooms:
        return Rooms(
            tuple(
                _describe_all(
                    store, caller, store.rooms.all(caller.listed_project(self.all_projects))
                )
            )
        )


@method("room.show", also=["viewer"])
class ShowRoom(Query[RoomInfo]):
    """One room."""

    room: str

    def read(self, store: Store, caller: Caller) -> RoomInfo:
        return _describe(store, caller, find_room(store, caller.project, self.room))


@method("room.create")
class CreateRoom(Write[RoomInfo]):
    """Makes a room. Names are unique whatever their case."""

    name: Annotated[str, check_name]
    topic: Label = ""

    def apply(self, store: Store, caller: Caller) -> RoomInfo:
        name = stored_room(store, caller.project, self.name)
        check_name(local(name))
        room = Room(name, self.topic, store.stamp)
        store.rooms.add(room)
        # The deletion of an earlier room of this name may have been cut short.
        while store.retention.drop_some(ROOM + room.name, ENDLESS, PAGE_MESSAGES).has_left_some:
            pass
        return _describe(store, caller, room)


@method("room.join", "session")
class Join(Write[RoomInfo]):
    """Joins a room at its end. Joining again changes the policy and keeps the cursor."""

    room: str
    notify: Policy = "all"

    def apply(self, store: Store, caller: Caller) -> RoomInfo:
        room = find_room(store, caller.project, self.room)
        if store.rooms.join(room, caller.own_session(store).id, self.notify):
            stream = ROOM + room.name
            store.positions.ack(
                caller.id, [Ack(stream, through=store.streams.get(stream).last_seq)]
            )
        return _describe(store, caller, room)


@method("room.leave", "session")
class Leave(Write[Done]):
    """Leaves a room, which goes on without the caller."""

    room: str

    def apply(self, store: Store, caller: Caller) -> Done:
        room = find_room(store, caller.project, self.room)
        member = store.rooms.membership(room.name, caller.id)
        if member is None:
            raise MootError(
                "not-a-member", f"{caller.sender.label} is not a member of {in_text(room.name)}."
            )
        store.rooms.leave(member)
        return Done()


@frozen
class Posted(Receipt):
    """`woken` names the members for whom the post is a reason to wake.

    `unreached` has the mentions that wake nobody.
    """

    woken: tuple[Name, ...]
    unreached: tuple[str, ...]
    warning: str = ""


@method("room.post")
class Post(Keyed[Posted]):
    """Posts to a room, whether or not the caller is a member."""

    room: str
    body: Body
    thread_id: Label = ""
    meta: GivenMeta = field(default=None, kw_only=True)

    async def run(self, caller: Caller) -> Posted:
        services = caller.services
        # Only the transaction may refuse a missing room, since a repeat gets its first result.
        known = await services.storage.read(
            lambda store: store.rooms.get(stored_room(store, caller.project, self.room))
        )
        audience = Audience((), frozenset(), ())
        if known:
            audience = await services.actors.ask(
                RoomActor, known.name, FindAudience(self.body, caller.id)
            )

        def step(store: Store) -> Posted:
            stream = ROOM + find_room(store, caller.project, self.room).name
            chain, wakes = next_hop(store, services.config, caller.id)
            draft = Draft(stream, self.body, caller.sender, self.thread_id, meta=self.meta)
            post = store.messages.append(draft._replace(wakes=wakes, chain=chain))
            store.messages.note_mentions(post, audience.mentioned_ids)
            woken, warning = (audience.woken, "") if wakes else ((), PAST_HOP_LIMIT.warning)
            receipt = (post.id, post.seq, post.stream, post.created_at)
            return Posted(*receipt, woken, audience.unreached, warning)

        return await self.commit(caller, step, Posted)
