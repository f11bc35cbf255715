"""A socket stream for many small exchanges."""

import os
from collections.abc import Sequence

import trio

READ_BYTES = 64 << 10


class LeanStream(trio.abc.HalfCloseableStream):
    """A socket stream that waits before it reads, and can write without awaiting.

    The peer is nearly always waiting for our response. Trio's own stream would first try a read
    that is bound to fail, and can write only from a task.
    """

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._descriptor())
            try:
                return os.read(self._descriptor(), max_bytes or READ_BYTES)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    def send_what_fits(self, pieces: Sequence[bytes]) -> int:
        """Write what the socket takes at once, and return the number of bytes written."""
        try:
            return os.writev(self._stream.socket.fileno(), pieces)
        except OSError:  # full, broken or closed: the caller's `send_all` handles each
            return 0

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _descriptor(self) -> int:
        if (descriptor := self._stream.socket.fileno()) < 0:
            raise trio.ClosedResourceError
        return descriptor
