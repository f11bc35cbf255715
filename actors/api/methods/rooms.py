"""Rooms: their members, posts and shared context. `msg.read` reads one as `room:NAME`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from attrs import field, frozen

from ....storage.addresses import ROOM
from ....storage.errors import MootError
from ....storage.project_names import Name, in_text, local
from ....storage.read_positions import ENDLESS, Ack
from ....storage.records import Draft, Policy, Receipt, Revision, Room, Splice
from ....storage.store import Store
from ...base.limits import BODY_BYTES, MESSAGES_PER_RESULT, check_bytes
from ...base.validation import check_name, in_command
from ...mail.delivery_paths import PAST_HOP_LIMIT
from ...streams.room_actor import FindAudience, RoomActor
from ...streams.room_audience import Audience
from ...supervisor.loop_guard import next_hop
from ..caller import Caller, invalid
from ..lookup import find_room, stored_room
from .base import Body, Done, GivenMeta, Keyed, Label, Query, Text, Write, family, method


@frozen
class RoomInfo:
    """A room. `notify` is the caller's policy, and like `unread` is empty unless it is a member."""

    name: Name
    topic: str
    members: tuple[Name, ...]
    total: int
    unread: int
    revision: int
    notify: str
    created_at: str
    latest_at: str


def _room_info(store: Store, caller: Caller, room: Room) -> RoomInfo:
    return next(_room_infos(store, caller, [room]))


def _room_infos(store: Store, caller: Caller, rooms: Sequence[Room]) -> Iterator[RoomInfo]:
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


@method("room.list", also=["viewer"], slow=True)
class ListRooms(Query[Rooms]):
    """Lists the rooms of the caller's project, or of `all_projects`, by name."""

    all_projects: bool = field(default=False, kw_only=True)

    def read(self, store: Store, caller: Caller) -> Rooms:
        rooms = store.rooms.all(caller.listed_project(self.all_projects))
        return Rooms(tuple(_room_infos(store, caller, rooms)))


@method("room.show", also=["viewer"])
class ShowRoom(Query[RoomInfo]):
    """Returns one room."""

    room: str

    def read(self, store: Store, caller: Caller) -> RoomInfo:
        return _room_info(store, caller, find_room(store, caller.project, self.room))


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
        stream = ROOM + room.name
        while store.retention.drop_some(stream, ENDLESS, MESSAGES_PER_RESULT).has_left_some:
            pass
        return _room_info(store, caller, room)


@method("room.join", "session")
class Join(Write[RoomInfo]):
    """Joins a room at its end. Joining again changes the policy and keeps the cursor."""

    room: str
    notify: Policy = "all"

    def apply(self, store: Store, caller: Caller) -> RoomInfo:
        room = find_room(store, caller.project, self.room)
        if store.rooms.join(room, caller.own_session(store).id, self.notify):
            stream = ROOM + room.name
            last_seq = store.streams.get(stream).last_seq
            store.positions.ack(caller.id, [Ack(stream, through=last_seq)])
        return _room_info(store, caller, room)


@method("room.leave", "session")
class Leave(Write[Done]):
    """Leaves a room, which goes on without the caller."""

    room: str

    def apply(self, store: Store, caller: Caller) -> Done:
        room = find_room(store, caller.project, self.room)
        member = store.rooms.membership(room.name, caller.id)
        if member is None:
            why = f"{caller.sender.label} is not a member of {in_text(room.name)}."
            raise MootError("not-a-member", why)
        store.rooms.leave(member)
        return Done()


@frozen
class Posted(Receipt):
    """The receipt of a post. `woken` names the members for whom it is a reason to wake.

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
        services, project = caller.services, caller.project
        # Only the transaction may refuse a missing room, since a repeat gets its first result.
        known = await caller.read(lambda s: s.rooms.get(stored_room(s, project, self.room)))
        audience = Audience((), frozenset(), ())
        if known:
            question = FindAudience(self.body, caller.id)
            audience = await services.actors.ask(RoomActor, known.name, question)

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


@frozen
class Context:
    room: Name
    revision: int
    text: str


@method("room.context.show", also=["viewer"])
class ShowContext(Query[Context]):
    """Returns a room's context, now or at an earlier `revision`."""

    room: str
    revision: int | None = None

    def may_be_slow(self) -> bool:
        return self.revision is not None  # it is rebuilt from all the changes before it

    def read(self, store: Store, caller: Caller) -> Context:
        room = find_room(store, caller.project, self.room)
        revision = room.revision if self.revision is None else self.revision
        if revision > room.revision:
            why = f"The context of {in_text(room.name)} has revisions 0 to {room.revision}."
            raise MootError("unknown-revision", why)
        return Context(room.name, revision, store.rooms.context(room, revision))


@frozen
class Revised:
    room: Name
    revision: int
    warning: str = ""


@family
class _Revising(Write[Revised]):
    """The base of the methods that change a room's context."""

    room: str
    if_revision: int | None = field(default=None, kw_only=True)

    def splice(self, text: str) -> Splice:
        """Return the change to make to the current text."""
        raise NotImplementedError

    def apply(self, store: Store, caller: Caller) -> Revised:
        room = find_room(store, caller.project, self.room)
        if self.if_revision not in (None, room.revision):
            raise MootError(
                "stale-revision",
                f"The context is at revision {room.revision}, not {self.if_revision}. "
                f"Read it again with `moot room context show {in_command(room.name)}`.",
            )
        text = store.rooms.context(room, room.revision)
        splice = self.splice(text)
        check_bytes("The context", splice.apply(text), BODY_BYTES)
        chain, wakes = next_hop(store, caller.config, caller.id)
        revision = store.rooms.revise(room, splice, caller.sender, chain, wakes)
        return Revised(room.name, revision, "" if wakes else PAST_HOP_LIMIT.warning)


@method("room.context.append")
class AppendContext(_Revising):
    """Adds `text` on a new line, as one revision."""

    text: Body

    def splice(self, text: str) -> Splice:
        return Splice(len(text), 0, ("" if text[-1:] in ("", "\n") else "\n") + self.text)


@method("room.context.edit")
class EditContext(_Revising):
    """Replaces the one literal match of `search`, as one revision."""

    search: Text
    replace: Text

    def splice(self, text: str) -> Splice:
        if not self.search:
            raise invalid("search: It is empty. Give the exact text to replace.")
        start = text.find(self.search)
        if start < 0:
            crlf = ", with its CRLF line ends" if self.search in text.replace("\r\n", "\n") else ""
            advice = f"Copy the text exactly{crlf}."
            raise MootError("no-match", f"Found 0 matches, so nothing changed. {advice}")
        if text.find(self.search, start + 1) >= 0:  # also finds a match that overlaps the first
            found = f"Found {max(2, text.count(self.search))} matches, so nothing changed."
            raise MootError("several-matches", f"{found} Include more of the text around it.")
        return Splice(start, len(self.search), self.replace)


@frozen
class History:
    room: Name
    revisions: tuple[Revision, ...]
    more: bool


@method("room.context.history", also=["viewer"])
class ContextHistory(Query[History]):
    """Lists each revision's author and time, oldest first, from `offset`."""

    room: str
    offset: int = 0

    def read(self, store: Store, caller: Caller) -> History:
        room = find_room(store, caller.project, self.room)
        revisions = store.rooms.history(room, self.offset, MESSAGES_PER_RESULT)
        return History(room.name, tuple(revisions), self.offset + len(revisions) < room.revision)
