"""Logs a run's output, and scans it for the patterns in the run's profile."""

import re
from contextlib import suppress

from ...actors.adapters.base.last_lines import LastLines, without_terminal_codes
from ...actors.base.home import Home
from ...actors.base.session_logs import SessionLog
from .folder import Json
from .spec import RunSpec

_LONGEST_LINE = 1 << 20
_OPENING_BYTES = 64 << 10  # a resume that fails does so at once
_ENDING_BYTES = 32 << 10
CONVERSATION_LOST: Json = {
    "started": False,
    "conversation_lost": True,
    "cause": "the agent no longer has its conversation, so a new one starts",
}


class LineBuffer:
    """A buffer that turns chunks of output into whole lines."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[str]:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[:_LONGEST_LINE]
        return [line.decode(errors="replace") for line in lines]


class OutputRecorder:
    """A sink for a run's output, which logs it and notes what the exit record needs."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._log = SessionLog(Home(spec.home), spec.session_id)
        self._conversation = self._provider_error = self._error_line = ""
        self._opening = self._ending = b""
        self._lines = LineBuffer()

    def feed(self, data: bytes) -> None:
        self._opening += data[: _OPENING_BYTES - len(self._opening)]
        self._ending = (self._ending + data)[-_ENDING_BYTES:]
        self._scan(data)
        with suppress(OSError):  # a full disk costs the log, not the run
            self._log.append(data)

    def findings(self, returncode: int) -> Json:
        """Return what to add to the exit record, once the output has ended."""
        self._scan(b"\n")
        opening = without_terminal_codes(self._opening.decode(errors="replace") + "\n")
        lost_pattern = self._spec.lost_pattern
        if returncode and lost_pattern and re.search(lost_pattern, opening, re.MULTILINE):
            return CONVERSATION_LOST
        conversation = self._conversation or self._spec.conversation
        error = {"provider_error": self._provider_error, "last_words": self._error_line}
        return {"conversation": conversation} | (error if self._provider_error else {})

    def last_words(self, returncode: int) -> str:
        """Return the most telling of the last lines, for a command that has no adapter."""
        text, lines = self._ending.decode(errors="replace"), LastLines()
        if len(self._ending) == _ENDING_BYTES:  # The rest of a secret could not be recognised.
            text = re.sub(r"^\S{0,1000}", "", text)
        for line in text.splitlines():
            lines.add(line)
        return (lines.error() if returncode else "") or lines.ending()

    def _scan(self, data: bytes) -> None:
        """Note the first conversation id and the first provider error in the output."""
        if not (self._spec.conversation_pattern or self._spec.provider_errors):
            return
        for line in self._lines.feed(data):
            if self._spec.conversation_pattern and not self._conversation:
                found = re.search(self._spec.conversation_pattern, line)
                self._conversation = found[found.lastindex or 0] if found else ""
            for kind, pattern in self._spec.provider_errors.items():
                if not self._provider_error and re.search(pattern, line):
                    self._provider_error, self._error_line = kind, line
