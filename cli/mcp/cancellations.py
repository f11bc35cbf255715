"""Gives back the task in the result of a tool call that the client has cancelled.

A client ignores such a result, even if it was on its way already.
"""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from attrs import define
from mcp import types

from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from ..output.printer import Json
from .calls import CallDaemon

# A cancellation that comes later than this was sent after the client had the result.
_CROSSING_SECONDS = 5


@define
class _Take:
    endpoint: Endpoint
    key: str
    answered_at: float = math.inf


class Cancellations:
    """The `queue.take` calls of recent tool calls, by the ids of their MCP requests."""

    def __init__(self, call_daemon: CallDaemon) -> None:
        self._call_daemon = call_daemon
        self._takes: dict[object, _Take] = {}

    def caller_for(self, request_id: object) -> CallDaemon:
        """Return the function by which one tool call calls the daemon."""
        self._forget_old_takes()
        return partial(self._call, request_id)

    async def on_cancelled(self, _: object, params: types.CancelledNotificationParams) -> None:
        self._forget_old_takes()
        if take := self._takes.pop(params.request_id, None):
            with suppress(MootError):
                await self._call_daemon(take.endpoint, "queue.give_back", {"take_key": take.key})

    async def _call(self, id: object, endpoint: Endpoint, method: str, params: Json) -> Any:
        if method != "queue.take":
            return await self._call_daemon(endpoint, method, params)
        take = self._takes[id] = _Take(endpoint, params["key"])
        try:
            return await self._call_daemon(endpoint, method, params)
        finally:
            take.answered_at = trio.current_time()

    def _forget_old_takes(self) -> None:
        oldest = trio.current_time() - _CROSSING_SECONDS
        self._takes = {id: take for id, take in self._takes.items() if take.answered_at > oldest}
