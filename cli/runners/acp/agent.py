"""An agent's process, and the lines of JSON-RPC on its standard input and output."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, cast

import trio

from ....actors.base.limits import FRAME_BYTES
from ...spawning.folder import Json
from ...spawning.process_groups import group_record
from ...spawning.process_trees import ProcessTree

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
# Far more than any real turn prints, even with a long conversation being replayed.
_FLOOD_SECONDS, _FLOOD_BYTES, _FLOOD_LINES = 60, 256 << 20, 200_000
_MOST_OPEN_REQUESTS = 64
_LAST_OUTPUT_SECONDS = 0.5
MALFORMED_MESSAGE = (LookupError, TypeError, AttributeError, ValueError)


class Refusal(Exception):
    """The agent answered a call with an error. The text is the agent's, and may hold a secret."""

    def __init__(self, error: object) -> None:
        fields = cast(Json, error) if isinstance(error, dict) else {}
        self.code = fields.get("code")
        self.needs_login = self.code == _AUTHENTICATION_REQUIRED
        details = json.dumps(fields["data"], ensure_ascii=False) if fields.get("data") else ""
        super().__init__(f"{fields.get('message', error)} {details}".rstrip())
        data = cast(Json, fields["data"]) if isinstance(fields.get("data"), dict) else {}
        self.name = data.get("errorKind") or data.get("errorName")
        parts = (fields.get("message", error), data.get("message") or data.get("details"))
        self.report = ": ".join(map(str, filter(None, parts))).removeprefix("Internal error: ")


class AgentFailed(Exception):
    """The process has gone, or is of no more use. The text says why, in moot's own words."""


class Handlers(NamedTuple):
    """The receivers of an agent's other output, notifications and requests (by method)."""

    log: Callable[[str], None]
    notification: Callable[[str, Json], None]
    requests: Mapping[str, Callable[[Json], Awaitable[Json]]]


class Agent:
    """A JSON-RPC connection to an ACP agent's process."""

    def __init__(
        self, process: trio.Process, marker: str, handlers: Handlers, nursery: trio.Nursery
    ) -> None:
        self.pid = process.pid
        self.group = group_record(process.pid) | {"marker": marker}
        self.processes = ProcessTree(marker, self.group, is_parent=True, is_runner=True)
        self.failure = ""
        self.is_broken = trio.Event()
        self._process = process
        self._handlers = handlers
        self._nursery = nursery
        self._ids = count(1)
        self._calls: dict[int, trio.MemorySendChannel[Json]] = {}
        self._open_requests = 0
        self._writing = trio.StrictFIFOLock()
        self._window_ends = self._bytes = self._lines = 0
        nursery.start_soon(self._read_until_exit)

    async def call(self, method: str, params: Json) -> Json:
        """Send a request and return its result. Raise `Refusal` or `AgentFailed` otherwise."""
        if self.failure:
            raise AgentFailed(self.failure)
        id = next(self._ids)
        self._calls[id], responses = trio.open_memory_channel[Json](1)
        self._nursery.start_soon(self._send, {"id": id, "method": method, "params": params})
        try:
            response = await responses.receive()
        except trio.EndOfChannel:
            raise AgentFailed(self.failure) from None
        finally:
            self._calls.pop(id, None)
        if response.get("error") is not None:
            raise Refusal(response["error"])
        return response["result"] if isinstance(response.get("result"), dict) else {}

    def notify(self, method: str, params: Json) -> None:
        self._nursery.start_soon(self._send, {"method": method, "params": params})

    async def end(self, grace: float) -> None:
        """End the agent and every process that it has started."""
        self._fail("moot ended it")
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._process.wait)
                await trio.to_thread.run_sync(self.processes.end, grace)

    async def _send(self, message: Json) -> None:
        """Write a message. Run it as a task, so that an agent that does not read blocks nothing."""
        assert self._process.stdin
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async with self._writing:
                await self._process.stdin.send_all(line)

    async def _read_until_exit(self) -> None:
        async with trio.open_nursery() as readers:
            readers.start_soon(self._read_lines, self._process.stdout, self._dispatch)
            readers.start_soon(self._read_lines, self._process.stderr, self._handlers.log)
            code = await self._process.wait()
            readers.cancel_scope.relative_deadline = _LAST_OUTPUT_SECONDS  # a child may write on
        self._fail(f"it died of signal {-code}" if code < 0 else f"it exited with code {code}")

    async def _read_lines(self, stream: Any, on_line: Callable[[str], None]) -> None:
        """Pass each line to `on_line`. Fail the agent on too much output, or if stdout closes."""
        unfinished = bytearray()
        try:
            async for data in stream:
                unfinished += data
                self._check_flood(len(data), data.count(b"\n"))
                if len(unfinished) > FRAME_BYTES:
                    self._fail(f"it printed a line of over {FRAME_BYTES >> 20} MiB")
                if self.failure:
                    return
                if b"\n" in data:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        on_line(line.decode(errors="replace"))
        finally:
            if unfinished.strip() and not self.failure:  # the last line may lack a newline
                on_line(unfinished.decode(errors="replace"))
        if stream is self._process.stdout:
            await trio.sleep(2 * _LAST_OUTPUT_SECONDS)  # an exit code would be the better cause
            self._fail("it closed its output")

    def _check_flood(self, size: int, lines: int) -> None:
        """Count output, and fail the agent if it prints too much in one window of time."""
        if trio.current_time() > self._window_ends:
            self._window_ends, self._bytes, self._lines = trio.current_time() + _FLOOD_SECONDS, 0, 0
        self._bytes, self._lines = self._bytes + size, self._lines + lines
        if self._bytes > _FLOOD_BYTES or self._lines > _FLOOD_LINES:
            self._fail("it flooded moot with output")

    def _dispatch(self, line: str) -> None:
        """Dispatch a line as a response, notification or request. Log it if it is none of those."""
        try:
            message: Json = json.loads(line)
            if "method" not in message:
                self._calls.pop(message["id"]).send_nowait(message)
            elif "id" not in message:
                self._handlers.notification(message["method"], message.get("params") or {})
            elif self._open_requests < _MOST_OPEN_REQUESTS:
                self._open_requests += 1
                self._nursery.start_soon(self._answer, message)
            else:
                self._fail("it flooded moot with requests")
        except (*MALFORMED_MESSAGE, RecursionError):
            self._handlers.log(line)

    async def _answer(self, request: Json) -> None:
        """Answer one of the agent's requests with its handler's result, or with an error."""
        handler = self._handlers.requests.get(str(request["method"]))
        try:
            if handler:
                outcome = {"result": await handler(request["params"])}
            else:
                outcome = {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
        except MALFORMED_MESSAGE:
            outcome = {"error": {"code": _INVALID_PARAMS, "message": "Invalid params"}}
        await self._send({"id": request["id"], **outcome})
        self._open_requests -= 1

    def _fail(self, why: str) -> None:
        """Mark the agent as unusable, and fail the open calls."""
        self.failure = self.failure or why
        self.is_broken.set()
        for call in self._calls.values():
            call.close()
