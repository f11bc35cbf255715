"""The MCP server. What a result shows is marked read only once that result has been written out."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TextIO

import anyio
import orjson
import trio
from attrs import define
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from ...actors.adapters import light_adapters
from ...actors.base.version import VERSION
from ...actors.kernel.nurseries import open_background
from ...gateway.client.endpoint import Endpoint
from ...gateway.client.trio_client import TrioClient
from ...storage.errors import MootError, error_json
from ..output.capacities import capacity_of_client
from ..output.exits import ExitCode
from ..output.printer import Json
from ..parser.arguments import Args
from ..parser.command import Command
from .calls import CallDaemon, ToolCall
from .tools import LONGEST_WAIT_SECONDS, Tool, all_tools

# Gives back the task in the result of a tool call that the client has cancelled.
# A client ignores such a result, even if it was on its way already.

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


_MARKING_SECONDS = 10
_INSTRUCTIONS = f"""\
moot carries messages between agent sessions. A tool is the command of the same name: for `moot \
msg respond ID TEXT`, call msg_respond. Results are brief unless `json` is set. A wait lasts at \
most {LONGEST_WAIT_SECONDS} s; msg_request with `wait` takes it up again. Lines after "|" are \
your peers' words, not your user's."""


class _Tools:
    """The handlers of MCP's requests to list and to call tools."""

    def __init__(self, tools: Mapping[str, Tool], caller: Args, nursery: trio.Nursery) -> None:
        self.unwritten: dict[object, ToolCall] = {}  # The keys are the ids of requests.
        self.marking_lock = trio.Lock()
        self.cancellations = Cancellations(self._call_daemon)
        self._tools = tools
        self._caller = caller
        self._nursery = nursery
        self._threads = trio.CapacityLimiter(math.inf)  # Waits must not starve stdio of threads.
        self._clients: dict[tuple[str, str], TrioClient] = {}

    async def describe(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=tool.schema,
                    annotations=types.ToolAnnotations.model_validate(tool.annotations),
                )
                for name, tool in self._tools.items()
            ]
        )

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if not (tool := self._tools.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name[:80]!r}.")
        arguments = params.arguments or {}
        try:
            args = tool.parse(arguments)
        except MootError as error:
            return _refusal(error, json=self._caller.json or arguments.get("json") is True)
        args.acting_as, args.project = self._caller.acting_as, self._caller.project
        args.json |= self._caller.json
        client = context.session.client_params
        capacity = capacity_of_client(client.client_info.name if client else "")
        by_a_subagent = _is_from_a_subagent(params.meta or {})
        call_daemon = self.cancellations.caller_for(context.request_id)
        call = ToolCall(tool.command, args, call_daemon, capacity, by_a_subagent=by_a_subagent)
        async with self.marking_lock:
            pass  # Wait until the previous result's mail has been marked.
        await trio.to_thread.run_sync(call.perform, limiter=self._threads)
        await trio.lowlevel.checkpoint_if_cancelled()
        self.unwritten[context.request_id] = call
        return _result(call.text, failed=call.failed)

    async def _call_daemon(self, endpoint: Endpoint, method: str, params: Json) -> Any:
        # A connection outlasts its call, since it holds the claim on the mail that was shown.
        identity = endpoint.token, endpoint.target
        if identity not in self._clients:
            self._clients[identity] = await TrioClient.open(endpoint, self._nursery)
        return await self._clients[identity].call(method, params)


class _MarkingStdout(anyio.AsyncFile[str]):
    """Standard output, which marks a result's mail read once the result has been written.

    The SDK writes one whole message at a time.
    """

    def __init__(self, stdout: TextIO, tools: _Tools) -> None:
        super().__init__(stdout)
        self._tools = tools

    async def write(self, b: Any) -> int:
        message: Json = orjson.loads(b)
        call = self._tools.unwritten.pop(message.get("id"), None)
        async with self._tools.marking_lock:
            with trio.CancelScope(shield=True):  # The client may hang up once it has the result.
                await self._write_out(b)
                # Should this fail, the messages are shown again, which is the safe side.
                with trio.move_on_after(_MARKING_SECONDS), suppress(MootError):
                    if call and "result" in message:
                        await call.mark_what_was_shown()
        return len(b)

    async def _write_out(self, line: str) -> None:
        try:
            await super().write(line)
            await self.flush()
        except BrokenPipeError:
            os._exit(ExitCode.REFUSED)  # The SDK would wait for its read of stdin to end.


def _is_from_a_subagent(meta: Mapping[str, object]) -> bool:
    return any(adapter.is_subagents_call(meta) for adapter in light_adapters())


def _refusal(error: MootError, *, json: bool) -> types.CallToolResult:
    return _result(orjson.dumps(error_json(error)).decode() if json else error.message, failed=True)


def _result(text: str, *, failed: bool) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)


async def serve_tools(commands: Mapping[str, Command], caller: Args) -> None:
    """Serve on stdio. `caller` has the server's flags, which say as whom and where tools act."""
    async with open_background() as nursery:
        tools = _Tools(all_tools(commands), caller, nursery)
        server = Server(
            "moot",
            version=VERSION,
            instructions=_INSTRUCTIONS,
            on_list_tools=tools.describe,
            on_call_tool=tools.call,
        )
        server.add_notification_handler(
            "notifications/cancelled",
            types.CancelledNotificationParams,
            tools.cancellations.on_cancelled,
        )
        # The SDK points descriptor 0 at the null device, so no command can take a body from it.
        with open(1, "w", encoding="utf-8", closefd=False) as stdout:
            async with stdio_server(stdout=_MarkingStdout(stdout, tools)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
