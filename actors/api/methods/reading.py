"""Reading any stream: a page at a time or by subscription. And marking it read."""

import math
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import trio
from attrs import evolve, field, frozen

from ....storage import read_positions
from ....storage.addresses import INBOX, ROOM, inbox_of
from ....storage.errors import MootError
from ....storage.project_names import in_text
from ....storage.records import Batch, Mark, Selection
from ....storage.store import Store
from ...base.limits import OPEN_WAITS, PAGE_MESSAGES, too_large
from ...mail.backlog import note_wake
from ...streams.stream_actor import Feed
from ...supervisor.open_waits import DeletionWatch
from ..caller import Caller, forbidden
from ..lookup import find_recipient, find_sender_id
from .base import Call, Done, Label, Query, Write, method


def select(
    store: Store,
    caller: Caller,
    topic: str,
    all: bool,
    after: int,
    thread_id: str = "",
    senders: Sequence[str] = (),
) -> Selection:
    stream = caller.stream(store, topic)
    # What retention took before this reader came is not missed.
    gone = store.streams.get(stream).pruned_seq if all and not after else 0
    sender_ids = tuple(find_sender_id(store, caller.project, sender) for sender in senders)
    return Selection(stream, "" if all else caller.id, after, thread_id, sender_ids, gone)


def watch_streams(watch: DeletionWatch, selections: Sequence[Selection]) -> None:
    """Nothing more can come to a deleted session's inbox, or to a deleted room."""
    for stream in (s.stream for s in selections if s.stream.startswith(INBOX)):
        gone = MootError("unknown-target", f"The session of {stream} has been deleted.")
        watch.add(stream.removeprefix(INBOX), gone)
    for stream in (s.stream for s in selections if s.stream.startswith(ROOM)):
        room = in_text(stream.removeprefix(ROOM))
        watch.add(stream, MootError("unknown-room", f"The room {room} has been deleted."))


def listening(
    caller: Caller, selections: Sequence[Selection], *, in_turn: bool
) -> AbstractContextManager[None]:
    """A session that is blocked on its whole inbox needs no other wake. A viewer is nobody."""
    inbox = inbox_of(caller.id)
    is_whole = any(s.stream == inbox and not (s.thread_id or s.senders) for s in selections)
    if is_whole and caller.role != "viewer":
        return caller.services.waits.listening(caller.id, "in_turn" if in_turn else "inbox_readers")
    return nullcontext()


@method("msg.read", also=["viewer"])
class Read(Query[Batch]):
    """Reads a page of the caller's unread messages, or of `all`. Marks nothing.

    `topic` may also be `inbox:` for the caller's inbox, or `room:NAME`. With `newest`, or
    `before` a seq, the page is taken from the end, and `more` means that older messages exist.
    """

    topic: str
    all: bool = False
    after: int = 0
    thread_id: Label = ""
    senders: Sequence[str] = ()
    limit: int = PAGE_MESSAGES
    newest: bool = False
    before: int = 0

    def may_be_slow(self) -> bool:
        return bool(self.senders)  # no index finds a rare sender in a long stream

    def read(self, store: Store, caller: Caller) -> Batch:
        selection = select(
            store, caller, self.topic, self.all, self.after, self.thread_id, self.senders
        )
        limit = min(self.limit or PAGE_MESSAGES, PAGE_MESSAGES)
        if self.newest or self.before:
            return store.messages.read_newest(selection, limit, self.before)
        batch = store.messages.read(selection, limit)
        if self.after or not self.all:
            return batch
        # A reader of everything has missed only what it had not read before.
        unread = store.messages.read(Selection(selection.stream, caller.id), 1, clip=1)
        return evolve(batch, missed=unread.missed, pruned_through=unread.pruned_through)


@frozen
class Subscription:
    subscription: str


