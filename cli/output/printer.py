"""`Output`, through which the CLI prints everything. It escapes terminal control codes."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from ...actors.base.fast_imports import TYPE_CHECKING, json
from ...actors.base.limits import PAGE_CHARACTERS
from ...actors.base.text import (
    counted,
    escape_controls,
    escape_controls_in_json,
    one_line,
    reveal_invisible,
    reveal_invisible_in_json,
)
from ...gateway.client.endpoint import Json as Json
from ...storage.errors import MootError, error_json

if TYPE_CHECKING:
    from .agent_limits import Capacity

_RESERVED_FOR_NOTES = 300


class OutputIsGone(Exception):
    """Standard output cannot be written, so nothing may be marked as read."""


def _as_json(value: object) -> str:
    return escape_controls_in_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


class Budget:
    """The space that is left for output under `--brief`, and how much was left out."""

    def __init__(self) -> None:
        self.room = PAGE_CHARACTERS - _RESERVED_FOR_NOTES
        self.is_exceeded = False
        self._lines_left_out = 0
        self._characters_left_out = 0

    def take(self, text: str) -> str:
        """Return the start of `text` that fits. After one cut, nothing more fits."""
        kept = text
        if len(text) > self.room:
            kept = _cut_at_line_end(text, self.room) if self.room else ""
            rest = text[len(kept) :]
            self._lines_left_out += len(rest.splitlines())
            self._characters_left_out += len(rest)
            self.is_exceeded = True
        self.room = 0 if self.is_exceeded else self.room - len(kept)
        return kept

    def describe_cut(self) -> str:
        characters = counted(self._characters_left_out, "more character")
        lines = counted(self._lines_left_out, "line")
        return f"Left out: {characters} in {lines}. --json leaves nothing out."


def _cut_at_line_end(text: str, room: int) -> str:
    """Cut `text` at the end of a line, unless that would waste most of the room."""
    end = text.rfind("\n", 0, room) + 1
    return text[:end] if end >= room // 2 else f"{text[: room - 1]}\n"


class Output:
    """Prints results as text or JSON, within the limits of `--brief` and of the agent."""

    def __init__(self) -> None:
        self.json = False
        self.budget: Budget | None = None  # Only --brief has a budget.
        self.capacity: Capacity | None = None  # How much the reading agent passes on, if known.
        self._size = self._lines = 0

    def choose_format(self, *, json: bool, brief: bool, agent_mode: bool) -> None:
        """Choose text or JSON. `--json` overrides `--brief`, which overrides agent mode."""
        self.json = json or (agent_mode and not brief)
        self.budget = Budget() if brief and not json else None

    @property
    def was_cut(self) -> bool:
        """Whether the reader may lack some of what was shown."""
        return self.is_too_long or (self.budget is not None and self.budget.is_exceeded)

    @property
    def is_too_long(self) -> bool:
        """Whether the output is more than its agent is sure to pass on."""
        known = self.capacity
        return bool(known and not (known.is_a_guess or known.fits(self._size, self._lines)))

    @property
    def is_watched(self) -> bool:
        """Whether a person would see `progress`. A model's command may have a terminal too."""
        return os.isatty(2) and not (self.json or self.budget)

    def show(self, value: Json, render: Callable[[Json], str] | str, *, brief: str = "") -> None:
        """Print one result as a line of JSON, or as text. `brief` is its text for `--brief`."""
        render = brief if brief and self.budget else render
        self.show_all([value], (lambda _: render) if isinstance(render, str) else render)

    def show_all(self, values: Iterable[Json], render: Callable[[Json], str]) -> list[str]:
        """Print several results, and return what was printed for each."""
        lines = [self._format(value, render) for value in values]
        self._print("".join(f"{line}\n" for line in lines))
        return lines

    def how_many_fit(self, values: Sequence[Json], render: Callable[[Json], str]) -> int:
        """Count the first values that the budget and the capacity both have room for.

        The capacity admits the first value of the output at any size, so a reader never stalls.
        """
        if not (self.budget or self.capacity):
            return len(values)
        characters, size, lines = 0, self._size, self._lines
        for count, value in enumerate(values):
            text, is_first = f"{self._format(value, render)}\n", not size
            characters += len(text)
            size += len(text.encode())
            lines += text.count("\n")
            if self.budget and characters > self.budget.room:
                return count
            if self.capacity and not (is_first or self.capacity.fits(size, lines)):
                return count
        return len(values)

    def show_revealed(self, value: Json, text: str) -> None:
        """Print something that a person is to approve: whole, and with no invisible character."""
        shown = reveal_invisible_in_json(_as_json(value)) if self.json else reveal_invisible(text)
        self._write(f"{shown}\n")

    def text(self, text: str, end: str = "\n") -> None:
        self._print(escape_controls(text) + end)

    def raw(self, text: str) -> None:
        """Print the exact text to a pipe or a file. For a terminal, escape its control codes."""
        self._write(escape_controls(text.removesuffix("\n")) + "\n" if os.isatty(1) else text)

    def note(self, text: str, **fields: object) -> None:
        """Print a remark on stderr."""
        self._write_stderr(_as_json({**fields, "note": text}) if self.json else one_line(text))

    def progress(self, text: str) -> None:
        """Overwrite the terminal's last line, on stderr."""
        self._write_stderr(f"\r{one_line(text)}\x1b[K", end="")

    def error(self, error: MootError) -> None:
        as_json = _as_json(error_json(error))
        self._write_stderr(as_json if self.json else f"moot: {one_line(error.message)}")

    def finish(self) -> None:
        """Say what did not fit in the budget."""
        if self.budget and self.budget.is_exceeded:
            with suppress(OutputIsGone):  # The command's own outcome matters more.
                self._write(f"{self.budget.describe_cut()}\n")

    def _format(self, value: Json, render: Callable[[Json], str]) -> str:
        return _as_json(value) if self.json else escape_controls(render(value))

    def _print(self, text: str) -> None:
        """Write as much as the budget allows, and count it against the capacity."""
        text = self.budget.take(text) if self.budget else text
        self._size += len(text.encode())
        self._lines += text.count("\n")
        self._write(text)

    def _write(self, text: str) -> None:
        """Write to stdout, and return only once the text has left this process."""
        try:
            stdout, rest = sys.stdout.fileno(), memoryview(text.encode())
            while rest:  # If the reader leaves half-way, the write is partial and raises nothing.
                rest = rest[os.write(stdout, rest) :]
        except (OSError, AttributeError) as error:  # A closed stdout is None.
            raise OutputIsGone from error

    def _write_stderr(self, line: str, end: str = "\n") -> None:
        with suppress(OSError, AttributeError):
            sys.stderr.buffer.write(f"{line}{end}".encode())
            sys.stderr.buffer.flush()
