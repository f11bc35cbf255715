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
from ..output.agent_limits import capacity_of_client
from ..output.exits import ExitCode
from ..output.printer import Json
from ..parser.arguments import Args
from ..parser.command import Command
from .calls import CapturedOutput, ToolCall
from .tools import LONGEST_WAIT_SECONDS, Tool, all_tools

# A cancellation that comes later than this was sent after the client had the result.
_CROSSING_SECONDS = 5
_MARKING_SECONDS = 10
_INSTRUCTIONS = f"""\
moot carries messages between agent sessions. A tool is the command of the same name: for `moot \
msg respond ID TEXT`, call msg_respond. Results are brief unless `json` is set. A wait lasts at \
most {LONGEST_WAIT_SECONDS} s; msg_request with `wait` takes it up again. Lines after "|" are \
your peers' words, not your user's."""


@define
class _Take:
    """A recent call of `queue.take`, which is undone if the client cancels its tool call."""

    endpoint: Endpoint
    key: str
    answered_at: float = math.inf


class _Tools:
    """The handlers of MCP's requests to list, call and cancel tools."""

    def __init__(self, tools: Mapping[str, Tool], caller: Args, nursery: trio.Nursery) -> None:
        self.unwritten: dict[object, ToolCall] = {}  # The keys are the ids of requests.
        self.marking_lock = trio.Lock()
        self._tools = tools
        self._caller = caller
        self._nursery = nursery
        self._threads = trio.CapacityLimiter(math.inf)  # Waits must not starve stdio of threads.
        self._clients: dict[tuple[str, str], TrioClient] = {}
        self._takes: dict[object, _Take] = {}  # The keys are the ids of requests.

    async def describe(self, *_: object) -> types.ListToolsResult:
        """Answer the client's request for the list of tools."""
        tools = [
            types.Tool(
                name=name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate(tool.annotations),
            )
            for name, tool in self._tools.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Run a tool's command on a thread. Its mail is marked read once the result is written."""
        if not (tool := self._tools.get(params.name)):
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {params.name[:80]!r}.")
        arguments = params.arguments or {}
        try:
            args = tool.parse(arguments)
        except MootError as error:
            as_json = self._caller.json or arguments.get("json") is True
            text = orjson.dumps(error_json(error)).decode() if as_json else error.message
            return _result(text, failed=True)
        args.acting_as, args.project = self._caller.acting_as, self._caller.project
        args.json |= self._caller.json
        client = context.session.client_params
        capacity = capacity_of_client(client.client_info.name if client else "")
        out = CapturedOutput(capacity, json=args.json)
        by_a_subagent = any(each.is_subagents_call(params.meta or {}) for each in light_adapters())
        self._forget_old_takes()
        call_daemon = partial(self._call_for, context.request_id)
        call = ToolCall(tool.command, args, out, call_daemon, by_a_subagent=by_a_subagent)
        async with self.marking_lock:
            pass  # Wait until the previous result's mail has been marked.
        succeeded = await trio.to_thread.run_sync(call.run, limiter=self._threads)
        await trio.lowlevel.checkpoint_if_cancelled()
        self.unwritten[context.request_id] = call
        return _result(out.captured.removesuffix("\n") or "Nothing to show.", failed=not succeeded)

    async def on_cancelled(self, _: object, params: types.CancelledNotificationParams) -> None:
        """Give back a cancelled call's task. The client ignores even a result that is under way."""
        self._forget_old_takes()
        if take := self._takes.pop(params.request_id, None):
            with suppress(MootError):
                await self._call_daemon(take.endpoint, "queue.give_back", {"take_key": take.key})

    def _forget_old_takes(self) -> None:
        oldest = trio.current_time() - _CROSSING_SECONDS
        self._takes = {id: take for id, take in self._takes.items() if take.answered_at > oldest}

    async def _call_for(self, id: object, endpoint: Endpoint, method: str, params: Json) -> Any:
        """Call the daemon for the MCP request `id`, and remember if that takes a task."""
        if method != "queue.take":
            return await self._call_daemon(endpoint, method, params)
        take = self._takes[id] = _Take(endpoint, params["key"])
        try:
            return await self._call_daemon(endpoint, method, params)
        finally:
            take.answered_at = trio.current_time()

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
        """Write a message to the client, and then mark read the mail that its result showed."""
        message: Json = orjson.loads(b)
        call = self._tools.unwritten.pop(message.get("id"), None)
        async with self._tools.marking_lock:
            with trio.CancelScope(shield=True):  # The client may hang up once it has the result.
                await self._write_out(b)
                # If marking fails, the messages are only shown again.
                with trio.move_on_after(_MARKING_SECONDS), suppress(MootError):
                    if call and "result" in message:
                        await call.send_read_marks()
        return len(b)

    async def _write_out(self, line: str) -> None:
        """Write and flush a line, or exit the process if the client has gone."""
        try:
            await super().write(line)
            await self.flush()
        except BrokenPipeError:
            os._exit(ExitCode.REFUSED)  # The SDK would wait for its read of stdin to end.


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
        cancelled = types.CancelledNotificationParams
        server.add_notification_handler("notifications/cancelled", cancelled, tools.on_cancelled)
        # The SDK points descriptor 0 at the null device, so no command can take a body from it.
        with open(1, "w", encoding="utf-8", closefd=False) as stdout:
            async with stdio_server(stdout=_MarkingStdout(stdout, tools)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
