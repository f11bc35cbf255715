"""Answers `POST /v1`, which is a connection that lasts for one frame."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import trio

from ...actors.api.caller import Caller
from ...actors.api.methods.base import Call
from ...actors.api.methods.reading import Subscribe
from ...actors.base.limits import FRAME_BYTES
from ...storage.errors import MootError
from ..protocol.rpc import NO_ID, response
from ..protocol.websocket import CloseCode
from ..web.http_messages import Head, Response, read_body
from .calls import Calls, Responses
from .closing import Shutdown

_JSON = "application/json"


async def answer_post(
    caller: Caller, stream: trio.abc.Stream, head: Head, shutdown: Shutdown
) -> Response:
    """Run the JSON-RPC frame in a POST's body, and return the HTTP response."""
    try:
        frame = (await read_body(stream, head, FRAME_BYTES)).decode("utf-8-sig")
    except UnicodeDecodeError:
        return Response(_JSON, response(NO_ID, MootError("parse-error", "The body is not UTF-8.")))

    async def hung_up() -> MootError:
        with suppress(trio.BrokenResourceError):
            while await stream.receive_some():
                pass
        return MootError("cancelled", "The caller hung up.")

    async def stopping() -> MootError:
        why = await shutdown.begun()
        code = "home-gone" if why.code == CloseCode.HOME_GONE else "unreachable"
        return MootError(code, why.reason)

    async def token_ended() -> MootError:
        return await caller.grant.ended(caller.services.clock)

    try:
        async with trio.open_nursery() as nursery:
            text = await _PostedCalls(caller, nursery).answer(frame, hung_up, stopping, token_ended)
            nursery.cancel_scope.cancel()
    finally:
        caller.disconnect()
    return Response(_JSON, text + b"\n") if text else Response("", b"", HTTPStatus.NO_CONTENT)


class _ResponseBuffer:
    """A `Recipient` that keeps the response, in place of a connection's outbox."""

    text = b""

    def reserve(self, size: int) -> None:
        pass

    def release(self, size: int) -> None:
        pass

    def put(self, text: bytes) -> None:
        self.text = text


class _PostedCalls(Calls):
    """The calls of one POST, which may not subscribe."""

    def __init__(self, caller: Caller, nursery: trio.Nursery) -> None:
        self._buffer = _ResponseBuffer()
        super().__init__(self._buffer, caller, nursery)

    async def answer(self, frame: str, *endings: Callable[[], Awaitable[MootError]]) -> bytes:
        """Run a frame's calls and return the response.

        When one of `endings` returns an error, the waits end with that error. Other calls finish.
        """
        responses = await self._take(frame)
        if responses and not responses.are_complete:
            complete = trio.Event()
            responses.callbacks.append(complete.set)
            for ending in endings:
                self._nursery.start_soon(self._end_waits_at, ending)
            await complete.wait()
        return self._buffer.text

    async def _end_waits_at(self, ending: Callable[[], Awaitable[MootError]]) -> None:
        self._why_cancelled = await ending()
        for scope in self._waits:
            scope.cancel()

    async def _perform(self, call: Call[Any], responses: Responses, id: bytes | None) -> bytes:
        if isinstance(call, Subscribe):
            why = "A subscription needs a WebSocket. Use msg.wait and msg.read."
            raise MootError("invalid-request", why)
        return await super()._perform(call, responses, id)
