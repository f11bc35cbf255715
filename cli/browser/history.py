"""The messages of one place that are loaded, and which of them is selected."""

from bisect import bisect_left
from collections.abc import Sequence

from attrs import evolve

from ...actors.api.methods.direct import Entry
from ...actors.handle import Handle
from ...storage.records import Message
from .place import Page, Place

BODY_CHARACTERS = 20_000  # the rest of a longer body is left to `moot msg show`

_PAGE = 50
_CATCH_UP_PAGE = 500
_MARGIN = 25  # older messages are fetched once the selection is this near to the oldest


class History:
    """`messages` run from some point to the latest, without a gap. Ids sort by age.

    With a `thread`, they are only those of that thread.
    """

    def __init__(self, place: Place, thread: str = "") -> None:
        self.place = place
        self.thread = thread
        self.messages: list[Message] = []
        self.index = 0
        self.scroll = 0  # lines of the selected message, or of the details, that are above the pane
        self.has_older = False
        self.is_loaded = False
        self.is_stale = True
        self.problem = ""

    @property
    def newer(self) -> int:
        return max(0, len(self.messages) - 1 - self.index)

    @property
    def wants_older(self) -> bool:
        return self.has_older and self.index < _MARGIN

    @property
    def selected_thread(self) -> str:
        """The thread that the selected message is in, or would begin."""
        if not self.messages:
            return ""
        return self.messages[self.index].thread_id or self.messages[self.index].id

    def move(self, steps: int) -> None:
        self.index = max(0, min(self.index + steps, len(self.messages) - 1))
        self.scroll = 0

    async def load(self, moot: Handle) -> None:
        if self.is_stale:
            self.is_stale = False
            await self._load_newest(moot)
            self.is_loaded, self.problem = True, ""
        if self.wants_older:
            older, self.has_older = await self._fetch(moot, self.messages[0], _PAGE)
            self.messages[:0] = _clipped(older)
            self.index += len(older)

    def fail(self, problem: str) -> None:
        self.messages, self.index, self.scroll, self.has_older = [], 0, 0, False
        self.is_loaded, self.problem = True, problem

    @property
    def _follows_the_latest(self) -> bool:
        return not (self.newer or self.scroll)

    async def _fetch(self, moot: Handle, before: Message | None, limit: int) -> Page:
        return await self.place.fetch(moot, before, limit, self.thread)

    async def _load_newest(self, moot: Handle) -> None:
        page, more = await self._fetch(moot, None, _PAGE)
        if not (page or self.messages):
            return  # and details stay where the reader has scrolled them to
        fresh = _clipped(page)
        while more and not self._follows_the_latest and fresh[0].id > self._oldest_to_refresh():
            page, more = await self._fetch(moot, fresh[0], _CATCH_UP_PAGE)
            fresh[:0] = _clipped(page)
        if self._follows_the_latest or not fresh:
            self.messages, self.has_older, self.index = fresh, more, max(0, len(fresh) - 1)
            self.scroll = 0
            return
        selected = self.messages[self.index].id
        kept = self.messages[: self._position(fresh[0].id)] if more else []
        self.messages = kept + fresh
        self.has_older = self.has_older if kept else more
        self.index = min(self._position(selected), len(self.messages) - 1)

    def _oldest_to_refresh(self) -> str:
        return next((m for m in self.messages if _may_change(m)), self.messages[-1]).id

    def _position(self, id: str) -> int:
        return bisect_left(self.messages, id, key=lambda message: message.id)


def _may_change(message: Message) -> bool:
    return isinstance(message, Entry) and (not message.read or message.request_status == "pending")


def _clipped(messages: Sequence[Message]) -> list[Message]:
    """One character too many stays, to show that there were more."""
    return [evolve(message, body=message.body[: BODY_CHARACTERS + 1]) for message in messages]
