"""Answers `POST /v1`, which is a connection that lasts for one frame."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import trio

from ...actors.api.caller import Caller
from ...actors.api.methods.call import Call
from ...actors.api.methods.reading import Subscribe
from ...actors.base.limits import FRAME_BYTES
from ...storage.errors import MootError
from ..protocol.frames import CloseCode
from ..protocol.rpc import NO_ID, response
from ..web.exchange import Head, Response, read_body
from .answers import Answers
from .calls import Calls
from .closing import Shutdown

_JSON = "application/json"


async def answer_post(
    caller: Caller, stream: trio.abc.Stream, head: Head, shutdown: Shutdown
) -> Response:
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

    async def shut_out() -> MootError:
        return await caller.grant.ended(caller.parts.clock)

    try:
        async with trio.open_nursery() as nursery:
            text = await _Posted(caller, nursery).answer(frame, hung_up, stopping, shut_out)
            nursery.cancel_scope.cancel()
    finally:
        caller.leave()
    return Response(_JSON, text + b"\n") if text else Response("", b"", HTTPStatus.NO_CONTENT)


class _Collected:
    """Takes the place of a connection's outbox."""

    def __init__(self) -> None:
        self.text = b""

    def owe(self, size: int) -> None:
        pass

    def repay(self, size: int) -> None:
        pass

    def put(self, text: bytes) -> None:
        self.text = text


class _Posted(Calls):
    def __init__(self, caller: Caller, nursery: trio.Nursery) -> None:
        self._collected = _Collected()
        super().__init__(self._collected, caller, nursery)

    async def answer(self, frame: str, *endings: Callable[[], Awaitable[MootError]]) -> bytes:
        """Every call is begun. An ending cuts short only the waits, which get its error."""
        answers = await self._take(frame)
        if answers and not answers.are_complete:
            complete = trio.Event()
            answers.follow_ups.append(complete.set)
            for ending in endings:
                self._nursery.start_soon(self._end_waits_at, ending)
            await complete.wait()
        return self._collected.text

    async def _end_waits_at(self, ending: Callable[[], Awaitable[MootError]]) -> None:
        self._why_cancelled = await ending()
        for scope in self._waits:
            scope.cancel()

    async def _perform(self, call: Call[Any], answers: Answers, id: bytes | None) -> bytes:
        if isinstance(call, Subscribe):
            raise MootError(
                "invalid-request", "A subscription needs a WebSocket. Use msg.wait and msg.read."
            )
        return await super()._perform(call, answers, id)
