"""Tracks the terminal modes that a program sets, to reset them and later restore them."""

import re
from collections.abc import Callable

ALTERNATE_SCREEN = b"\x1b[?1049h"

_LONGEST_RECORDING = 1 << 20
_LONGEST_SEQUENCE = 4096

_STRING = rb"\x1b[]P_^][^\x07\x1b]*(?:\x07|\x1b\\)"
_SEQUENCE = re.compile(_STRING + rb"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]")
_UNFINISHED = re.compile(
    rb"\x1b(?:\[[0-?]*[ -/]*|[]P_^][^\x07\x1b]*\x1b?|[ -/]*)\Z|[\xc2-\xf4][\x80-\xbf]{0,2}\Z"
)
_SETTING = re.compile(
    rb"\x1b\[\?(?P<modes>[\d;]+)[hl]"
    rb"|\x1b\[(?P<kitty>[<=>])(?P<count>\d{0,4})[\d;]*u"
    rb"|(?P<other_keys>\x1b\[>4(?:;\d*)?m)"
    rb"|(?P<keypad>\x1b[=>])"
    rb"|(?P<cursor>\x1b\[\d* q)"
    rb"|(?P<region>\x1b\[[\d;]*r)"
    rb"|(?P<erase>\x1b\[2J)"
)
# Played again, these would get a second answer, ring a second time, or push a mode twice.
_NOT_DRAWING = re.compile(_STRING + rb"|\x07|\x1b\[(?:[<=>?][0-?]*[ -/]*[@-~]|[\d;]*(?:[cnt]|\$p))")

_DEFAULTS = {
    "other_keys": b"\x1b[>4m",
    "keypad": b"\x1b>",
    "cursor": b"\x1b[0 q",
    "region": b"\x1b[r",
}
_SCREEN_MODES = {b"47", b"1047", b"1049"}
_ON_BY_DEFAULT = {b"7", b"25"}  # wrapping, and a visible cursor
_BRACKETED_PASTE = b"2004"
# Cursor keys, the mouse, focus, pastes, synchronised output, and reports of theme and size.
_OFF_BY_DEFAULT = set(b"1 9 1000 1002 1003 1004 1005 1006 1015 1016 2004 2026 2031 2048".split())


class TerminalModes:
    """The terminal modes that a program has set, and what it drew on the alternate screen."""

    def __init__(self, on_switch: Callable[[bool], None] = lambda _alternate: None) -> None:
        self._on_switch = on_switch
        self.alternate = False
        self._flipped: set[bytes] = set()
        self._settings: dict[str, bytes] = {}
        self._kitty: dict[bool, list[bytes]] = {False: [], True: []}  # each screen has its own
        self._recording: bytearray | None = bytearray()  # what drew the alternate screen
        self._unfinished = b""

    @property
    def has_bracketed_paste(self) -> bool:
        return _BRACKETED_PASTE in self._flipped

    @property
    def has_kitty_keys(self) -> bool:
        return bool(self._kitty[self.alternate])

    @property
    def can_be_redone(self) -> bool:
        return not self.alternate or self._recording is not None

    def feed(self, data: bytes) -> bytes:
        """Track some output, and return its text without the escape sequences."""
        data = self._unfinished + data
        tail = _UNFINISHED.search(data, max(0, len(data) - _LONGEST_SEQUENCE))
        cut = tail.start() if tail else len(data)
        data, self._unfinished = data[:cut], data[cut:]
        drawn_from = 0
        for setting in _SETTING.finditer(data):
            if self._apply(setting):
                self._recording, drawn_from = bytearray(), setting.end()
        if self.alternate and self._recording is not None:
            self._recording += data[drawn_from:]
            if len(self._recording) > _LONGEST_RECORDING:
                self._recording = None
        return _as_text(data)

    def undo(self) -> bytes:
        """Return the bytes that put the terminal back as the program found it."""
        steps = [self._mode_sequence(mode, flipped=False) for mode in self._flipped]
        steps += [_keeping_cursor(_DEFAULTS[name]) for name in self._settings]
        if self.alternate:
            steps += [self._pop_kitty(True), b"\x1b[?1049l"]
        return b"".join([*steps, self._pop_kitty(False)])

    def redo(self) -> bytes:
        """Return the bytes that reverse `undo`, redrawing any alternate screen."""
        steps = list(self._kitty[False])
        if self.alternate:
            drawing = _NOT_DRAWING.sub(b"", bytes(self._recording or b""))
            steps += [ALTERNATE_SCREEN, b"\x1b[2J\x1b[H", drawing, *self._kitty[True]]
        steps += map(_keeping_cursor, self._settings.values())
        steps += [self._mode_sequence(mode, flipped=True) for mode in sorted(self._flipped)]
        return b"".join([*steps, self._unfinished])

    def _apply(self, setting: re.Match[bytes]) -> bool:
        """Track one setting, and return True if it leaves the screen blank."""
        kind = setting.lastgroup or ""
        if kind == "modes":
            modes, on = set(setting["modes"].split(b";")), setting[0].endswith(b"h")
            self._flipped -= modes
            self._flipped |= modes & (_OFF_BY_DEFAULT if on else _ON_BY_DEFAULT)
            if modes & _SCREEN_MODES:
                self.alternate = on
                self._on_switch(on)
                return True
        elif setting["kitty"]:
            self._apply_kitty(setting["kitty"], setting["count"])
        elif setting[0] == _DEFAULTS.get(kind):
            self._settings.pop(kind, None)
        elif kind in _DEFAULTS:
            self._settings[kind] = setting[0]
        return kind == "erase"

    def _apply_kitty(self, verb: bytes, number: bytes) -> None:
        """Pop, push or replace an entry in the current screen's stack of kitty keyboard flags."""
        stack = self._kitty[self.alternate]
        if verb == b"<":
            del stack[-int(number or 1) :]
        elif verb == b">":
            stack[:] = [*stack[-15:], b"\x1b[>%bu" % number]
        else:
            stack[-1:] = [b"\x1b[>%bu" % number]

    def _pop_kitty(self, alternate: bool) -> bytes:
        depth = len(self._kitty[alternate])
        return b"\x1b[<%du" % depth if depth else b""

    def _mode_sequence(self, mode: bytes, *, flipped: bool) -> bytes:
        return b"\x1b[?" + mode + (b"h" if flipped != (mode in _ON_BY_DEFAULT) else b"l")


def _keeping_cursor(setting: bytes) -> bytes:
    """Wrap a setting of the scrolling region so that it does not move the cursor."""
    return b"\x1b7" + setting + b"\x1b8" if setting.endswith(b"r") else setting


def _as_text(data: bytes) -> bytes:
    data = re.sub(rb"\x1b\[\d*[CG]", b" ", data)
    data = re.sub(rb"\x1b\[[\d;]*[BEHf]", b"\n", data)
    return re.sub(rb"\r+\n?", b"\n", _SEQUENCE.sub(b"", data))
