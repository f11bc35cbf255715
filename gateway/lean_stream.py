"""A socket stream for many small exchanges."""

import os

import trio

_READ_BYTES = 64 << 10


class LeanStream(trio.abc.Stream):
    """Trio's own stream tries a read that is bound to fail, and yields after each call that works.

    Here the peer is nearly always waiting for our answer, so this waits first and writes at once.
    The WebSocket above it takes a lock for each frame, which is checkpoint enough.
    """

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._descriptor())
            try:
                return os.read(self._descriptor(), max_bytes or _READ_BYTES)
            except BlockingIOError:
                continue
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            sent = os.write(self._descriptor(), data)
        except OSError:  # full or broken: Trio's stream knows what to do about either
            sent = 0
        if sent < len(data):
            await self._stream.send_all(memoryview(data)[sent:])

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()

    def _descriptor(self) -> int:
        if (descriptor := self._stream.socket.fileno()) < 0:
            raise trio.ClosedResourceError
        return descriptor
