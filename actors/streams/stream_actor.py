"""Live reading of a stream: its actor, whose reads all readers share, and each reader's feed."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from operator import attrgetter

import orjson
import trio
from attrs import define, evolve, field, fields_dict, frozen

from ...storage.records import Batch, Message, Selection
from ...storage.store import Store
from ..base.codec import encoder_for
from ..base.limits import MESSAGES_PER_RESULT
from ..config.settings import Settings
from ..kernel.actor import Actor
from ..kernel.mailbox import Ask
from ..kernel.registry import Registry
from ..writer.store_access import Storage

_TAIL_CHARACTERS = 4 << 20
_BACKLOG_PAGE = 50  # a reader that replays a long history must leave room for those who write
_PAUSE_SECONDS_PER_MEGABYTE = 0.003
_TURNS_OF_A_WRITE = 5  # of the event loop, from its frame to its answer
_shared_fields = attrgetter(*fields_dict(Message).keys() - {"id", "seq", "body"})


class SharedBatch:
    """A batch that is encoded once, however many subscribers get it."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.size = sum(len(message.body) + 256 for message in batch.messages)
        self._encoded: dict[tuple[str, bool], bytes] = {}

    def encoded(self, project: str, is_grouped: bool) -> bytes:
        """Return the messages as JSON for readers in `project`, encoding each form only once."""
        if (project, is_grouped) not in self._encoded:
            messages, encode = self.batch.messages, encoder_for(project)
            encoded = _encode_in_groups(messages, encode) if is_grouped else encode(messages)
            self._encoded[project, is_grouped] = encoded
        return self._encoded[project, is_grouped]


def _encode_in_groups(messages: Sequence[Message], encode: Callable[[object], bytes]) -> bytes:
    """Encode each run of consecutive, similar messages as its first, with `ids` and `bodies`."""
    groups: list[dict[str, object]] = []
    numbered = enumerate(messages)
    for _, neighbours in groupby(numbered, lambda n: (n[1].seq - n[0], _shared_fields(n[1]))):
        members = [message for _, message in neighbours]
        group = orjson.loads(encode(evolve(members[0], body="")))
        del group["id"], group["body"]
        groups.append(group | {"ids": [m.id for m in members], "bodies": [m.body for m in members]})
    return orjson.dumps(groups)


@frozen
class NextBatch(Ask[SharedBatch]):
    """A wait for the messages after a seq."""

    after: int


@frozen
class UntilPast(Ask[None]):
    """A wait that ends once the stream has gone past a seq."""

    after: int


@define(eq=False, slots=False)
class StreamActor(Actor):
    """The actor that gives one stream's new messages to its live readers, from a cache."""

    _storage: Storage
    _settings: Settings
    # The latest batches, by the seq that they follow.
    _tail: dict[int, SharedBatch] = field(factory=dict[int, SharedBatch])

    async def act(self) -> None:
        head = await self._storage.read(lambda store: store.streams.get(self.key).last_seq)
        for moved, reply in self.mailbox.waiting(UntilPast):
            if moved.after < head:
                self.mailbox.answer(reply, None)
        for ask, reply in self.mailbox.waiting(NextBatch):
            if ask.after < head:
                if ask.after not in self._tail:
                    batch = await self._storage.read(partial(self._read_batch, ask.after))
                    self._cache(ask.after, batch)
                self.mailbox.answer(reply, self._tail[ask.after])

    def _read_batch(self, after: int, store: Store) -> Batch:
        return store.messages.read(Selection(self.key, after=after), MESSAGES_PER_RESULT)

    def _cache(self, after: int, batch: Batch) -> None:
        tail = self._tail
        while len(tail) >= self._settings.current.messages.subscriber_buffer or (
            sum(shared.size for shared in tail.values()) > _TAIL_CHARACTERS
        ):
            del tail[next(iter(tail))]
        tail[after] = SharedBatch(batch)


@define(eq=False)
class Feed:
    """One reader's cursor in a stream. A slow reader costs no memory, and can miss nothing.

    Each wait is inside a `guard`, which raises if there is no point in waiting any more.
    """

    selection: Selection
    _storage: Storage
    _actors: Registry
    _guard: Callable[[], AbstractContextManager[object]]
    is_grouped: bool = False
    is_paced: bool = False
    scope: trio.CancelScope = field(factory=trio.CancelScope, init=False)
    _up_to_date: bool = field(default=False, init=False)
    _cursor: int = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._cursor = self.selection.after

    async def next(self) -> SharedBatch:
        """Wait for the next batch that has messages or reports a gap, and move past it."""
        while True:
            with self._guard():
                shared = await self._fetch()
            batch = shared.batch
            self._cursor, self._up_to_date = batch.cursor, not batch.more
            if batch.messages or batch.missed:
                return shared

    async def _fetch(self) -> SharedBatch:
        """Return the batch after the cursor, waiting for a new message if there is no backlog."""
        ask, stream = self._actors.ask, self.selection.stream
        if self._up_to_date:
            if not self._is_filtered:
                return await ask(StreamActor, stream, NextBatch(self._cursor))
            await ask(StreamActor, stream, UntilPast(self._cursor))
        selection = evolve(self.selection, after=self._cursor)
        if self.is_paced:  # the pause after each batch already leaves room for writers
            read = self._storage.read_in_thread if selection.senders else self._storage.read
            return SharedBatch(
                await read(lambda s: s.messages.read(selection, MESSAGES_PER_RESULT))
            )
        return await self._read_backlog(selection)

    @property
    def _is_filtered(self) -> bool:
        # While a paced feed is paused, its reader may mark newer messages read.
        wanted = self.selection
        return bool(wanted.thread_id or wanted.senders or (self.is_paced and wanted.unread_by))

    async def _read_backlog(self, selection: Selection) -> SharedBatch:
        """Read a page of old messages. Readers take turns, or a write would wait for them all."""
        async with self._storage.replay_lock:
            page = await self._storage.read(lambda s: s.messages.read(selection, _BACKLOG_PAGE))
            shared = SharedBatch(page)
            await trio.sleep(_PAUSE_SECONDS_PER_MEGABYTE * (shared.size >> 20))
            for _ in range(_TURNS_OF_A_WRITE if page.more else 0):
                await trio.lowlevel.checkpoint()
        return shared
