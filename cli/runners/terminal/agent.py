"""The hosted program, with what is known of its screen and of the line being typed into it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ....actors.adapters import full_adapter
from ....actors.adapters.base.adapter import Adapter
from .devices import Program
from .draft import Draft
from .editor import Editor
from .keyboard import Keyboard
from .keys import Key
from .screen import Screen

_RECENT_BYTES = 1 << 17
_REACTION_SECONDS = 3
_FEWEST_TELLING_WORDS = 3


class _Cue(NamedTuple):
    """What it means if the agent shows these words soon."""

    words: str
    meaning: Callable[[], None]
    expires: float


class Agent:
    def __init__(
        self,
        program: Program,
        log: Callable[[bytes], None],
        wake_host: Callable[[], None],
        *,
        agent_cli: str,
    ) -> None:
        self.program = program
        self.draft = Draft()
        self.screen = Screen(lambda alternate: self.draft.follow_screen(alternate=alternate))
        self.editor = Editor(full_adapter(agent_cli) if agent_cli else Adapter(""))
        self.keyboard = Keyboard(self.type, self.screen, self.draft, self.editor)
        self.wrote_at = 0.0
        self._cue: _Cue | None = None
        self._recent_text = bytearray()
        self._has_an_editor = bool(agent_cli)
        self._log = log
        self._wake_host = wake_host

    def type(self, data: bytes) -> None:
        self.program.write(data)
        self._wake_host()

    def press(self, key: Key) -> None:
        """A key from the person."""
        if key.name in ("esc", "ctrl+c"):
            self._watch_the_interrupt(key)
        self.keyboard.press(key)

    def record(self, output: bytes) -> None:
        text = self.screen.feed(output)
        if self._has_an_editor:
            self.editor.feed(output, self.program.size)
        self.wrote_at = time.monotonic()
        self._recent_text += text
        del self._recent_text[:-_RECENT_BYTES]
        self._log(text)
        if (cue := self._cue) and self.wrote_at < cue.expires and self.has_shown(cue.words):
            self._cue = None
            cue.meaning()

    def forget_text(self) -> None:
        self._recent_text.clear()

    def has_shown(self, line: str) -> bool:
        """Half of its words will do, since an editor wraps lines and redraws only what changed.

        A short line has to be there whole, because two common words could be there by chance.
        """
        words = set(line.encode().split())
        needed = max(len(words) / 2, min(len(words), _FEWEST_TELLING_WORDS))
        return sum(word in self._recent_text for word in words) >= needed

    def _watch_the_interrupt(self, key: Key) -> None:
        """Claude Code may come out of an interrupt with a draft that the keys do not explain."""
        expires = time.monotonic() + _REACTION_SECONDS
        self.forget_text()
        if key.name == "ctrl+c" and not self.draft.is_empty:
            self._cue = _Cue(
                "Interrupted", self.draft.doubt, expires
            )  # the turn went, not the line
        elif self.draft.last_sent.strip():
            self._cue = _Cue(self.draft.last_sent, self.draft.take_back, expires)
