"""Keeps the last lines of a program's output, and picks those that say most about its end."""

import re
from collections import deque

_KEPT_LINES = 100  # A usage error may be followed by the whole help text.
_SHOWN_LINES = 3
_KEPT_CHARACTERS = 4000
_TERMINAL_CODES = re.compile(
    r"\x1b\][^\a\x1b\n]*(?:\a|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[(]?[0-~]|\r"
)
_ERROR_LINE = re.compile(
    r"\W*([\w.]*(error|exception)\b|fatal|panic|thread .* panicked|unknown (argument|option))"
    r"|.*(not found|No such file or directory|Permission denied)$",
    re.IGNORECASE,
)


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


def without_middle(text: str, length: int = _KEPT_CHARACTERS) -> str:
    """Shorten a text to `length`. An error's point comes first, and a model's question last."""
    half = (length - 3) // 2
    return text if len(text) <= length else f"{text[:half]} … {text[-half:]}"


class LastLines:
    """The last lines of one output stream that have any text."""

    def __init__(self) -> None:
        self.first = self.last = ""
        self._lines = deque[str](maxlen=_KEPT_LINES)

    def add(self, line: str) -> None:
        if line := without_middle(without_terminal_codes(line).strip()):
            self.first, self.last = self.first or line, line
            self._lines.append(line)

    def ending(self) -> str:
        return "\n".join(list(self._lines)[-_SHOWN_LINES:])

    def error(self) -> str:
        """Return the last line that looks like an error and the very last line, or else ""."""
        error = next(filter(_ERROR_LINE.match, reversed(self._lines)), "")
        return error and "\n".join(dict.fromkeys([error, self.last]))
