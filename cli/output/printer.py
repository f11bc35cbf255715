"""Everything that the CLI prints goes through here, so no one's text can drive the terminal."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from ...actors.base import light_json as json
from ...actors.base.text import one_line, revealed, revealed_json, visible, visible_json
from ...gateway.client.endpoint import Json as Json
from ...storage.errors import MootError, error_json
from .brief import Budget


class OutputIsGone(Exception):
    """Standard output cannot be written, so nothing may be marked as read."""


def _as_json(value: object) -> str:
    return visible_json(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


class Output:
    def __init__(self, *, json: bool) -> None:
        self.json = json
        self.budget: Budget | None = None  # there is one only for --brief

    def choose_form(self, *, json: bool, brief: bool, agent_mode: bool) -> None:
        """--json goes before --brief, and that before the JSON of agent mode."""
        self.json = json or (agent_mode and not brief)
        self.budget = Budget() if brief and not json else None

    @property
    def was_cut(self) -> bool:
        return self.budget is not None and self.budget.is_exceeded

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
        lines = [_as_json(value) if self.json else visible(render(value)) for value in values]
        self._print("".join(f"{line}\n" for line in lines))
        return lines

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

    def _print(self, text: str) -> None:
        self._write(self.budget.take(text) if self.budget else text)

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
