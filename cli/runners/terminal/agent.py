"""The program in an interactive run, with what is known of its screen and its unsent line."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ....actors.adapters import full_adapter
from ....actors.adapters.base.adapter import Adapter
from .devices import Program
from .draft import Draft
from .editor import Editor
from .keyboard import Keyboard
from .keys import Key
from .modes import TerminalModes

_RECENT_BYTES = 1 << 17
_REACTION_SECONDS = 3
_MIN_MATCHING_WORDS = 3


class _Marker(NamedTuple):
    """Words to watch for in the output until `expires`, and what to do if they appear."""

    words: str
    on_seen: Callable[[], None]
    expires: float


class Agent:
    """A program in a PTY, with its tracked screen and draft."""

    def __init__(
        self, program: Program, log: Callable[[bytes], None], bell: int, agent_cli: str
    ) -> None:
        self.program = program
        self.draft = Draft()
        self.screen = TerminalModes(lambda alternate: self.draft.follow_screen(alternate=alternate))
        self.editor = Editor(full_adapter(agent_cli) if agent_cli else Adapter(""))
        self.keyboard = Keyboard(self.type, self.screen, self.draft, self.editor)
        self.wrote_at = 0.0
        self._marker: _Marker | None = None
        self._recent_text = bytearray()
        self._has_an_editor = bool(agent_cli)
        self._log = log
        self._bell = bell

    def type(self, data: bytes) -> None:
        self.program.write(data)
        with suppress(BlockingIOError):
            os.write(self._bell, b".")  # wakes the relay, which does the writing

    def press(self, key: Key) -> None:
        """Pass on a key that the person pressed."""
        if key.name in ("esc", "ctrl+c"):
            self._watch_after_interrupt(key)
        self.keyboard.press(key)

    def record(self, output: bytes) -> None:
        """Log the program's output, and update what is known of its screen."""
        text = self.screen.feed(output)
        if self._has_an_editor:
            self.editor.feed(output, self.program.size)
        self.wrote_at = time.monotonic()
        self._recent_text += text
        del self._recent_text[:-_RECENT_BYTES]
        self._log(text)
        if (
            (marker := self._marker)
            and self.wrote_at < marker.expires
            and self.has_shown(marker.words)
        ):
            self._marker = None
            marker.on_seen()

    def forget_text(self) -> None:
        self._recent_text.clear()

    def has_shown(self, line: str) -> bool:
        """Return whether recent output has half of a line's words, or all of a short line's.

        An editor wraps lines and redraws only changes, but two common words could match by chance.
        """
        words = set(line.encode().split())
        needed = max(len(words) / 2, min(len(words), _MIN_MATCHING_WORDS))
        return sum(word in self._recent_text for word in words) >= needed

    def _watch_after_interrupt(self, key: Key) -> None:
        """Watch for signs that an interrupt left a draft which the keys do not explain."""
        expires = time.monotonic() + _REACTION_SECONDS
        self.forget_text()
        if key.name == "ctrl+c" and not self.draft.is_empty:
            # If the key interrupted a turn, it did not clear the line.
            self._marker = _Marker("Interrupted", self.draft.mark_unsure, expires)
        elif self.draft.last_sent.strip():
            self._marker = _Marker(self.draft.last_sent, self.draft.restore_last_sent, expires)
