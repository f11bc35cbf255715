"""The characters on an agent's screen, and where its cursor is.

This is as much of a terminal as it takes to read an agent's editor. Nothing is drawn from it.
"""

import codecs
import re
import unicodedata
from typing import NamedTuple

_LONGEST_SEQUENCE = 4096

_TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f]+)"
    r"|\x1b\[(?P<numbers>[\d:;]{0,64})(?P<verb>[@-~])"
    r"|\x1b\[\?1049(?P<alternate>[hl])"
    r"|\x1b\[[0-?]*[ -/]*[@-~]"
    r"|\x1b[]P_^][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|(?P<unfinished>\x1b(?:\[[0-?]*[ -/]*|[]P_^][^\x07\x1b]*\x1b?|[ -/]*)\Z)"
    r"|(?P<control>\x1b[ -/]*[0-~]|[\b\t\n\r])"
)
_COLOUR = re.compile(r"\b[345]8;(?:5;\d+|2;\d+;\d+;\d+)")


class Cell(NamedTuple):
    character: str = " "
    is_dim: bool = False


class Grid:
    """A minimal terminal emulator: rows of cells, and a cursor."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._height, self._width = size
        self.rows = self._blank_rows(self._height)
        self.row = self.column = 0
        self._top, self._bottom = 0, self._height - 1  # the rows that scroll
        self._saved_cursor = (0, 0)
        self._main_screen = (self.rows, 0, 0)
        self._is_dim = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def feed(self, output: bytes) -> None:
        """Apply a program's output, keeping an unfinished escape sequence for the next call."""
        text, self._unfinished = self._unfinished + self._decoder.decode(output), ""
        for token in _TOKEN.finditer(text):
            if token["text"]:
                self._write(token["text"])
            elif token["control"]:
                self._apply_control(token["control"])
            elif token["verb"] == "m":
                self._set_style(token["numbers"])
            elif token["verb"]:
                first, second, *_ = [*re.split("[:;]", token["numbers"]), ""]
                self._apply_csi(token["verb"], int(first or 0), int(second or 0))
            elif token["alternate"]:
                self._switch_screens(alternate=token["alternate"] == "h")
            elif token["unfinished"]:
                self._unfinished = token[0][:_LONGEST_SEQUENCE]

    def _write(self, text: str) -> None:
        for character in text:
            width = 1 if character.isascii() else _width_of(character)
            if self.column + width > self._width:
                self.column = 0
                self._line_feed()
            cells = [Cell(character, self._is_dim), Cell("")][:width]
            self.rows[self.row][self.column : self.column + width] = cells
            self.column += width

    def _apply_control(self, control: str) -> None:
        match control:
            case "\r":
                self.column = 0
            case "\n" | "\x1bD":
                self._line_feed()
            case "\b":
                self._move(self.row, self.column - 1)
            case "\t":
                self._move(self.row, self.column // 8 * 8 + 8)
            case "\x1bM" if self.row == self._top:
                self._scroll(self._top, 1, up=False)
            case "\x1bM":
                self._move(self.row - 1, self.column)
            case "\x1b7":
                self._saved_cursor = (self.row, self.column)
            case "\x1b8":
                self._move(*self._saved_cursor)
            case _:
                pass

    def _apply_csi(self, verb: str, first: int, second: int) -> None:
        """Apply an escape sequence that moves the cursor, erases, scrolls or sets the margins."""
        row, column, count = self.row, self.column, max(first, 1)
        moves = {
            "A": (row - count, column),
            "B": (row + count, column),
            "C": (row, column + count),
            "D": (row, column - count),
            "E": (row + count, 0),
            "F": (row - count, 0),
            "G": (row, count - 1),
            "d": (count - 1, column),
            "H": (count - 1, second - 1),
            "f": (count - 1, second - 1),
        }
        if verb in moves:
            self._move(*moves[verb])
        elif verb in "JK" and first <= 2:
            self._erase(backwards=first != 0, forwards=first != 1, other_rows=verb == "J")
        elif verb == "X":
            self._blank(column, column + count)
        elif verb in "SMTL":
            self._scroll(self._top if verb in "ST" else row, count, up=verb in "SM")
        elif verb == "r" and count < (bottom := min(second or self._height, self._height)):
            self._top, self._bottom = count - 1, bottom - 1
            self._move(0, 0)

    def _set_style(self, numbers: str) -> None:
        for number in _COLOUR.sub("colour", numbers).split(";"):
            if number in ("", "0", "2", "22"):
                self._is_dim = number == "2"

    def _switch_screens(self, *, alternate: bool) -> None:
        if alternate:
            self._main_screen = (self.rows, self.row, self.column)
            self.rows = self._blank_rows(self._height)
        else:
            self.rows, self.row, self.column = self._main_screen

    def _move(self, row: int, column: int) -> None:
        self.row = max(0, min(row, self._height - 1))
        self.column = max(0, min(column, self._width - 1))

    def _line_feed(self) -> None:
        if self.row == self._bottom:
            self._scroll(self._top, 1, up=True)
        else:
            self._move(self.row + 1, self.column)

    def _scroll(self, top: int, count: int, *, up: bool) -> None:
        """Scroll the rows from `top` to the bottom margin by `count`, filling in blank rows."""
        region = self.rows[top : self._bottom + 1]
        blanks = self._blank_rows(min(count, len(region)))
        moved = region[count:] + blanks if up else blanks + region[:-count]
        self.rows[top : self._bottom + 1] = moved

    def _erase(self, *, backwards: bool, forwards: bool, other_rows: bool) -> None:
        """Blank the row before or after the cursor, and with `other_rows` the screen beyond it."""
        self._blank(0 if backwards else self.column, self._width if forwards else self.column + 1)
        if other_rows and backwards:
            self.rows[: self.row] = self._blank_rows(self.row)
        if other_rows and forwards:
            self.rows[self.row + 1 :] = self._blank_rows(self._height - self.row - 1)

    def _blank(self, start: int, end: int) -> None:
        self.rows[self.row][start:end] = [Cell()] * (min(end, self._width) - start)

    def _blank_rows(self, count: int) -> list[list[Cell]]:
        return [[Cell()] * self._width for _ in range(count)]


def _width_of(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