@method("msg.subscribe", also=["viewer"])
class Subscribe(Call[Subscription]):
    """Pushes the backlog, then live messages, as `msg.batch` notifications. Marks nothing.

    With `grouped`, a batch has `groups` in place of `messages`, which state once what neighbours
    have in common. With `paced`, it pauses after each batch until `msg.more`. `in_turn` is as in
    `msg.wait`. After `timeout` seconds it ends with the error `timeout`.
    """

    topic: str
    all: bool = False
    after: int = 0
    thread_id: Label = ""
    grouped: bool = field(default=False, kw_only=True)
    senders: Sequence[str] = field(default=(), kw_only=True)
    paced: bool = field(default=False, kw_only=True)
    in_turn: bool = field(default=False, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)

    async def run(self, caller: Caller) -> Subscription:
        if len(caller.feeds) >= OPEN_WAITS:
            raise too_large("This connection", OPEN_WAITS, "subscriptions")
        services, watch = caller.services, caller.watch_for_deletion()
        await services.storage.read(caller.own_session)
        selection = await services.storage.read(
            lambda store: select(
                store, caller, self.topic, self.all, self.after, self.thread_id, self.senders
            )
        )
        watch_streams(watch, [selection])
        id = f"sub_{next(caller.feed_numbers)}"
        caller.feeds[id] = Feed(
            selection, services.storage, services.actors, watch.guard, self.grouped, self.paced
        )
        return Subscription(id)

    @contextmanager
    def time_limit(self) -> Generator[None]:
        """Raise the error `timeout` if the block outlasts the subscription's timeout."""
        with trio.move_on_after(math.inf if self.timeout is None else self.timeout) as scope:
            yield
        if scope.cancelled_caught:
            raise MootError("timeout", "The subscription has timed out.")

    @contextmanager
    def waiting(self, caller: Caller, feed: Feed) -> Generator[None]:
        """Count the caller as blocked on the feed for as long as the block lasts."""
        with (
            caller.services.contacts.while_open(caller.id, is_activity=True),
            listening(caller, [feed.selection], in_turn=self.in_turn),
        ):
            yield

    async def first_batch(self, caller: Caller) -> Batch:
        """Subscribe for one batch, on behalf of a caller that has no connection to push to."""
        feed = caller.feeds.pop((await self.run(caller)).subscription)
        with self.time_limit(), self.waiting(caller, feed):
            return (await feed.next()).batch


@method("msg.unsubscribe", also=["viewer"])
class Unsubscribe(Call[Done]):
    """Ends a subscription of this connection."""

    subscription: str

    async def run(self, caller: Caller) -> Done:
        if feed := caller.feeds.pop(self.subscription, None):
            feed.scope.cancel()
        return Done()


@frozen
class Unread:
    unread: int


@method("msg.ack")
class Ack(Write[Unread]):
    """Marks `seqs` read, or everything up to `through`, or with `all` the whole stream.

    The operator may name a session as the `reader`.
    """

    topic: str
    seqs: Sequence[int] | None = None
    through: int | None = None
    reader: str = ""
    all: bool = False

    def apply(self, store: Store, caller: Caller) -> Unread:
        if self.seqs is None and self.through is None and not self.all:
            raise MootError("invalid", "Say what to mark: give seqs, through or all.")
        stream = caller.stream(store, self.topic)
        reader = (
            find_recipient(store, caller.project, self.reader)
            if self.reader
            else caller.own_session(store)
        )
        if reader.id != caller.id and not caller.is_operator:
            raise forbidden("A session acks only for itself.")
        through = store.streams.get(stream).last_seq if self.all else self.through or 0
        seqs = self.seqs or ()
        store.positions.ack(reader.id, [read_positions.Ack(stream, seqs, through)])
        if stream.startswith((INBOX, ROOM)):
            store.changes.sessions.add(reader.id)
            note_wake(store, caller.services.config, reader, [Mark(stream, (*seqs, through))])
        return Unread(store.streams.summary(stream, reader.id).unread)
