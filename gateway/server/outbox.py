"""A connection's outgoing frames, and the limits that slow down a peer that does not read."""

from collections import deque
from collections.abc import Callable, Sequence

import trio

from ..protocol.websocket import TEXT, close_frame, frame_head
from .lean_stream import LeanStream

_RESERVED_BYTES_LIMIT = 8 << 20
_LEAST_FRAME_COST = 2048  # so that small frames are bounded in number too


class Outbox(trio.abc.SendStream):
    """The only writer to the peer, also for trio-websocket's frames, so that none interleave.

    Text is framed here, since `send_message` would copy it four times and cost two turns of the
    loop. So is the Close frame, which the library omits after a malformed frame. Once `is_closing`
    returns true, only the Close frame is accepted.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.is_closing: Callable[[], bool] = lambda: False
        self.total_bytes = 0
        self._stream = stream
        self._lean = stream if isinstance(stream, LeanStream) else None
        self._unsent: deque[tuple[list[memoryview], Callable[[], None]]] = deque()
        self._reserved = 0
        self._writer = trio.lowlevel.ParkingLot()
        self._waiting_for_room = trio.lowlevel.ParkingLot()

    @property
    def is_backed_up(self) -> bool:
        return bool(self._unsent) or self._reserved > _RESERVED_BYTES_LIMIT

    async def wait_for_room(self) -> None:
        while self._reserved > _RESERVED_BYTES_LIMIT:
            await self._waiting_for_room.park()

    def reserve(self, size: int) -> None:
        self._reserved += max(size, _LEAST_FRAME_COST)

    def release(self, size: int) -> None:
        self._reserved -= max(size, _LEAST_FRAME_COST)
        if self._waiting_for_room:
            self._waiting_for_room.unpark_all()

    def put(self, text: bytes) -> None:
        """Queue a text frame."""
        if not self.is_closing():
            self._queue((frame_head(TEXT, len(text)), text))

    def put_if_idle(self, frame: bytes) -> None:
        """Queue an encoded frame, unless other frames are waiting to be sent."""
        if not (self._unsent or self.is_closing()):
            self._queue((frame,))

    async def send(self, text: Sequence[bytes]) -> None:
        """Send the pieces of `text` as one frame, and wait until it has been written."""
        if not self.is_closing():
            await self._send((frame_head(TEXT, sum(map(len, text))), *text))

    async def send_close(self, code: int, reason: str) -> None:
        """Send the connection's last frame, after those that are queued."""
        self.is_closing = lambda: True
        await self._send((close_frame(code, reason),))

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if not self.is_closing():
            await self._send((bytes(data),))

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        """Leave the stream open for the Close frame. The code that accepted it closes it."""
        await trio.lowlevel.checkpoint()

    async def drain_forever(self) -> None:
        while True:
            while not self._unsent:
                await self._writer.park()
            await self._send_oldest()

    async def _send_oldest(self) -> None:
        pieces, when_sent = self._unsent[0]
        for piece in pieces:
            await self._stream.send_all(piece)
        self._unsent.popleft()
        self.release(sum(map(len, pieces)))
        when_sent()

    async def _send(self, pieces: Sequence[bytes]) -> None:
        sent = trio.Event()
        self._queue(pieces, sent.set)
        await sent.wait()

    def _queue(self, pieces: Sequence[bytes], when_sent: Callable[[], None] = lambda: None) -> None:
        """Send what fits at once, queue the rest, and call `when_sent` after the last byte."""
        size = sum(map(len, pieces))
        self.total_bytes += size
        sent = self._lean.send_what_fits(pieces) if self._lean and not self._unsent else 0
        if sent == size:
            when_sent()
        else:
            self.reserve(size - sent)
            self._unsent.append((_unsent_rest(sent, pieces), when_sent))
            self._writer.unpark()


def _unsent_rest(sent: int, pieces: Sequence[bytes]) -> list[memoryview]:
    """Return what is left to send. A large frame is not copied, since peers may share its body."""
    if sum(map(len, pieces)) <= _LEAST_FRAME_COST:
        pieces = [b"".join(pieces)]
    rest: list[memoryview] = []
    for piece in pieces:
        if sent < len(piece):
            rest.append(memoryview(piece)[sent:])
        sent = max(0, sent - len(piece))
    return rest
