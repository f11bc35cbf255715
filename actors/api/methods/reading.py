"""Reading any stream by page or by subscription, waiting for messages, and marking them read."""

import math
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Literal

import trio
from attrs import Factory, evolve, field, frozen

from ....storage import read_positions
from ....storage.addresses import INBOX, ROOM, STATUS_TOPIC, SYSTEM, inbox_of
from ....storage.errors import MootError
from ....storage.project_names import Name, in_text
from ....storage.records import Batch, Mark, Selection, Session
from ....storage.store import Store
from ...base.limits import MESSAGES_PER_RESULT, OPEN_WAITS, too_large
from ...kernel.nurseries import first_of
from ...mail.backlog import record_wake
from ...sessions.state_changes import find_session_or_operator
from ...streams.stream_actor import Feed, StreamActor, UntilPast
from ...supervisor.blockers import Notice, Why
from ...supervisor.open_waits import DeletionWatch
from ..caller import Caller, forbidden, invalid
from ..lookup import find_recipient, find_sender_id
from .base import Call, Done, Label, Query, Wait, Write, method


def _select(
    store: Store, caller: Caller, call: "Read | Subscribe | WaitForMessages", topic: str, after: int
) -> Selection:
    """Return the selection of messages that a call's filters ask for in one topic."""
    stream = caller.resolve_stream(store, topic)
    # What retention took before this reader came is not missed.
    gone = store.streams.get(stream).pruned_seq if call.all and not after else 0
    sender_ids = tuple(find_sender_id(store, caller.project, sender) for sender in call.senders)
    return Selection(stream, "" if call.all else caller.id, after, call.thread_id, sender_ids, gone)


def watch_streams(watch: DeletionWatch, selections: Sequence[Selection]) -> None:
    """Make a wait end if the session or room of a selected stream is deleted."""
    for stream in (s.stream for s in selections if s.stream.startswith(INBOX)):
        gone = MootError("unknown-target", f"The session of {stream} has been deleted.")
        watch.add(stream.removeprefix(INBOX), gone)
    for stream in (s.stream for s in selections if s.stream.startswith(ROOM)):
        room = in_text(stream.removeprefix(ROOM))
        watch.add(stream, MootError("unknown-room", f"The room {room} has been deleted."))


def listening(
    caller: Caller, selections: Sequence[Selection], *, in_turn: bool
) -> AbstractContextManager[None]:
    """Count a session that waits on its whole inbox as listening, so it needs no other wake."""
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
    limit: int = MESSAGES_PER_RESULT
    newest: bool = False
    before: int = 0

    def may_be_slow(self) -> bool:
        return bool(self.senders)  # no index finds a rare sender in a long stream

    def read(self, store: Store, caller: Caller) -> Batch:
        selection = _select(store, caller, self, self.topic, self.after)
        limit = min(self.limit or MESSAGES_PER_RESULT, MESSAGES_PER_RESULT)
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
        selection = await caller.read(lambda s: _select(s, caller, self, self.topic, self.after))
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
            raise invalid("Say what to mark: give seqs, through or all.")
        stream = caller.resolve_stream(store, self.topic)
        if self.reader:
            reader = find_recipient(store, caller.project, self.reader)
        else:
            reader = caller.own_session(store)
        if reader.id != caller.id and not caller.is_operator:
            raise forbidden("A session acks only for itself.")
        through = store.streams.get(stream).last_seq if self.all else self.through or 0
        seqs = self.seqs or ()
        store.positions.ack(reader.id, [read_positions.Ack(stream, seqs, through)])
        if stream.startswith((INBOX, ROOM)):
            store.changes.sessions.add(reader.id)
            record_wake(store, caller.config, reader, [Mark(stream, (*seqs, through))])
        return Unread(store.streams.summary(stream, reader.id).unread)


