"""The responses to one frame."""

from collections.abc import Callable
from typing import Protocol

from ...actors.base.limits import FRAME_BYTES, too_large
from ...storage.errors import MootError
from ..protocol.rpc import response


class Recipient(Protocol):
    """Where responses go. It is told how many bytes of calls have yet to be answered."""

    def owe(self, size: int) -> None: ...
    def repay(self, size: int) -> None: ...
    def put(self, text: bytes) -> None: ...


def _too_much() -> MootError:
    return too_large("The response to this batch", FRAME_BYTES)


class Answers:
    """Collects the responses to one frame, and sends them when the last is in."""

    def __init__(self, outbox: Recipient, count: int, *, batched: bool, size: int) -> None:
        self.follow_ups: list[Callable[[], object]] = []
        self._outbox = outbox
        self._responses = [b""] * count
        self._missing = count
        self._batched = batched
        self._room = FRAME_BYTES - (count << 10)
        self._overflowed = False
        self._cost: int | None = size
        outbox.owe(size)

    @property
    def are_complete(self) -> bool:
        return not self._missing

    def stop_counting(self) -> None:
        """A frame that waits for as long as it likes must not use up the connection's room."""
        if self._cost is not None:
            self._outbox.repay(self._cost)
            self._cost = None

    def check_room(self) -> None:
        if self._overflowed:
            raise _too_much()

    def give(self, index: int, id: bytes | None, outcome: bytes | MootError) -> None:
        if id is not None:
            if isinstance(outcome, bytes) and len(outcome) > max(self._room, 400):
                outcome, self._overflowed = _too_much(), True
            self._responses[index] = response(id, outcome)
            self._room -= len(self._responses[index])
        self._missing -= 1
        if not self._missing:
            self.stop_counting()
            if joined := b",".join(filter(None, self._responses)):
                self._outbox.put(b"[%b]" % joined if self._batched else joined)
            for follow_up in self.follow_ups:
                follow_up()
