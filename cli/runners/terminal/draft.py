"""Infers from a person's keys whether they have an unsent line. If unsure, it assumes so."""

import re

from .keys import Key

_LONGEST_KEPT = 4096

_NEWLINES = {"shift+enter", "alt+enter", "ctrl+enter", "ctrl+j"}
_HISTORY = {"up": 1, "ctrl+p": 1, "down": -1, "ctrl+n": -1}
_EDITOR_KEYS = {"ctrl+g", "ctrl+x"}
# These leave the line as it is.
_HARMLESS = {"esc", "shift+tab", "pageup", "pagedown", "end", "delete"}
_HARMLESS.update(f"ctrl+{letter}" for letter in "bdeklotz")
# So do these, on an empty line. Not left: Claude Code takes that for "show my agents".
_MOVES = {"home", "ctrl+a", "ctrl+left", "alt+left", "alt+b"}
# What each key takes off the end of the line, in the editor that takes least.
_ERASERS = {
    "backspace": r"(?s).\Z",
    "shift+backspace": r"(?s).\Z",
    "ctrl+w": r"[^\W_]* *\Z",
    "alt+backspace": r"[^\W_]* *\Z",
    "ctrl+u": r"(?m)^.+\Z|\n\Z",
}


class Draft:
    """The text that a person has typed into the agent and not yet sent."""

    def __init__(self) -> None:
        self.last_sent = self._last_key = ""
        self.clear()

    def clear(self) -> None:
        self.text = ""
        self._recalled = 0  # how many steps back in the history
        self._unsure = self._in_another_view = False
        self._called_an_editor = self._in_an_editor = False

    @property
    def is_empty(self) -> bool:
        return not (self.text or self._unsure or self._recalled)

    def press(self, key: Key, *, multi_line: bool) -> None:
        """Apply a key. With `multi_line`, Enter need not end the draft in the agent's editor."""
        name, previous, self._last_key = key.name, self._last_key, key.name
        if self._in_an_editor:
            return
        if name == "ctrl+c":
            self.clear()
        elif self._submits(name, multi_line):
            self.last_sent = self.text
            self.clear()
        elif name in ("text", "paste"):
            self._edit(self.text + key.text.replace("\r", "\n"))
        elif name == "enter" or name in _NEWLINES:
            self._edit(self.text + "\n")
        elif name == "ctrl+u" and not multi_line and not self._unsure:
            self.clear()
        elif name in _ERASERS:
            self._edit(re.sub(_ERASERS[name], "", self.text, count=1))
        elif name in _HISTORY and not self.text:
            self._recalled = max(0, self._recalled + _HISTORY[name])
        elif name == previous == "esc":
            self._unsure = True  # agents take it for "edit an earlier prompt"
        elif not (name in _HARMLESS or (name in _MOVES and self.is_empty)):
            self._unsure = True
            self._called_an_editor |= name in _EDITOR_KEYS
            self._in_another_view |= name == "left" and not self.text

    def clear_as_seen(self) -> None:
        """Clear the draft since the screen shows an empty editor, unless that is another editor."""
        if not (self._in_an_editor or self._in_another_view):
            self.clear()

    def mark_unsure(self) -> None:
        self._unsure = True

    def restore_last_sent(self) -> None:
        """Restore the last line that was sent, since the agent has put it back into its editor."""
        self._edit(self.last_sent + self.text)

    def follow_screen(self, *, alternate: bool) -> None:
        """Note a switch of screens, since Enter in an external editor sends nothing."""
        self._in_an_editor = alternate and self._called_an_editor
        self._called_an_editor &= not alternate

    def _submits(self, name: str, multi_line: bool) -> bool:
        """Return whether the key called `name` sends the draft."""
        if not multi_line:
            return name in ("enter", "ctrl+j", "ctrl+m")
        # Enter after a backslash starts a new line, and after @name it picks a completion.
        return name in ("enter", "ctrl+m") and not re.search(r"(\\|(?<!\S)@\S*)\Z", self.text)

    def _edit(self, text: str) -> None:
        self._unsure |= bool(self._recalled) or len(text) > _LONGEST_KEPT
        self.text = text[-_LONGEST_KEPT:]
