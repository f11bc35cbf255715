"""The hosted program, with what is known of its screen and of the line being typed into it."""

import math
import time
from collections.abc import Callable

from .devices import Program
from .draft import Draft
from .keyboard import Keyboard
from .keys import Key
from .screen import Screen

_RECENT_BYTES = 1 << 17
_REACTION_SECONDS = 3


class Agent:
    def __init__(
        self, program: Program, log: Callable[[bytes], None], wake_host: Callable[[], None]
    ) -> None:
        self.program = program
        self.draft = Draft()
        self.screen = Screen(lambda alternate: self.draft.follow_screen(alternate=alternate))
        self.keyboard = Keyboard(self.type, self.screen, self.draft)
        self.wrote_at = 0.0
        self._escaped_at = -math.inf
        self._recent_text = bytearray()
        self._log = log
        self._wake_host = wake_host

    def type(self, data: bytes) -> None:
        self.program.write(data)
        self._wake_host()

    def press(self, key: Key) -> None:
        """A key from the person."""
        if key.name == "esc" and self.draft.last_sent.strip():
            self._escaped_at = time.monotonic()
            self.forget_text()
        self.keyboard.press(key)

    def record(self, output: bytes) -> None:
        text = self.screen.feed(output)
        self.wrote_at = time.monotonic()
        self._recent_text += text
        del self._recent_text[:-_RECENT_BYTES]
        self._log(text)
        # Interrupted early in its turn, Claude Code hands the prompt back for editing.
        is_reacting = self.wrote_at < self._escaped_at + _REACTION_SECONDS
        if is_reacting and self.has_shown(self.draft.last_sent):
            self._escaped_at = -math.inf
            self.draft.take_back()

    def forget_text(self) -> None:
        self._recent_text.clear()

    def has_shown(self, line: str) -> bool:
        """Half of its words will do, since an editor wraps lines and redraws only what changed."""
        words = set(line.encode().split())
        return 2 * sum(word in self._recent_text for word in words) >= len(words)
