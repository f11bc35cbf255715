"""A row of the browser's list, and what opens beside it."""

from collections.abc import Sequence

from ...actors.handle import Handle
from ...storage.records import Message
from .lines import Line

Page = tuple[Sequence[Message], bool]  # oldest first, and whether older messages exist


class Place:
    """Its `key` stays the same from one listing to the next."""

    key: str

    def row(self, width: int) -> Line:
        raise NotImplementedError

    def heading(self) -> Line:
        raise NotImplementedError

    def if_empty(self) -> str:
        raise NotImplementedError

    def details(self) -> Line:
        """Paragraphs to show in place of messages, if it has any."""
        return []

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Page:
        """The newest messages, or those just before one, of a `thread` if one is given."""
        return (), False


class StreamPlace(Place):
    """Its `key` is a stream."""

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Page:
        seq = before.seq if before else 0
        batch = await moot.read(
            self.key, all=True, thread_id=thread, limit=limit, newest=True, before=seq
        )
        return batch.messages, batch.more
