"""The HTTP request that opens every connection, and a plain response to it."""

from collections.abc import Mapping
from http import HTTPStatus

import h11
import orjson
import trio
from attrs import frozen

from ...actors.base.limits import too_large
from ...storage.errors import MootError, error_json

HEAD_BYTES = 32 << 10  # a browser sends along the cookies of every other port of localhost
REQUEST_SECONDS = 10  # for a request to arrive, and for a response to be taken
SLOWEST_BYTES_A_SECOND = 2 << 10  # so a long body gets more time
_LINGERING_SECONDS = 1
_CHUNK_BYTES = 16 << 10  # even in chunks of one byte, this much is quickly parsed

_STATUS_CODES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not-found": 404,
    "unknown-target": 404,
    "unknown-project": 404,
    "too-slow": 408,
    "too-large": 413,
    "internal": 500,
    "missing-extra": 501,
    "storage-unreachable": 503,
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = (
    ("Content-Security-Policy", _POLICY),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
    ("Connection", "close"),
)


class _HeadTooLarge(MootError):
    pass


@frozen
class Head:
    """The head of an HTTP request, with its header names in lower case.

    `received` is all that was read from the stream, and `parser` continues from there.
    """

    method: str
    target: str
    headers: Mapping[str, str]
    received: bytes
    parser: h11.Connection

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def wants_websocket(self) -> bool:
        return "websocket" in self.headers.get("upgrade", "").lower()


@frozen
class Response:
    """A complete HTTP response."""

    content_type: str
    body: bytes
    status: int = 200

    @classmethod
    def of_error(cls, error: MootError) -> "Response":
        body = orjson.dumps(error_json(error))
        status = 431 if isinstance(error, _HeadTooLarge) else _STATUS_CODES.get(error.code, 400)
        return cls("application/json", body, status)

    async def send(self, stream: trio.abc.Stream, *, with_body: bool = True) -> None:
        """Write the response, and give up silently if the peer is too slow to take it."""
        headers = [("Content-Type", self.content_type), ("Content-Length", len(self.body))]
        if self.status == HTTPStatus.NO_CONTENT:
            headers = []
        elif self.status == HTTPStatus.UNAUTHORIZED:
            headers.append(("WWW-Authenticate", "Bearer"))
        lines = [
            f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}",
            *(f"{name}: {value}" for name, value in (*headers, *_HEADERS)),
        ]
        body = self.body if with_body else b""
        with trio.move_on_after(REQUEST_SECONDS + len(body) / SLOWEST_BYTES_A_SECOND):
            await stream.send_all("\r\n".join([*lines, "", ""]).encode() + body)


async def linger(stream: trio.abc.Stream) -> None:
    """Half-close, and discard input briefly.

    Closing with unread input would reset the connection, and could lose what was last sent.
    """
    with trio.move_on_after(_LINGERING_SECONDS):
        if isinstance(stream, trio.abc.HalfCloseableStream):
            await stream.send_eof()
        while await stream.receive_some():
            pass


async def read_head(stream: trio.abc.Stream) -> Head:
    """Read a request's line and headers. Raise if they are too large, or are not HTTP."""
    parser = h11.Connection(h11.SERVER, max_incomplete_event_size=HEAD_BYTES)
    received = bytearray()
    try:
        while (event := parser.next_event()) is h11.NEED_DATA:
            if len(received) == HEAD_BYTES:
                raise _HeadTooLarge("too-large", f"The request's head is over {HEAD_BYTES} bytes.")
            chunk = await stream.receive_some(HEAD_BYTES - len(received))
            received += chunk
            parser.receive_data(bytes(chunk))
    except h11.RemoteProtocolError:
        event = None  # its text quotes the request, which may hold a token
    if not isinstance(event, h11.Request):
        raise _not_http()
    headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
    method, target = event.method.decode(), event.target.decode("latin-1")
    return Head(method, target, headers, bytes(received), parser)


async def read_body(stream: trio.abc.Stream, head: Head, limit: int) -> bytearray:
    """Read a request's body. Raise if it is over `limit` bytes, malformed or too slow."""
    if int(head.headers.get("content-length", 0)) > limit:
        raise too_large("The request's body", limit)
    parser, body = head.parser, bytearray()
    if parser.they_are_waiting_for_100_continue:
        await stream.send_all(b"HTTP/1.1 100 Continue\r\n\r\n")
    with trio.move_on_after(REQUEST_SECONDS) as timeout:
        try:
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if not isinstance(event, h11.Data):
                    parser.receive_data(bytes(await stream.receive_some(_CHUNK_BYTES)))
                elif len(body) + len(event.data) > limit:
                    raise too_large("The request's body", limit)
                else:
                    body += event.data
                    timeout.deadline += len(event.data) / SLOWEST_BYTES_A_SECOND
        except h11.RemoteProtocolError:
            raise _not_http() from None
        return body
    why = f"The request's body did not come within {REQUEST_SECONDS} seconds."
    raise MootError("too-slow", why)


def _not_http() -> MootError:
    return MootError("invalid-request", "That is not a valid HTTP request.")


class Rewound(trio.abc.ReceiveStream):
    """A stream that replays the request's head, for a library that needs to read it too."""

    def __init__(self, stream: trio.abc.Stream, head: Head) -> None:
        self._stream = stream
        self._unread = head.received

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if not self._unread:
            return await self._stream.receive_some(max_bytes)
        await trio.lowlevel.checkpoint_if_cancelled()
        chunk = self._unread[:max_bytes]
        self._unread = self._unread[len(chunk) :]
        return chunk

    async def aclose(self) -> None:
        """Leave the stream open for the Close frame. The code that accepted it closes it."""
        await trio.lowlevel.checkpoint()
