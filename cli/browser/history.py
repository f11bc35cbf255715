"""The loaded messages of one list item, and which of them is selected."""

from bisect import bisect_left
from collections.abc import Sequence

from attrs import evolve

from ...actors.api.methods.direct_messages import Entry
from ...actors.handles.handle import Handle
from ...storage.records import Message
from .items import Item

BODY_CHARACTERS = 20_000  # the rest of a longer body is left to `moot msg show`

_BATCH = 50
_CATCH_UP_BATCH = 500
_PREFETCH_MARGIN = 25  # fetch more once the selection is this near to the oldest message


class History:
    """An item's messages (or one `thread`'s), without gaps up to the latest. Ids sort by age."""

    def __init__(self, item: Item, thread: str = "") -> None:
        self.item = item
        self.thread = thread
        self.messages: list[Message] = []
        self.index = 0
        self.scroll = 0  # lines of the selected message, or of the details, that are above the pane
        self.has_older = False
        self.is_loaded = False
        self.is_stale = True
        self.error = ""

    @property
    def newer_count(self) -> int:
        return max(0, len(self.messages) - 1 - self.index)

    @property
    def selected_thread(self) -> str:
        """The id of the thread that the selected message is in or would begin."""
        if not self.messages:
            return ""
        return self.messages[self.index].thread_id or self.messages[self.index].id

    def move(self, steps: int) -> None:
        self.index = max(0, min(self.index + steps, len(self.messages) - 1))
        self.scroll = 0

    async def load(self, moot: Handle) -> None:
        """Refresh stale messages, and fetch older ones if the selection is near the oldest."""
        if self.is_stale:
            self.is_stale = False
            await self._load_newest(moot)
            self.is_loaded, self.error = True, ""
        if self.has_older and self.index < _PREFETCH_MARGIN:
            oldest = self.messages[0]
            older, self.has_older = await self.item.fetch(moot, oldest, _BATCH, self.thread)
            self.messages[:0] = _clip_bodies(older)
            self.index += len(older)

    def show_error(self, error: str) -> None:
        self.messages, self.index, self.scroll, self.has_older = [], 0, 0, False
        self.is_loaded, self.error = True, error

    @property
    def _shows_latest(self) -> bool:
        return not (self.newer_count or self.scroll)

    async def _load_newest(self, moot: Handle) -> None:
        """Fetch new messages and those that may have changed, keeping the reader's position."""
        batch, more = await self.item.fetch(moot, None, _BATCH, self.thread)
        if not (batch or self.messages):
            return  # keep the scroll position of an item that shows details
        fresh = _clip_bodies(batch)
        while more and not self._shows_latest and fresh[0].id > self._oldest_to_refresh():
            batch, more = await self.item.fetch(moot, fresh[0], _CATCH_UP_BATCH, self.thread)
            fresh[:0] = _clip_bodies(batch)
        if self._shows_latest or not fresh:
            self.messages, self.has_older, self.index = fresh, more, max(0, len(fresh) - 1)
            self.scroll = 0
            return
        selected = self.messages[self.index].id
        kept = self.messages[: self._index_of(fresh[0].id)] if more else []
        self.messages = kept + fresh
        self.has_older = self.has_older if kept else more
        self.index = min(self._index_of(selected), len(self.messages) - 1)

    def _oldest_to_refresh(self) -> str:
        """Return the id of the oldest message that may have changed, or else of the latest."""
        return next((m for m in self.messages if _may_change(m)), self.messages[-1]).id

    def _index_of(self, id: str) -> int:
        return bisect_left(self.messages, id, key=lambda message: message.id)


def _may_change(message: Message) -> bool:
    """Return whether a message's read state or request status can still change."""
    return isinstance(message, Entry) and (not message.read or message.request_status == "pending")


def _clip_bodies(messages: Sequence[Message]) -> list[Message]:
    """Cut long bodies, keeping one extra character to show that they were cut."""
    return [evolve(message, body=message.body[: BODY_CHARACTERS + 1]) for message in messages]
