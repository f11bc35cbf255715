"""Splits what a terminal sends into keys, whichever keyboard protocol the agent has asked for."""

import re
import sys
from typing import NamedTuple

PASTE_START, PASTE_END = b"\x1b[200~", b"\x1b[201~"

_TOKEN = re.compile(
    rb"\x1b\[M[\s\S]{3}"  # a mouse report of the oldest kind
    rb"|\x1b\[(?!M)[0-?]*[ -/]*[@-~]"
    rb"|\x1b[]P_^][^\x07\x1b]*(?:\x07|\x1b\\)"
    rb"|\x1bO[@-~]"
    rb"|\x1b?(?:[\xc0-\xff][\x80-\xbf]*|[^\x1b])"
    rb"|\x1b"
)
_UNFINISHED = re.compile(
    rb"\x1b(?:\[M[\s\S]{0,2}|\[[0-?]*[ -/]*|[]P_^][^\x07\x1b]*\x1b?|O)?\Z"
    rb"|(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})\Z"
)
# Focus, mouse, and the answers to queries: the terminal sends these by itself.
_REPORT = re.compile(
    rb"\x1b[]P_^].+|\x1b\[(?:[IO]|M...|[<=>?].*|[\d;]+[MRcntx]|[\d;]+\$y)", re.DOTALL
)
_FUNCTION_KEY = re.compile(rb"\x1b[\[O]([\d:;]{0,64})([@-~])")

_BY_CODE = {9: "tab", 13: "enter", 27: "esc", 8: "backspace", 127: "backspace", 57414: "enter"}
_BY_LETTER = {b"A": "up", b"B": "down", b"C": "right", b"D": "left", b"H": "home", b"F": "end"}
_BY_NUMBER = {1: "home", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown", 7: "home", 8: "end"}
_MODIFIERS = (("ctrl+", 4), ("alt+", 2), ("shift+", 1), ("super+", 8 | 16 | 32))
_MODIFY_OTHER_KEYS = 27
_KITTY_RELEASE = 3
_KITTY_FUNCTION_KEYS = range(57344, 63744)
_KITTY_MODIFIER_KEYS = {*range(57358, 57361), *range(57441, 57455)}

_ESC_SECONDS = 0.03
_SEQUENCE_SECONDS = 0.5


class Key(NamedTuple):
    """One key. `name` is like "ctrl+b", or "text" or "paste" (see `text`), or "report" (no key)."""

    raw: bytes
    name: str
    text: str = ""


class KeyReader:
    """An incremental parser of a terminal's input into keys."""

    def __init__(self) -> None:
        self._rest = b""
        self._pasting = False

    @property
    def flush_timeout(self) -> float | None:
        """The seconds to wait for the rest of a sequence before `flush`, if one is unfinished."""
        if not self._rest or self._pasting:
            return None
        return _ESC_SECONDS if self._rest == b"\x1b" else _SEQUENCE_SECONDS

    def feed(self, data: bytes) -> list[Key]:
        return self._split(self._rest + data, more_may_come=True)

    def flush(self) -> list[Key]:
        return self._split(self._rest, more_may_come=False)

    def _split(self, data: bytes, *, more_may_come: bool) -> list[Key]:
        """Return the complete keys in `data`, and keep the rest for the next call."""
        keys: list[Key] = []
        at = 0
        while at < len(data):
            if self._pasting:
                key = self._pasted(data[at:])
                if not key.raw:
                    break
            elif more_may_come and _UNFINISHED.match(data, at):
                break
            else:
                token = _TOKEN.match(data, at)
                assert token
                key = _parse_key(token[0])
                self._pasting = key.raw == PASTE_START
            keys.append(key)
            at += len(key.raw)
        self._rest = data[at:]
        return keys

    def _pasted(self, data: bytes) -> Key:
        """Return the pasted text at the start of `data`, less any partial end-of-paste sequence."""
        text, end, _ = data.partition(PASTE_END)
        if end:
            self._pasting = False
        elif (cut := text.rfind(b"\x1b")) >= 0 and PASTE_END.startswith(text[cut:]):
            text = text[:cut]
        return Key(text + end, "paste", text.decode(errors="replace"))


def _parse_key(raw: bytes) -> Key:
    if raw == PASTE_START:
        return Key(raw, "paste")
    if _REPORT.fullmatch(raw):
        return Key(raw, "report")
    if function_key := _FUNCTION_KEY.fullmatch(raw):
        return _parse_function_key(raw, *function_key.groups())
    alt = len(raw) > 1 and raw.startswith(b"\x1b")
    code = ord(raw[alt:].decode(errors="replace")[0])
    if code < 32 and code not in _BY_CODE:
        return _character_key(raw, ord(chr(code + 64).lower()), 4 + 2 * alt)
    return _character_key(raw, code, 2 * alt)


def _parse_function_key(raw: bytes, parameters: bytes, final: bytes) -> Key:
    """Parse a key's escape sequence, in the legacy, kitty or modifyOtherKeys encoding."""

    def number(field: int, part: int = 0) -> int:
        parts = [*parameters.split(b";"), b"", b""][field].split(b":")
        return int([*parts, b""][part] or 0)

    modifiers = max(number(1) - 1, 0)
    if number(1, 1) == _KITTY_RELEASE or number(0) in _KITTY_MODIFIER_KEYS:
        return Key(raw, "report")
    if final == b"u":
        return _character_key(raw, number(0), modifiers)
    if final == b"~" and number(0) == _MODIFY_OTHER_KEYS:
        return _character_key(raw, number(2), modifiers)
    if final == b"Z":
        return Key(raw, "shift+tab")
    name = _BY_NUMBER.get(number(0)) if final == b"~" else _BY_LETTER.get(final)
    return Key(raw, _modifier_prefix(modifiers) + (name or "unknown"))


def _character_key(raw: bytes, code: int, modifiers: int) -> Key:
    """Return the key for a code point and a bit mask of modifiers."""
    prefix = _modifier_prefix(modifiers)
    if code in _BY_CODE:
        return Key(raw, prefix + _BY_CODE[code])
    if code in _KITTY_FUNCTION_KEYS or not 32 <= code <= sys.maxunicode:
        return Key(raw, "unknown")
    if prefix in ("", "shift+"):
        return Key(raw, "text", chr(code))
    return Key(raw, prefix + chr(code).lower())


def _modifier_prefix(modifiers: int) -> str:
    return "".join(name for name, bits in _MODIFIERS if modifiers & bits)
