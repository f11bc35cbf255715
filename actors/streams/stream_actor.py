"""One actor for each stream that someone waits on. Live readers share what it reads."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

import orjson
from attrs import evolve, fields_dict, frozen

from ...storage.records import Batch, Message, Selection
from ...storage.store import Store
from ..base.codec import encoder_for
from ..base.config import Settings
from ..base.limits import PAGE_MESSAGES
from ..kernel.actor import Actor
from ..kernel.mailbox import Ask, Mailbox
from ..writer.storage import Storage

_TAIL_CHARACTERS = 4 << 20


class SharedBatch:
    """A batch that is encoded once, however many subscribers get it."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.size = sum(len(message.body) + 256 for message in batch.messages)
        self._encoded: dict[tuple[str, bool], bytes] = {}

    def encoded(self, project: str, is_grouped: bool) -> bytes:
        if (project, is_grouped) not in self._encoded:
            messages, encode = self.batch.messages, encoder_for(project)
            encoded = _in_groups(messages, encode) if is_grouped else encode(messages)
            self._encoded[project, is_grouped] = encoded
        return self._encoded[project, is_grouped]


_shared_fields = attrgetter(*fields_dict(Message).keys() - {"id", "seq", "body"})


def _in_groups(messages: Sequence[Message], encode: Callable[[object], bytes]) -> bytes:
    """A group is its first message, with the `ids` and `bodies` of all. Their seqs have no gap."""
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
    """Asks for the messages after a seq, once there are any."""

    after: int


@frozen
class UntilPast(Ask[None]):
    """Asks to be told once the stream has gone past a seq."""

    after: int


class StreamActor(Actor):
    def __init__(self, key: str, mailbox: Mailbox, storage: Storage, settings: Settings) -> None:
        super().__init__(key, mailbox)
        self._storage = storage
        self._settings = settings
        self._tail: dict[int, SharedBatch] = {}  # the latest batches, by the seq that they follow

    async def act(self) -> None:
        head = await self._storage.read(lambda store: store.streams.get(self.key).last_seq)
        for moved, reply in self.mailbox.waiting(UntilPast):
            if moved.after < head:
                self.mailbox.answer(reply, None)
        for ask, reply in self.mailbox.waiting(NextBatch):
            if ask.after < head:
                if ask.after not in self._tail:
                    self._keep(ask.after, await self._storage.read(partial(self._batch, ask.after)))
                self.mailbox.answer(reply, self._tail[ask.after])

    def _batch(self, after: int, store: Store) -> Batch:
        return store.messages.read(Selection(self.key, after=after), PAGE_MESSAGES)

    def _keep(self, after: int, batch: Batch) -> None:
        tail = self._tail
        while len(tail) >= self._settings.current.messages.subscriber_buffer or (
            sum(shared.size for shared in tail.values()) > _TAIL_CHARACTERS
        ):
            del tail[next(iter(tail))]
        tail[after] = SharedBatch(batch)
