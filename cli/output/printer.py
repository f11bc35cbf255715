"""Everything that the CLI prints goes through here, so no one's text can drive the terminal."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from ...actors.base.fast_imports import TYPE_CHECKING, json
from ...actors.base.limits import PAGE_CHARACTERS
from ...actors.base.text import counted, one_line, revealed, revealed_json, visible, visible_json
from ...gateway.client.endpoint import Json as Json
from ...storage.errors import MootError, error_json

if TYPE_CHECKING:
    from .capacities import Capacity

_KEPT_FOR_NOTES = 300
_TOO_LONG = (
    "This may be too long for the agent to show whole, so its mail stays unread. "
    "msg inbox reads less at a time, msg show --part gives a message in parts, and msg ack marks."
)


class OutputIsGone(Exception):
    """Standard output cannot be written, so nothing may be marked as read."""


def _as_json(value: object) -> str:
    return visible_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


class Budget:
    def __init__(self) -> None:
        self.room = PAGE_CHARACTERS - _KEPT_FOR_NOTES
        self.is_exceeded = False
        self._lines_left_out = 0
        self._characters_left_out = 0

    def take(self, text: str) -> str:
        """The start of `text` that fits. Nothing follows a cut, so the output has no hole."""
        kept = text
        if len(text) > self.room:
            kept = _whole_lines(text, self.room) if self.room else ""
            rest = text[len(kept) :]
            self._lines_left_out += len(rest.splitlines())
            self._characters_left_out += len(rest)
            self.is_exceeded = True
        self.room = 0 if self.is_exceeded else self.room - len(kept)
        return kept

    @property
    def what_was_left_out(self) -> str:
        characters = counted(self._characters_left_out, "more character")
        lines = counted(self._lines_left_out, "line")
        return f"Left out: {characters} in {lines}. --json leaves nothing out."


def _whole_lines(text: str, room: int) -> str:
    """A line is cut in the middle only if leaving it out would waste most of the room."""
    end = text.rfind("\n", 0, room) + 1
    return text[:end] if end >= room // 2 else f"{text[: room - 1]}\n"


class Output:
    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.budget: Budget | None = None  # there is one only for --brief
        self.capacity: Capacity | None = None  # of the agent that takes the output, if that matters
        self._size = self._lines = 0

    def choose_form(self, *, json: bool, brief: bool, agent_mode: bool) -> None:
        """--json goes before --brief, and that before the JSON of agent mode."""
        self.json = json or (agent_mode and not brief)
        self.budget = Budget() if brief and not json else None

    @property
    def was_cut(self) -> bool:
        """Whether the reader may lack some of what was shown."""
        return self.is_too_long or (self.budget is not None and self.budget.is_exceeded)

    @property
    def is_too_long(self) -> bool:
        """Whether the output is more than its agent is sure to pass on."""
        capacity = self.capacity
        return bool(
            capacity and not (capacity.is_a_guess or capacity.holds(self._size, self._lines))
        )

    @property
    def is_watched(self) -> bool:
        """Whether a person would see `progress`. A model's command may have a terminal too."""
        return os.isatty(2) and not (self.json or self.budget)

    def show(self, value: Json, render: Callable[[Json], str] | str, *, brief: str = "") -> None:
        """Prints one result: as a line of JSON, or as text. `brief` is a shorter text for it."""
        render = brief if brief and self.budget else render
        self.show_all([value], (lambda _: render) if isinstance(render, str) else render)

    def show_all(self, values: Iterable[Json], render: Callable[[Json], str]) -> list[str]:
        """Returns what it printed for each value."""
        lines = [self._text_of(value, render) for value in values]
        self._print("".join(f"{line}\n" for line in lines))
        return lines

    def how_many_fit(self, values: Sequence[Json], render: Callable[[Json], str]) -> int:
        """Counts the first values that the budget and the capacity both have room for.

        The very first of the output is taken at any size, so that a reader is never stuck.
        """
        if not (self.budget or self.capacity):
            return len(values)
        characters, size, lines = 0, self._size, self._lines
        for count, value in enumerate(values):
            text, is_first = f"{self._text_of(value, render)}\n", not size
            characters += len(text)
            size += len(text.encode())
            lines += text.count("\n")
            if self.budget and characters > self.budget.room:
                return count
            if self.capacity and not (is_first or self.capacity.holds(size, lines)):
                return count
        return len(values)

    def note_if_too_long(self) -> None:
        """Tells the model that its mail stays unread, if the output is too long for its agent."""
        if self.is_too_long:
            self.note(_TOO_LONG)

    def show_revealed(self, value: Json, text: str) -> None:
        """Like `show`, for what a person is about to release: no character stays invisible.

        Nor is any left out for the sake of a budget.
        """
        self._write(f"{revealed_json(_as_json(value)) if self.json else revealed(text)}\n")

    def text(self, text: str, end: str = "\n") -> None:
        self._print(visible(text) + end)

    def raw(self, text: str) -> None:
        """A pipe or a file gets exactly the text. A terminal is still not driven by it."""
        self._write(visible(text.removesuffix("\n")) + "\n" if os.isatty(1) else text)

    def note(self, text: str, **fields: object) -> None:
        """Tells the caller something beside the result, on stderr."""
        self._complain(_as_json({**fields, "note": text}) if self.json else one_line(text))

    def progress(self, text: str) -> None:
        """Draws over the last line of the terminal on stderr."""
        self._complain(f"\r{one_line(text)}\x1b[K", end="")

    def error(self, error: MootError) -> None:
        as_json = _as_json(error_json(error))
        self._complain(as_json if self.json else f"moot: {one_line(error.message)}")

    def finish(self) -> None:
        """Says what did not fit in the budget."""
        if self.budget and self.budget.is_exceeded:
            with suppress(OutputIsGone):  # the command's own outcome matters more
                self._write(f"{self.budget.what_was_left_out}\n")

    def _text_of(self, value: Json, render: Callable[[Json], str]) -> str:
        return _as_json(value) if self.json else visible(render(value))

    def _print(self, text: str) -> None:
        text = self.budget.take(text) if self.budget else text
        self._size += len(text.encode())
        self._lines += text.count("\n")
        self._write(text)

    def _write(self, text: str) -> None:
        """Returns only once the text has left this process."""
        try:
            stdout, rest = sys.stdout.fileno(), memoryview(text.encode())
            while rest:  # a write is partial, not an error, when the reader leaves half-way
                rest = rest[os.write(stdout, rest) :]
        except (OSError, AttributeError) as error:  # a closed descriptor leaves sys.stdout None
            raise OutputIsGone from error

    def _complain(self, line: str, end: str = "\n") -> None:
        with suppress(OSError, AttributeError):
            sys.stderr.buffer.write(f"{line}{end}".encode())
            sys.stderr.buffer.flush()
