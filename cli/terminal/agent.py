"""The hosted program, with what is known of its screen and of the line being typed into it."""

import time
from collections.abc import Callable
from contextlib import suppress

from ...actors.logs import SessionLog
from .devices import Program
from .draft import Draft
from .keyboard import Keyboard
from .screen import Screen

_RECENT_BYTES = 1 << 17


class Agent:
    def __init__(self, program: Program, log: SessionLog, wake_host: Callable[[], None]) -> None:
        self.program = program
        self.draft = Draft()
        self.screen = Screen(lambda alternate: self.draft.follow_screen(alternate=alternate))
        self.keyboard = Keyboard(self.type, self.screen, self.draft)
        self.recent_text = bytearray()
        self.wrote_at = 0.0
        self._log = log
        self._wake_host = wake_host

    def type(self, data: bytes) -> None:
        self.program.write(data)
        self._wake_host()

    def record(self, output: bytes) -> None:
        text = self.screen.feed(output)
        self.wrote_at = time.monotonic()
        self.recent_text += text
        del self.recent_text[:-_RECENT_BYTES]
        with suppress(OSError):  # a full disk costs the log, not the run
            self._log.append(text)
