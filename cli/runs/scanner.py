"""Looks through a run's output for what its profile's patterns describe."""

import re

_LONGEST_LINE = 1 << 20


class Scanner:
    def __init__(self, conversation_pattern: str, provider_errors: dict[str, str]) -> None:
        self.conversation = ""
        self.provider_error = ""
        self._conversation_pattern = conversation_pattern
        self._provider_errors = provider_errors
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        if self._conversation_pattern or self._provider_errors:
            *lines, rest = (self._unfinished + data).split(b"\n")
            self._unfinished = rest[:_LONGEST_LINE]
            for line in lines:
                self._scan(line.decode(errors="replace"))

    def finish(self) -> None:
        self.feed(b"\n")

    def _scan(self, line: str) -> None:
        if self._conversation_pattern and not self.conversation:
            found = re.search(self._conversation_pattern, line)
            self.conversation = found[found.lastindex or 0] if found else ""
        for kind, pattern in self._provider_errors.items():
            if not self.provider_error and re.search(pattern, line):
                self.provider_error = kind