@frozen
class Arrival:
    """How a wait for messages ended. `missing` names the senders that have not posted."""

    status: Literal["arrived", "timeout", "notice"]
    missing: tuple[Name, ...] = ()
    notice: Notice | None = None


@method("msg.wait", also=["viewer"])
class WaitForMessages(Wait[Arrival]):
    """Blocks until `msg.read` would find `count` messages in these topics. `after` is by topic.

    With `barrier`, each of `senders` must have posted, and one that ended first gives a notice.
    With `in_turn`, as in `page.arm`, it stands in for no wake once the session is `awaiting`.
    """

    topics: Sequence[str]
    all: bool = False
    after: dict[str, int] = Factory(dict[str, int])
    thread_id: Label = ""
    senders: Sequence[str] = ()
    count: int = 1
    barrier: bool = False
    in_turn: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Arrival:
        if not 0 < len(self.topics) <= OPEN_WAITS:
            raise invalid(f"topics: Name from 1 to {OPEN_WAITS} topics.")
        storage, watch = caller.services.storage, caller.watch_for_deletion()
        after = {topic: self.after.get(topic, 0) for topic in self.topics}
        wanted = await caller.read(lambda s: [_select(s, caller, self, t, after[t]) for t in after])
        watch_streams(watch, wanted)
        await storage.read(caller.own_session)
        heads = {STATUS_TOPIC: 0} if self.barrier else {}  # a sender's end is announced there
        heads |= {selection.stream: selection.after for selection in wanted}
        tally = _Tally(wanted, self.count, wanted[0].senders if self.barrier else (), heads)
        # No index finds a rare sender in a long stream. Later reads see only what is new.
        first_read = storage.read_in_thread if self.senders else storage.read
        with listening(caller, wanted, in_turn=self.in_turn), self.timeout_scope(), watch.guard():
            tally = await first_read(tally.updated)
            while tally.arrival.status == "timeout":
                ask = partial(caller.services.actors.ask, StreamActor)
                await first_of(partial(ask, s, UntilPast(head)) for s, head in tally.heads.items())
                tally = await storage.read(tally.updated)
            return tally.arrival
        return (await first_read(tally.updated)).arrival


@frozen
class _Tally:
    """The messages and senders that a wait still lacks. Each message is counted only once."""

    wanted: Sequence[Selection]
    lacking: int
    missing: Sequence[str]
    heads: dict[str, int]
    arrival: Arrival = Arrival("timeout")

    def updated(self, store: Store) -> "_Tally":
        """Return the tally after counting the messages past `heads`."""
        lacking, missing = self.lacking, self.missing
        for selection in self.wanted:
            new = evolve(selection, after=max(selection.after, self.heads[selection.stream]))
            lacking -= store.messages.count(new, lacking)
            missing = [i for i in missing if not store.messages.count(evolve(new, senders=(i,)), 1)]
        heads = {stream: store.streams.get(stream).last_seq for stream in self.heads}
        senders = [_find_sender(store, id) for id in missing]
        return _Tally(self.wanted, lacking, missing, heads, _arrival(senders, lacking))


def _arrival(missing: Sequence[Session], lacking: int) -> Arrival:
    """Return a barrier's outcome so far, which is a notice if a missing session has ended."""
    names = tuple(session.name for session in missing)
    if ended := next((session for session in missing if session.ended), None):
        why = Why.KILLED_BEFORE_POSTING if ended.reason == "killed" else Why.ENDED_BEFORE_POSTING
        notice = why.about(ended.name, ended.reason).notice_for_barrier(ended)
        return Arrival("notice", names, notice)
    return Arrival("timeout", names) if missing or lacking else Arrival("arrived")


def _find_sender(store: Store, id: str) -> Session:
    """Return a sender. The daemon counts as a working session, and a deleted one as ended."""
    state = "working" if id == SYSTEM else "ended"
    placeholder = Session(id, id, id, "external", "", 0, state, "exited")
    return find_session_or_operator(store, id) or placeholder
