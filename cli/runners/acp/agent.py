"""An agent's process, and the lines of JSON-RPC on its standard input and output."""

import json
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any, Protocol, cast

import trio

from ....actors.base.limits import FRAME_BYTES
from ...runs.folder import Json
from ...runs.process_groups import end_group

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
# Far more than any real turn prints, even with a long conversation being replayed.
_FLOOD_SECONDS, _FLOOD_BYTES, _FLOOD_LINES = 60, 256 << 20, 200_000
_MOST_OPEN_REQUESTS = 64
_LAST_OUTPUT_SECONDS = 0.5
OF_AN_ODD_MESSAGE = (LookupError, TypeError, AttributeError, ValueError)


class Refusal(Exception):
    """The agent answered a call with an error. The text is the agent's, and may hold a secret."""

    def __init__(self, error: object) -> None:
        fields = cast(Json, error) if isinstance(error, dict) else {}
        self.code = fields.get("code")
        self.needs_login = self.code == _AUTHENTICATION_REQUIRED
        details = json.dumps(fields["data"], ensure_ascii=False) if fields.get("data") else ""
        super().__init__(f"{fields.get('message', error)} {details}".rstrip())


class Broken(Exception):
    """The process has gone, or is of no more use. The text says why, in moot's own words."""


class Client(Protocol):
    """What the agent's own messages are given to."""

    def log(self, text: str) -> None: ...

    def hear(self, method: str, params: Json) -> None: ...

    def handler_of(self, method: str) -> Callable[[Json], Awaitable[Json]] | None: ...


class Agent:
    def __init__(self, process: trio.Process, client: Client, nursery: trio.Nursery) -> None:
        self.pid = process.pid
        self.failure = ""
        self.is_broken = trio.Event()
        self._process = process
        self._client = client
        self._nursery = nursery
        self._ids = count(1)
        self._calls: dict[int, trio.MemorySendChannel[Json]] = {}
        self._open_requests = 0
        self._writing = trio.StrictFIFOLock()
        self._window_ends = self._bytes = self._lines = 0
        nursery.start_soon(self._listen)

    @classmethod
    async def start(
        cls, command: list[str], cwd: str, env: Json, client: Client, nursery: trio.Nursery
    ) -> "Agent":
        pipe = subprocess.PIPE
        process = await trio.lowlevel.open_process(
            command, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
        )
        return cls(process, client, nursery)

    async def call(self, method: str, params: Json) -> Json:
        if self.failure:
            raise Broken(self.failure)
        id = next(self._ids)
        self._calls[id], responses = trio.open_memory_channel[Json](1)
        self._nursery.start_soon(self._send, {"id": id, "method": method, "params": params})
        try:
            response = await responses.receive()
        except trio.EndOfChannel:
            raise Broken(self.failure) from None
        finally:
            self._calls.pop(id, None)
        if response.get("error") is not None:
            raise Refusal(response["error"])
        return response["result"] if isinstance(response.get("result"), dict) else {}

    def notify(self, method: str, params: Json) -> None:
        self._nursery.start_soon(self._send, {"method": method, "params": params})

    async def end(self, grace: float) -> None:
        """Ends its whole process group."""
        self._break("moot ended it")
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._process.wait)  # a zombie would count as one of the group
                await trio.to_thread.run_sync(end_group, self.pid, grace)

    async def _send(self, message: Json) -> None:
        """It has a task of its own, so an agent that does not read holds up nothing else."""
        assert self._process.stdin
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async with self._writing:
                await self._process.stdin.send_all(line)

    async def _listen(self) -> None:
        async with trio.open_nursery() as readers:
            readers.start_soon(self._read, self._process.stdout, self._take)
            readers.start_soon(self._read, self._process.stderr, self._note)
            code = await self._process.wait()
            readers.cancel_scope.relative_deadline = _LAST_OUTPUT_SECONDS  # a child may write on
        self._break(f"it died of signal {-code}" if code < 0 else f"it exited with code {code}")

    async def _read(self, stream: Any, take: Callable[[str], None]) -> None:
        unfinished = bytearray()
        try:
            async for data in stream:
                unfinished += data
                self._count(len(data), data.count(b"\n"))
                if len(unfinished) > FRAME_BYTES:
                    self._break(f"it printed a line of over {FRAME_BYTES >> 20} MiB")
                if self.failure:
                    return
                if b"\n" in data:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in filter(bytearray.strip, lines):
                        take(line.decode(errors="replace"))
        finally:
            if unfinished.strip() and not self.failure:  # its last words may lack a newline
                take(unfinished.decode(errors="replace"))
        if stream is self._process.stdout:
            await trio.sleep(2 * _LAST_OUTPUT_SECONDS)  # an exit, if one comes, says more
            self._break("it closed its output")

    def _count(self, size: int, lines: int) -> None:
        if trio.current_time() > self._window_ends:
            self._window_ends, self._bytes, self._lines = trio.current_time() + _FLOOD_SECONDS, 0, 0
        self._bytes, self._lines = self._bytes + size, self._lines + lines
        if self._bytes > _FLOOD_BYTES or self._lines > _FLOOD_LINES:
            self._break("it flooded moot with output")

    def _take(self, line: str) -> None:
        try:
            message: Json = json.loads(line)
            if "method" not in message:
                self._calls.pop(message["id"]).send_nowait(message)
            elif "id" not in message:
                self._client.hear(message["method"], message.get("params") or {})
            elif self._open_requests < _MOST_OPEN_REQUESTS:
                self._open_requests += 1
                self._nursery.start_soon(self._answer, message)
            else:
                self._break("it flooded moot with requests")
        except (*OF_AN_ODD_MESSAGE, RecursionError):
            self._note(line)

    def _note(self, line: str) -> None:
        self._client.log(f"{line}\n")

    async def _answer(self, request: Json) -> None:
        handler = self._client.handler_of(str(request["method"]))
        try:
            outcome = (
                {"result": await handler(request["params"])}
                if handler
                else {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
            )
        except OF_AN_ODD_MESSAGE:
            outcome = {"error": {"code": _INVALID_PARAMS, "message": "Invalid params"}}
        await self._send({"id": request["id"], **outcome})
        self._open_requests -= 1

    def _break(self, why: str) -> None:
        self.failure = self.failure or why
        self.is_broken.set()
        for call in self._calls.values():
            call.close()
