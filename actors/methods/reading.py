"""Reading any stream: a page at a time, by waiting, or by subscription. And marking it read."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import trio
from attrs import Factory, evolve, frozen

from ...storage.addresses import INBOX, ROOM, STATUS_TOPIC, inbox_of
from ...storage.errors import MootError
from ...storage.records import Batch, Mark, Selection, Session
from ...storage.store import Store
from ..caller import Caller, forbidden
from ..feed import Feed
from ..hub import Hub
from ..rules.limits import OPEN_WAITS, PAGE_MESSAGES, too_large
from ..rules.liveness import Notice, notice_of_absence
from ..steps.backlog import note_wake
from ..steps.targets import find_party, party
from ..stream_actor import Moved, StreamActor
from .call import Call, Done, Label, Query, Wait, Write, method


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
    if all and not after:  # what retention took before this reader came is not missed
        after = store.streams.get(stream).pruned_seq
    sender_ids = tuple(find_party(store, sender).id for sender in senders)
    return Selection(stream, "" if all else caller.id, after, thread_id, sender_ids)


def listening(caller: Caller, selections: Sequence[Selection]) -> AbstractContextManager[None]:
    """A session that is blocked on its whole inbox needs no other wake."""
    inbox = inbox_of(caller.id)
    if any(s.stream == inbox and not (s.thread_id or s.senders) for s in selections):
        return caller.hub.presence.listening(caller.id, pager=False)
    return nullcontext()


@method("msg.read")
class Read(Query[Batch]):
    """Reads a page of the caller's unread messages, or of `all`. Marks nothing.

    `topic` may also be `inbox:` for the caller's inbox, or `room:NAME`.
    """

    topic: str
    all: bool = False
    after: int = 0
    thread_id: Label = ""
    senders: Sequence[str] = ()
    limit: int = PAGE_MESSAGES

    def read(self, store: Store, caller: Caller) -> Batch:
        selection = select(
            store, caller, self.topic, self.all, self.after, self.thread_id, self.senders
        )
        return store.messages.read(selection, min(self.limit or PAGE_MESSAGES, PAGE_MESSAGES))


@frozen
class Arrival:
    """`missing` names the senders that have not posted."""

    status: Literal["arrived", "timeout", "notice"]
    missing: tuple[str, ...] = ()
    notice: Notice | None = None


@method("msg.wait")
class WaitForMessages(Wait[Arrival]):
    """Blocks until `msg.read` would find `count` messages in these topics. `after` is by topic.

    With `barrier`, each of `senders` must have posted, and one that ended first gives a notice.
    """

    topics: Sequence[str]
    all: bool = False
    after: dict[str, int] = Factory(dict[str, int])
    thread_id: Label = ""
    senders: Sequence[str] = ()
    count: int = 1
    barrier: bool = False

    async def run(self, caller: Caller) -> Arrival:
        if not 0 < len(self.topics) <= OPEN_WAITS:
            raise MootError("invalid", f"topics: Name from 1 to {OPEN_WAITS} topics.")
        with caller.hub.reading() as store:
            wanted = [self._select(store, caller, topic) for topic in dict.fromkeys(self.topics)]
        watched = [selection.stream for selection in wanted] + [STATUS_TOPIC] * self.barrier
        with listening(caller, wanted), self.patience():
            while True:
                with caller.hub.reading() as store:
                    arrival = self._judge(store, wanted)
                    heads = {stream: store.streams.get(stream).last_seq for stream in watched}
                if arrival.status != "timeout":
                    return arrival
                await _wait_for_any(caller.hub, heads)
        with caller.hub.reading() as store:
            return self._judge(store, wanted)

    def _select(self, store: Store, caller: Caller, topic: str) -> Selection:
        after = self.after.get(topic, 0)
        return select(store, caller, topic, self.all, after, self.thread_id, self.senders)

    def _judge(self, store: Store, wanted: Sequence[Selection]) -> Arrival:
        missing = self._missing(store, wanted) if self.barrier else []
        names = tuple(session.name for session in missing)
        if ended := next((session for session in missing if session.ended), None):
            return Arrival("notice", names, notice_of_absence(ended))
        found = sum(store.messages.count(selection, self.count) for selection in wanted)
        return Arrival("timeout", names) if missing or found < self.count else Arrival("arrived")

    def _missing(self, store: Store, wanted: Sequence[Selection]) -> list[Session]:
        return [
            party(store, id) or Session(id, id, id, "external", "", 0, "ended", "exited")
            for id in wanted[0].senders
            if not any(store.messages.count(evolve(s, senders=(id,)), 1) for s in wanted)
        ]


async def _wait_for_any(hub: Hub, heads: dict[str, int]) -> None:
    failures: list[MootError] = []

    async def watch(stream: str, head: int) -> None:
        try:
            await hub.supervisor.ask(StreamActor, stream, Moved(head))
        except MootError as error:
            failures.append(error)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for stream, head in heads.items():
            nursery.start_soon(watch, stream, head)
    if failures:
        raise failures[0]


@frozen
class Subscription:
    subscription: str


@method("msg.subscribe")
class Subscribe(Call[Subscription]):
    """Pushes the backlog, then live messages, as `msg.batch` notifications. Marks nothing."""

    topic: str
    all: bool = False
    after: int = 0
    thread_id: Label = ""

    async def run(self, caller: Caller) -> Subscription:
        if len(caller.feeds) >= OPEN_WAITS:
            raise too_large("This connection", OPEN_WAITS, "subscriptions")
        with caller.hub.reading() as store:
            selection = select(store, caller, self.topic, self.all, self.after, self.thread_id)
        id = f"sub_{next(caller.feed_numbers)}"
        caller.feeds[id] = Feed(caller.hub, selection)
        return Subscription(id)


@method("msg.unsubscribe")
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
    """Marks `seqs` read, or all up to `through`, or with neither the whole stream.

    The operator may name a session as the `reader`.
    """

    topic: str
    seqs: Sequence[int] | None = None
    through: int | None = None
    reader: str = ""

    def apply(self, store: Store, caller: Caller) -> Unread:
        stream = caller.stream(store, self.topic)
        reader = find_party(store, self.reader) if self.reader else caller.itself(store)
        if reader.id != caller.id and not caller.is_operator:
            raise forbidden("A session acks only for itself.")
        through = self.through or 0
        if self.seqs is None and self.through is None:
            through = store.streams.get(stream).last_seq
        seqs = self.seqs or ()
        store.positions.ack(reader.id, stream, seqs, through)
        if stream.startswith((INBOX, ROOM)):
            store.news.sessions.add(reader.id)
            note_wake(store, reader, [Mark(stream, (*seqs, through))])
        return Unread(store.streams.summary(stream, reader.id).unread)
