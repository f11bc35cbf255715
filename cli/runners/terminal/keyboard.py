"""An agent's input, at which the person and the typist of hints take turns."""

import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager

from .draft import Draft
from .editor import Editor, without_spaces
from .keys import Key
from .modes import TerminalModes

_PAUSE_SECONDS = 1  # someone who has just sent a line may be about to start another
_DRAWING_SECONDS = 3  # by then even a busy agent shows what was typed


class Keyboard:
    """The agent's input, shared between the person and the typist of hints."""

    def __init__(
        self, write: Callable[[bytes], None], screen: TerminalModes, draft: Draft, editor: Editor
    ) -> None:
        self.pressed_at = -math.inf
        self._write = write
        self._screen = screen
        self._draft = draft
        self._editor = editor
        self._hint = ""
        self._lock = threading.Lock()
        self._deferred: list[Key] | None = None

    @property
    def is_free(self) -> bool:
        """Whether a hint may be typed: the person has paused, and no draft is known or shown."""
        content = self._editor.read()
        with self._lock:
            quiet_for = time.monotonic() - self.pressed_at
            if content == "" and quiet_for > _DRAWING_SECONDS:
                self._draft.clear_as_seen()
            shows_a_draft = content and not self._is_a_hint(content)
            return self._draft.is_empty and not shows_a_draft and quiet_for > _PAUSE_SECONDS

    @property
    def has_unsent_hint(self) -> bool:
        """Whether a hint stands unsent in the editor, with nothing else."""
        return self._is_a_hint(self._editor.read())

    @property
    def has_deferred_keys(self) -> bool:
        """Whether the person's keys are waiting for the typist."""
        return bool(self._deferred)

    def press(self, key: Key) -> None:
        """Pass a key on, or defer it while the typist has the keyboard. Reports never wait."""
        with self._lock:
            if key.name == "report":
                self._write(key.raw)
            elif self._deferred is None:
                self._pass_on(key)
            else:
                self._deferred.append(key)

    def expect_hint(self, hint: str) -> None:
        """Note the hint that is about to be typed, so that it is not taken for a person's draft."""
        self._hint = without_spaces(hint)

    def discard_draft(self, text: str) -> None:
        """Clear the draft if it is exactly `text`."""
        with self._lock:
            if self._draft.text == text:
                self._draft.clear()

    @contextmanager
    def borrowed(self) -> Generator[bool]:
        """Defer the person's keys during the block, and yield whether the keyboard is free."""
        with self._lock:
            self._deferred = []
        try:
            yield self.is_free
        finally:
            with self._lock:
                for key in self._deferred:
                    self._pass_on(key)
                self._deferred = None

    def _is_a_hint(self, content: str | None) -> bool:
        """Return whether `content` is only the hint. A slow agent may show it once per attempt."""
        return bool(content and not content.replace(self._hint, ""))

    def _pass_on(self, key: Key) -> None:
        self.pressed_at = time.monotonic()
        self._draft.press(
            key, multi_line=self._screen.has_bracketed_paste or self._screen.has_kitty_keys
        )
        self._write(key.raw)
