"""What needs the operator, with the command that deals with each."""

from attrs import frozen

from ...actors.attention.needs import Need
from ...actors.base.text import one_line
from .lines import Line, age, joined, spread
from .place import Place


@frozen
class NeedPlace(Place):
    key: str
    need: Need

    def row(self, width: int) -> Line:
        left = [("warning", f"{self.need.kind} "), ("plain", self._subject)]
        return spread(left, [("faint", age(self.need.since))], width)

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
