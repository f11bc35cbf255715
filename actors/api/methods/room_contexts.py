"""A room's shared context."""

from attrs import field, frozen

from ....storage.errors import MootError
from ....storage.project_names import Name, in_text
from ....storage.records import Revision, Splice
from ....storage.store import Store
from ...base.limits import BODY_BYTES, PAGE_MESSAGES, check_bytes
from ...base.validation import in_command
from ...mail.delivery_paths import PAST_HOP_LIMIT
from ...supervisor.loop_guard import next_hop
from ..caller import Caller
from ..lookup import find_room
from .base import Body, Query, R, Text, Write, family, method


@frozen
class Context:
    room: Name
    revision: int
    text: str


@method("room.context.show", also=["viewer"])
class ShowContext(Query[Context]):
    """A room's context, now or at an earlier `revision`."""

    room: str
    revision: int | None = None

    def may_be_slow(self) -> bool:
        return self.revision is not None  # it is rebuilt from all the changes before it

    def read(self, store: Store, caller: Caller) -> Context:
        room = find_room(store, caller.project, self.room)
        revision = room.revision if self.revision is None else self.revision
        if revision > room.revision:
            raise MootError(
                "unknown-revision",
                f"The context of {in_text(room.name)} has revisions 0 to {room.revision}.",
            )
        return Context(room.name, revision, store.rooms.context(room, revision))


@frozen
class Revised:
    room: Name
    revision: int
    warning: str = ""


@family
class _Revising(Write[R]):
    room: str
    if_revision: int | None = field(default=None, kw_only=True)

    def splice(self, text: str) -> Splice:
        raise NotImplementedError

    def revise(self, store: Store, caller: Caller) -> Revised:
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
        chain, wakes = next_hop(store, caller.services.config, caller.id)
        revision = store.rooms.revise(room, splice, caller.sender, chain, wakes)
        return Revised(room.name, revision, "" if wakes else PAST_HOP_LIMIT.warning)


@method("room.context.append")
class AppendContext(_Revising[Revised]):
    """Adds `text` on a new line, as one revision."""

    text: Body

    def splice(self, text: str) -> Splice:
        return Splice(len(text), 0, ("" if text[-1:] in ("", "\n") else "\n") + self.text)

    def apply(self, store: Store, caller: Caller) -> Revised:
        return self.revise(store, caller)


@method("room.context.edit")
class EditContext(_Revising[Revised]):
    """Replaces the one literal match of `search`, as one revision."""

    search: Text
    replace: Text

    def splice(self, text: str) -> Splice:
        if not self.search:
            raise MootError("invalid", "search: It is empty. Give the exact text to replace.")
        start = text.find(self.search)
        if start < 0:
            crlf = ", with its CRLF line ends" if self.search in text.replace("\r\n", "\n") else ""
            raise MootError(
                "no-match", f"Found 0 matches, so nothing changed. Copy the text exactly{crlf}."
            )
        if text.find(self.search, start + 1) >= 0:  # also finds a match that overlaps the first
            raise MootError(
                "several-matches",
                f"Found {max(2, text.count(self.search))} matches, so nothing changed. "
                "Include more of the text around it.",
            )
        return Splice(start, len(self.search), self.replace)

    def apply(self, store: Store, caller: Caller) -> Revised:
        return self.revise(store, caller)


@frozen
class History:
    room: Name
    revisions: tuple[Revision, ...]
    more: bool


@method("room.context.history", also=["viewer"])
class ContextHistory(Query[History]):
    """Each revision's author and time, oldest first, from `offset`."""

    room: str
    offset: int = 0

    def read(self, store: Store, caller: Caller) -> History:
        room = find_room(store, caller.project, self.room)
        revisions = store.rooms.history(room, self.offset, PAGE_MESSAGES)
        return History(room.name, tuple(revisions), self.offset + len(revisions) < room.revision)
