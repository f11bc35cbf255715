"""Looks through a run's output for what its profile's patterns describe."""

import re

from .folder import Json
from .spec import RunSpec

_LONGEST_LINE = 1 << 20
_COMPLAINT_BYTES = 64 << 10  # a resume that fails does so at once
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[(]?[0-~]|\r")


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODES.sub("", text)


class Lines:
    """Puts output that arrives in pieces back into lines."""

    def __init__(self) -> None:
        self._unfinished = b""

    def completed_by(self, data: bytes) -> list[str]:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[:_LONGEST_LINE]
        return [line.decode(errors="replace") for line in lines]


class Scanner:
    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._conversation = ""
        self._provider_error = ""
        self._opening = b""
        self._lines = Lines()

    def feed(self, data: bytes) -> None:
        self._opening += data[: _COMPLAINT_BYTES - len(self._opening)]
        if self._spec.conversation_pattern or self._spec.provider_errors:
            for line in self._lines.completed_by(data):
                self._scan(line)

    def findings(self, returncode: int) -> Json:
        """What to add to the exit record, once the output has ended."""
        self.feed(b"\n")
        if returncode and self._has_lost_its_conversation():
            cause = "the agent no longer has its conversation, so a new one starts"
            return {"started": False, "conversation_lost": True, "cause": cause}
        return {
            "provider_error": self._provider_error,
            "conversation": self._conversation or self._spec.conversation,
        }

    def _scan(self, line: str) -> None:
        if self._spec.conversation_pattern and not self._conversation:
            found = re.search(self._spec.conversation_pattern, line)
            self._conversation = found[found.lastindex or 0] if found else ""
        for kind, pattern in self._spec.provider_errors.items():
            if not self._provider_error and re.search(pattern, line):
                self._provider_error = kind

    def _has_lost_its_conversation(self) -> bool:
        pattern = self._spec.lost_pattern
        opening = without_terminal_codes(self._opening.decode(errors="replace"))
        return bool(pattern and re.search(pattern, opening, re.MULTILINE))
