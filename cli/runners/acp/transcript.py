"""Writes what an agent says and does into its session's log."""

from contextlib import suppress

import trio

from ....actors.base.session_logs import SessionLog

_GATHERING_SECONDS = 0.05
_SILENCE_SECONDS = 30


class Transcript:
    """An agent streams a word at a time, so writes are gathered."""

    def __init__(self, log: SessionLog, nursery: trio.Nursery) -> None:
        self._log = log
        self._nursery = nursery
        self._unwritten: list[str] = []
        self._is_in_a_line = False
        self._written_at = trio.current_time()

    def write(self, text: str) -> None:
        if text:
            if not self._unwritten:
                self._nursery.start_soon(self._flush_soon)
            self._unwritten.append(text)
            self._is_in_a_line = not text.endswith("\n")

    def line(self, text: str) -> None:
        self.end_line()
        self.write(text.removesuffix("\n") + "\n")

    def end_line(self) -> None:
        self.write("\n" if self._is_in_a_line else "")

    def show_life(self) -> None:
        """Output is a sign of life, so a long thought must leave some."""
        if trio.current_time() > self._written_at + _SILENCE_SECONDS and not self._unwritten:
            self.write(".")

    def flush(self) -> None:
        text, self._unwritten = "".join(self._unwritten), []
        if text:
            self._written_at = trio.current_time()
            with suppress(OSError):  # a full disk costs the log, not the run
                self._log.append(text.encode(errors="replace"))

    async def _flush_soon(self) -> None:
        await trio.sleep(_GATHERING_SECONDS)
        self.flush()
