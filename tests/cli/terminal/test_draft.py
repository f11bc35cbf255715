import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.actors.adapters import full_adapter
from moot.cli.runners.terminal.draft import Draft
from moot.cli.runners.terminal.editor import Editor
from moot.cli.runners.terminal.keyboard import Keyboard
from moot.cli.runners.terminal.keys import KeyReader
from moot.cli.runners.terminal.modes import TerminalModes

from .rig import PASTES

UP, DOWN, LEFT, RUBOUT, CTRL_U = "\x1b[A", "\x1b[B", "\x1b[D", "\x7f", "\x15"


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def keys_of(*chunks):
    reader = KeyReader()
    return [key for chunk in chunks for key in reader.feed(chunk)] + reader.flush()


class Desk:
    def __init__(self, modes=PASTES):
        self.draft = Draft()
        self.screen = TerminalModes(lambda alternate: self.draft.follow_screen(alternate=alternate))
        self.screen.feed(modes.encode())
        self._keyboard = Keyboard(
            lambda _: None, self.screen, self.draft, Editor(full_adapter("claude"))
        )

    def is_empty_after(self, typed):
        for key in keys_of(typed.encode()):
            self._keyboard.press(key)
        return self.draft.is_empty


NOTHING_UNSENT = {
    "a line that was sent": "hello\r",
    "a line that was rubbed out": "hé世" + RUBOUT * 3,
    "ctrl+u": "hello" + CTRL_U,
    "ctrl+w": "two words\x17\x17",
    "ctrl+c": f"one\ntwo{LEFT}\x03",
    "a paste that was sent": paste("a\rb") + "\r",
    "history that was left again": UP + UP + DOWN + DOWN,
    "history that was sent": UP + "\r",
    "keys that type nothing": f"\x1b[Z\x1b[5~\x1b[H\x0c{RUBOUT}\x1b",
    "replies": "\x1b[?1;2c\x1b[>0;1;0c\x1b[5;7R\x1b[0n\x1b[?1u\x1b[?2026;2$y\x1b[8;24;80t",
    "string replies": "\x1b]10;rgb:ff/ff/ff\x07\x1bP1+r544e\x1b\\\x1b_Gi=1;OK\x1b\\",
    "focus and mouse": "\x1b[I\x1b[O\x1b[<35;9;9M\x1b[<0;9;9m\x1b[M ab\x1b[32;9;9M",
    "kitty: enter, with its release": "\x1b[104u\x1b[104;1:3u\x1b[13u\x1b[13;1:3u",
    "kitty: ctrl+c with num lock on": "abc\x1b[99;133u",
    "kitty: backspace": "\x1b[97:65;2;65u\x1b[127u",
    "kitty: shift alone": "\x1b[57441;2u",
    "modifyOtherKeys: ctrl+u": "abc\x1b[27;5;117~",
}
PERHAPS_UNSENT = {
    "half a line": "hel",
    "a line not quite rubbed out": "hé世" + RUBOUT * 2,
    "a second line": "one\rtw",
    "a paste that ends a line": paste("text\r"),
    "a paste with ctrl+c in it": paste("a\x03"),
    "history": UP,
    "history in application mode": "\x1bOA",
    "history that was edited": UP + "x" + RUBOUT + DOWN,
    "history of unknown length": UP + CTRL_U,
    "rubbing out from the middle": "ab" + LEFT + RUBOUT * 2,
    "ctrl+u from the middle": "ab" + LEFT + CTRL_U,
    "ctrl+u on the second line": "one\ntwo" + CTRL_U,
    "a completion": "a\t" + RUBOUT * 2,
    "a yank": "a" + CTRL_U + "\x19",
    "backslash and enter": "one\\\r",
    "enter on a file's name": "see @READ\r",
    "alt+enter": "one\x1b\r",
    "esc twice": "\x1b\x1b",
    "a line too long to keep": "x" * 4100 + RUBOUT * 4096,
    "kitty: a letter": "\x1b[97u",
    "kitty: shift+enter": "one\x1b[13;2u",
    "kitty: the release of enter": "one\x1b[13;1:3u",
    "modifyOtherKeys: shift+enter": "one\x1b[27;2;13~",
}


@pytest.mark.parametrize("case", NOTHING_UNSENT)
def test_a_hint_may_follow(case):
    assert Desk().is_empty_after(NOTHING_UNSENT[case])


@pytest.mark.parametrize("case", PERHAPS_UNSENT)
def test_a_hint_has_to_wait_after(case):
    assert not Desk().is_empty_after(PERHAPS_UNSENT[case])


def test_for_a_program_without_an_editor_every_newline_sends_the_line():
    assert Desk(modes="").is_empty_after("one\n")
    assert Desk(modes="").is_empty_after("see @api\r")


def test_enter_in_an_external_editor_sends_nothing():
    desk = Desk()
    desk.is_empty_after("\x07")
    desk.screen.feed(b"\x1b[?1049h")
    assert not desk.is_empty_after("iprompt\x03:wq\r")

    desk.screen.feed(b"\x1b[?1049l")
    assert not desk.draft.is_empty
    assert desk.is_empty_after("\r")


@pytest.mark.parametrize(
    "raw", ["\x02", "\x1b[98;5u", "\x1b[98;69u", "\x1b[98::98;5:1u", "\x1b[27;5;98~"]
)
def test_the_prefix_is_known_in_every_encoding(raw):
    assert [key.name for key in keys_of(raw.encode())] == ["ctrl+b"]


PIECES = [text.encode() for text in (*NOTHING_UNSENT.values(), *PERHAPS_UNSENT.values())]
PIECES = [piece for piece in PIECES if len(piece) < 100 and not piece.endswith(b"\x1b")]
NOISE = st.sampled_from([b"\x1b", b"[", b";", b"u", b"9" * 70, b"\x1b[200~", b"\xe4"]) | st.binary()


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | NOISE), st.integers(1, 9))
def test_no_byte_is_lost_whatever_is_sent_and_however_it_is_cut(pieces, size):
    data = b"".join(pieces) + b"\x1b[201~" * 2
    keys = keys_of(*(data[at : at + size] for at in range(0, len(data), size)))

    assert b"".join(key.raw for key in keys) == data


@pytest.mark.parametrize("piece", [piece for piece in PIECES if b"200~" not in piece])
def test_keys_that_come_byte_by_byte_are_the_same_keys(piece):
    assert keys_of(*(bytes([byte]) for byte in piece)) == keys_of(piece)
