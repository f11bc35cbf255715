"""Searching for messages."""

import trio
from attrs import field, frozen

from ....storage.addresses import serial_of
from ....storage.records import Message
from ....storage.search import SearchQuery
from ....storage.store import Store
from ...base.limits import MESSAGES_PER_RESULT
from ...writer.search_indexer import CatchUp, Indexer
from ..caller import Caller
from ..lookup import find_sender_id, resolve_listing
from .base import Call, Label, MessageId, method

_INDEX_WAIT_SECONDS = 2
_DEFAULT_HITS = 50


@frozen
class Found:
    """The hits. With `more`, ask again with `before`. With `indexing`, the newest were skipped."""

    messages: tuple[Message, ...]
    more: bool
    indexing: bool


@method("msg.search", also=["viewer"])
class Search(Call[Found]):
    """Finds messages that have all the `words` and that the caller may read, newest first.

    `topic` is a prefix of the stream's name, and `since` is in seconds before now.
    A `limit` of 0 stands for the default.
    """

    words: Label
    topic: str = ""
    sender: str = ""
    since: float | None = None
    before: MessageId = ""
    limit: int = _DEFAULT_HITS
    all_projects: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Found:
        storage = caller.services.storage
        newest, behind = await storage.read(lambda s: (s.last_serial(), s.search.is_behind()))
        if behind:
            with trio.move_on_after(_INDEX_WAIT_SECONDS):
                await caller.services.actors.ask(Indexer, "", CatchUp(newest))
        # A common word with a rare filter goes through many hits.
        return await storage.read_in_thread(lambda store: self._find(store, caller, newest))

    def _find(self, store: Store, caller: Caller, newest: int) -> Found:
        project, prefix = resolve_listing(
            store, caller.listed_project(self.all_projects), self.topic
        )
        sender_id = find_sender_id(store, caller.project, self.sender) if self.sender else ""
        since = 0 if self.since is None else max(0, store.now - self.since)
        readable = caller.accessible_ids(store)
        wanted = SearchQuery(self.words, prefix, sender_id, since, readable, project)
        limit = min(self.limit or _DEFAULT_HITS, MESSAGES_PER_RESULT)
        serials: list[int] = []
        before, long_hits = serial_of(self.before) or newest + 1, store.search.long_hits(wanted)
        while before and len(serials) <= limit:
            found, before = store.search.filter_hits(wanted, before, long_hits)
            serials += found
        messages, more = store.search.fetch(serials, limit)
        seen = (m for m in messages if caller.is_in_project(store, m.stream, m.sender_id))
        return Found(tuple(seen), more, store.search.is_behind(newest))
