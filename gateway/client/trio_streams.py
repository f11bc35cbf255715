"""The byte streams under the Trio client's WebSocket."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

import trio

from .endpoint import Endpoint


async def dial(endpoint: Endpoint) -> trio.abc.Stream:
    """Open a Unix, TCP or TLS stream to the gateway, which raises at the end of its input."""
    if not endpoint.url:
        return _RaisingAtEof(await trio.open_unix_socket(endpoint.home.socket))
    host, port = endpoint.host, endpoint.port
    if not endpoint.secure:
        return _RaisingAtEof(await trio.open_tcp_stream(host, port))
    return _RaisingAtEof(await trio.open_ssl_over_tcp_stream(host, port, https_compatible=True))


class _RaisingAtEof(trio.abc.Stream):
    """A stream that raises `OSError` at its end.

    trio-websocket would otherwise wait for ever on a handshake that was cut short.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        with _as_connection_error():
            await self._stream.send_all(data)

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        with _as_connection_error():
            if data := await self._stream.receive_some(max_bytes):
                return data
        raise ConnectionError("it went away")

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextmanager
def _as_connection_error() -> Generator[None]:
    try:
        yield
    except trio.BrokenResourceError as error:
        raise ConnectionError(str(error.__cause__ or "it went away")) from None


class QueuedStream(trio.abc.Stream):
    """A stream that reports incoming bytes, and whose `send_all` only queues.

    trio-websocket reads nothing more until it has sent a pong. Without the queue, that pong would
    wait behind a large message on a slow link, and the client would stop receiving.
    """

    def __init__(self, stream: trio.abc.Stream) -> None:
        self.on_bytes: Callable[[], object] = lambda: None
        self._stream = stream
        self._unsent: deque[bytes] = deque()
        self._writer = trio.lowlevel.ParkingLot()
        self._waiting_until_sent = trio.lowlevel.ParkingLot()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        self._unsent.append(bytes(data))
        self._writer.unpark()

    async def wait_send_all_might_not_block(self) -> None:
        """Wait until everything that was queued has been sent."""
        while self._unsent:
            await self._waiting_until_sent.park()

    async def drain_forever(self) -> None:
        # The library closes the stream at a Close frame, and reports that itself.
        with suppress(trio.ClosedResourceError):
            while True:
                while self._unsent:
                    await self._stream.send_all(self._unsent[0])
                    self._unsent.popleft()
                self._waiting_until_sent.unpark_all()
                await self._writer.park()

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        data = await self._stream.receive_some(max_bytes)
        self.on_bytes()
        return data

    async def aclose(self) -> None:
        await self._stream.aclose()
