"""Reading an agent's editor from its screen."""

import pyte
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.actors.adapters import full_adapter
from moot.cli.runners.terminal.editor import Editor
from moot.cli.runners.terminal.grid import Grid

SIZE = ROWS, COLUMNS = 6, 40
GEMINI = full_adapter("gemini")  # Its editor has all the special cases.


@pytest.mark.parametrize(
    ("output", "content"),
    [
        ("> ", ""),
        ("> sent\r\nThe answer.\r\n> half a li", "halfali"),
        ("> two\r\n  rows", "tworows"),
        ("> a new line\r\n  ", "anewline"),
        ("> \x1b[2mAsk for anything\x1b[22m\x1b[3G", ""),
        (" >   Type your message or @path/to/file\x1b[4G", ""),
        ("> 日本語\x1b[6D\x1b[K", ""),
        ("> kept\x1b[?1049h\x1b[Hanother screen\x1b[?1049l", "kept"),
        (" > out of\r\n   focus\r\n folder\r\n /src\r\n", "outoffocus"),
        (" >   Type your message or @path/to/file\r\n folder\r\n", ""),
        (" > sent\r\nA\r\nlong\r\nopen\r\ndialog\r\n", None),
        ("! ", "!"),
        ("> \x1b[38;2;2;2;2mafter the cursor\x1b[3G", None),
        ("> \r\n  below the cursor\x1b[1;3H", None),
        ("> sent\r\nThe answer.", None),
        ("", None),
    ],
)
def test_what_the_editor_holds_however_the_output_is_split(output, content):
    whole, bytewise = Editor(GEMINI), Editor(GEMINI)
    whole.feed(output.encode(), SIZE)
    for byte in output.encode():
        bytewise.feed(bytes([byte]), SIZE)
    assert whole.read() == bytewise.read() == content


def test_after_a_change_of_size_nothing_is_known_until_it_is_drawn_again():
    editor = Editor(GEMINI)
    editor.feed(b"> a draft", SIZE)
    editor.feed(b"\x1b[0m", (ROWS, COLUMNS + 1))
    assert editor.read() is None


steps = st.one_of(
    st.sampled_from(["\rword", "\r" + "a long line " * 5, "\r\n", "\b", "\x1bM"]),
    st.builds("\x1b[{}{}".format, st.integers(0, 9), st.sampled_from("ABCDEFGdX")),
    st.builds("\x1b[{}{}".format, st.integers(0, 2), st.sampled_from("JK")),
    st.builds("\x1b[{};{}H".format, st.integers(1, 9), st.integers(1, 50)),
)


@settings(deadline=None, derandomize=True)
@given(st.lists(steps, max_size=30).map("".join))
def test_the_grid_agrees_with_another_terminal_emulator(output):
    grid, other = Grid(SIZE), pyte.Screen(COLUMNS, ROWS)
    grid.feed(output.encode())
    pyte.Stream(other).feed(output)
    assert ["".join(cell.character for cell in row) for row in grid.rows] == other.display
    assert (grid.row, grid.column) == (other.cursor.y, other.cursor.x)
