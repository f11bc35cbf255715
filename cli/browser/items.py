"""The base class of the items in the browser's list, and the items of the "Needs you" tab."""

from collections.abc import Sequence

from attrs import frozen

from ...actors.attention.needs import Need
from ...actors.base.text import one_line
from ...actors.handles.handle import Handle
from ...storage.records import Message
from .lines import Line, format_age, joined, justify

Batch = tuple[Sequence[Message], bool]  # oldest first, and whether older messages exist


class Item:
    """A row of the list, with the pane that opens beside it. `key` is stable across reloads."""

    key: str

    def row(self, width: int) -> Line:
        raise NotImplementedError

    def heading(self) -> Line:
        raise NotImplementedError

    def empty_text(self) -> str:
        raise NotImplementedError

    def details(self) -> Line:
        """Return the paragraphs to show in place of messages, if any."""
        return []

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Batch:
        """Fetch the newest messages, or those just `before` one, within `thread` if given."""
        return (), False


@frozen
class NeedItem(Item):
    """The row of one need, whose pane shows its cause and the command that deals with it."""

    key: str
    need: Need

    def row(self, width: int) -> Line:
        left = [("warning", f"{self.need.kind} "), ("plain", self._subject)]
        return justify(left, [("faint", format_age(self.need.since))], width)

    def heading(self) -> Line:
        return joined([("strong", self._subject), ("warning", self.need.kind)])

    def details(self) -> Line:
        need = self.need
        return [
            ("plain", one_line(need.cause)),
            ("quoted", need.text),
            ("accent", one_line(need.command)),
            ("faint", f"moot status --dismiss {need.id}"),
        ]

    @property
    def _subject(self) -> str:
        return one_line(self.need.session or self.need.queue)
