"""What one connection still owes its peer, with the limits that slow a peer who does not read."""

from collections import deque
from collections.abc import Callable

import trio
from trio_websocket import WebSocketConnection

from ..actors.rules.limits import FRAME_BYTES, too_large
from ..storage.errors import MootError
from .rpc import response

_OWED_BYTES = 8 << 20
_LEAST_FRAME_COST = 2048  # so that small frames are bounded in number too


class Outbox:
    def __init__(self, socket: WebSocketConnection) -> None:
        self._socket = socket
        self._frames: deque[tuple[bytes, Callable[[], object] | None]] = deque()
        self._owed = 0
        self._writer = trio.lowlevel.ParkingLot()
        self._reader = trio.lowlevel.ParkingLot()

    @property
    def is_backed_up(self) -> bool:
        return bool(self._frames) or self._owed > _OWED_BYTES

    async def wait_for_room(self) -> None:
        while self._owed > _OWED_BYTES:
            await self._reader.park()

    def owe(self, size: int) -> None:
        self._owed += max(size, _LEAST_FRAME_COST)

    def repay(self, size: int) -> None:
        self._owed -= max(size, _LEAST_FRAME_COST)
        if self._reader:
            self._reader.unpark_all()

    def put(self, frame: bytes, when_sent: Callable[[], object] | None = None) -> None:
        self.owe(len(frame))
        self._frames.append((frame, when_sent))
        if self._writer:
            self._writer.unpark()

    async def send(self, frame: bytes) -> None:
        sent = trio.Event()
        self.put(frame, sent.set)
        await sent.wait()

    async def drain_forever(self) -> None:
        while True:
            while not self._frames:
                await self._writer.park()
            frame, when_sent = self._frames[0]
            await self._socket.send_message(frame.decode())
            self._frames.popleft()
            self.repay(len(frame))
            if when_sent:
                when_sent()


def _too_much() -> MootError:
    return too_large("The response to this batch", FRAME_BYTES)


class Answers:
    """Collects the responses to one frame, and sends them when the last is in."""

    def __init__(self, outbox: Outbox, count: int, *, batched: bool, size: int) -> None:
        self.follow_ups: list[Callable[[], object]] = []
        self._outbox = outbox
        self._responses = [b""] * count
        self._missing = count
        self._batched = batched
        self._room = FRAME_BYTES - (count << 10)
        self._overflowed = False
        self._cost: int | None = size
        outbox.owe(size)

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
