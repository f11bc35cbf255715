"""Reads from the screen what is in the editor of an agent CLI.

The editor starts with a mark, indents its further rows, and normally has the cursor in it.
"""

import re
import threading
import time
from collections.abc import Iterable

from ....actors.adapters.base.adapter import Adapter
from .grid import Cell, Grid

_SHELL_MARK = "!"
_INDENT = "  "

_POLL_SECONDS = 0.02
_REDRAW_GAP_SECONDS = 0.3
_LONGEST_REDRAW_SECONDS = 1


class Editor:
    """The agent's input box. The runner's thread feeds it, and the typist's thread reads it."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self._grid: Grid | None = None
        self._drawn_by = 0.0
        self._lock = threading.Lock()

    def feed(self, output: bytes, size: tuple[int, int]) -> None:
        with self._lock:
            if not self._grid or self._grid.size != size:  # the agent now draws it all again
                self._grid = Grid(size)
            self._grid.feed(output)
            self._drawn_by = time.monotonic() + _REDRAW_GAP_SECONDS

    def read(self) -> str | None:
        """Return the text up to the cursor without white space, or None if it cannot be seen."""
        deadline = time.monotonic() + _LONGEST_REDRAW_SECONDS
        while True:
            with self._lock:
                content = self._grid and _content_of(self._grid, self._adapter)
            # In the middle of a redraw the cursor is anywhere, so that is waited out.
            if content is not None or time.monotonic() > min(deadline, self._drawn_by):
                return content
            time.sleep(_POLL_SECONDS)


def without_spaces(text: str) -> str:
    """Remove all white space, since an editor wraps and indents text."""
    return "".join(text.split())


def _content_of(grid: Grid, adapter: Adapter) -> str | None:
    """Return the text in the agent's editor, or None if the screen does not show it clearly."""
    lines = [*map(_text_of, grid.rows[: grid.row]), _text_of(grid.rows[grid.row][: grid.column])]
    if grid.column == 0:
        return _content_above_the_footer(lines[:-1], adapter)
    text = _content_ending(lines, " ?", adapter)
    return text if text or _is_empty_after_the_cursor(grid, adapter) else None


def _content_above_the_footer(lines: list[str], adapter: Adapter) -> str | None:
    """Read the editor of an agent that has parked the cursor below all that it draws."""
    if adapter.editor_footer_rows is not None:
        for footer_rows in range(adapter.editor_footer_rows + 1):
            text = _content_ending(lines[: max(0, len(lines) - footer_rows)], " ", adapter)
            if text is not None:
                return "" if text == without_spaces(adapter.editor_placeholder) else text
    return None


def _content_ending(lines: list[str], margin: str, adapter: Adapter) -> str | None:
    """Return the text of the editor whose last row is the last of `lines`, if there is one.

    `margin` is a pattern for what stands before the editor's mark.
    """
    marks = re.compile(rf"{margin}([{re.escape(adapter.editor_marks)}])\s")
    for first, line in reversed(list(enumerate(lines))):
        if mark := marks.match(line):
            # In shell mode an empty editor counts as in use: it would run a hint as a command.
            start = mark.start(1) if mark[1] == _SHELL_MARK else mark.end()
            return without_spaces("".join(lines[first:])[start:])
        if not line.startswith(_INDENT):
            break
    return None


def _is_empty_after_the_cursor(grid: Grid, adapter: Adapter) -> bool:
    rest = _text_of(cell for cell in grid.rows[grid.row][grid.column :] if not cell.is_dim)
    below = "".join(map(_text_of, grid.rows[grid.row + 1 : grid.row + 2]))
    goes_on_below = below.startswith(_INDENT) and not below.isspace()
    return rest.strip() in ("", adapter.editor_placeholder) and not goes_on_below


def _text_of(cells: Iterable[Cell]) -> str:
    return "".join(cell.character for cell in cells)
