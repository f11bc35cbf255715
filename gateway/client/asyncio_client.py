"""The asyncio client, which does the I/O for `Multiplexer` with the `websockets` package."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import Any, cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from ...actors.base.limits import FRAME_BYTES
from ...actors.handles.handle import ACK_SECONDS, Transport
from ...storage.errors import MootError
from .core import Call
from .endpoint import Endpoint, Json
from .multiplexer import CLOSING_POLL_SECONDS, PROBE_SECONDS, Multiplexer

Task = asyncio.Task[None]


class Clients:
    """The connections of one `connect_asyncio`, which are closed together.

    This is not a `TaskGroup`, which would wrap the errors of the user's block in a group.
    """

    def __init__(self) -> None:
        self.connections: set[Task] = set()
        self.acks: set[Task] = set()
        self._opened: list[AsyncioClient] = []

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """The TLS context, shared because loading the system's certificates blocks the loop."""
        return ssl.create_default_context()

    async def open(self, endpoint: Endpoint) -> AsyncioClient:
        """Connect a new client, which is closed together with the others."""
        client = AsyncioClient(endpoint, self)
        await client.connect()
        self._opened.append(client)
        return client

    async def aclose(self) -> None:
        """Close all connections. Defer any cancellation, which AnyIO would repeat at each await."""
        closing, cancellation = asyncio.create_task(self._close()), None
        while not closing.done():
            try:
                await asyncio.wait([closing])
            except asyncio.CancelledError as error:
                cancellation = error
        if cancellation:
            raise cancellation

    async def _close(self) -> None:
        """Give pending acknowledgements and the clients a moment to finish, then cancel all."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(ACK_SECONDS):
                    if self.acks:
                        await asyncio.wait(self.acks)
                    await asyncio.gather(*(client.close() for client in self._opened))
        finally:
            tasks = self.connections | self.acks
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


class AsyncioClient(Transport):
    """A transport for asyncio that carries concurrent calls, and reconnects by itself."""

    def __init__(self, endpoint: Endpoint, clients: Clients) -> None:
        self._endpoint = endpoint
        self._clients = clients
        self._core = Multiplexer(endpoint)
        self._has_work = asyncio.Event()
        self._core.wake_sender = self._has_work.set
        self._ping_is_due = asyncio.Event()

    async def connect(self) -> None:
        opening = self._core.begin_opening(monotonic())
        task = _start(self._clients.connections, self._stay_connected())
        task.add_done_callback(lambda _: self._core.close())
        try:
            await self._await_result(opening)
        except BaseException:
            task.cancel()
            raise

    async def close(self) -> None:
        """Fail the open calls, and wait until any tasks that they took have been given back."""
        self._core.close()
        while self._core.has_calls:
            await asyncio.sleep(CLOSING_POLL_SECONDS)

    async def acting_as(self, session: str) -> AsyncioClient:
        return await self._open_another(self._endpoint.acting_as(session))

    async def in_project(self, project: str) -> AsyncioClient:
        return await self._open_another(self._endpoint.in_project(project))

    async def call(self, method: str, params: Json) -> Any:
        return await self._await_result(self._core.begin(method, params, monotonic()))

    async def call_despite_cancellation(self, method: str, params: Json) -> None:
        """Make a call in the background, ordered before later calls.

        It does not wait for the result, since asyncio cannot defer a cancellation.
        """

        async def await_result(call: Call) -> None:
            with suppress(MootError):
                await self._await_result(call)

        with suppress(MootError):
            _start(self._clients.acks, await_result(self._core.begin(method, params, monotonic())))

    async def _open_another(self, endpoint: Endpoint) -> AsyncioClient:
        self._core.check_open()
        return await self._clients.open(endpoint)

    async def _await_result(self, call: Call) -> Any:
        """Wait for a call's result, pinging once it is late. Abandon the call if interrupted."""
        settled = asyncio.Event()
        call.on_settled = settled.set
        try:
            await _wait_at_most(call.deadline + PROBE_SECONDS - monotonic(), settled)
            while call.outcome is None:
                self._core.raise_if_overdue(call, monotonic())
                self._ping_is_due.set()
                await _wait_at_most(PROBE_SECONDS, settled)
        except BaseException:
            self._core.abandon(call)
            raise
        return call.result()

    async def _wait_for_work(self) -> None:
        self._has_work.clear()
        await self._has_work.wait()

    async def _stay_connected(self) -> None:
        """Run one connection after another, reconnecting only when a call is open."""
        while True:
            gateway = self._core.route.gateway
            try:
                await self._run_connection(await self._dial(gateway))
            except (WebSocketException, OSError, MootError) as error:
                await asyncio.sleep(self._core.failed(_to_moot_error(gateway, error), monotonic()))
            while not self._core.has_calls:
                await self._wait_for_work()

    async def _dial(self, gateway: Endpoint) -> ClientConnection:
        address: dict[str, Any] = {} if gateway.url else {"unix": True, "path": gateway.home.socket}
        return await _ConnectWithoutRedirects(
            f"{'wss' if gateway.secure else 'ws'}://{gateway.host_header}{gateway.target}",
            additional_headers={"Authorization": gateway.authorization()},
            ssl=self._clients.tls if gateway.secure else None,
            compression=None,
            proxy=None,
            open_timeout=self._core.route.handshake_seconds,
            ping_interval=None,  # the library's ping would block behind a full buffer
            max_size=FRAME_BYTES,
            create_connection=_Connection,
            **address,
        )

    async def _run_connection(self, socket: ClientConnection) -> None:
        """Send and receive on one connection until it fails, and raise that failure."""
        if self._core.route.is_a_detour:
            self._core.route.gateway.save_as_preferred()
        self._core.connected(monotonic())
        cast(_Connection, socket).on_bytes = lambda: self._core.note_activity(monotonic())
        loops = (self._receive_forever, self._send_forever, self._ping_when_asked)
        tasks = [asyncio.create_task(loop(socket)) for loop in loops]
        tasks.append(asyncio.create_task(self._watch_for_silence()))
        try:
            await asyncio.gather(*tasks)
        finally:
            socket.transport.abort()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _receive_forever(self, socket: ClientConnection) -> None:
        while True:
            self._core.receive(await socket.recv(decode=False))

    async def _send_forever(self, socket: ClientConnection) -> None:
        while True:
            while frame := self._core.next_frame(monotonic()):
                await socket.send(frame, text=True)
            await self._wait_for_work()

    async def _ping_when_asked(self, socket: ClientConnection) -> None:
        while True:
            await self._ping_is_due.wait()
            self._ping_is_due.clear()
            await socket.ping()  # this blocks while the send buffer is full

    async def _watch_for_silence(self) -> None:
        """Request a ping at intervals, and raise `TimeoutError` if the daemon stays silent."""
        while True:
            await asyncio.sleep(self._core.seconds_between_pings)
            self._core.count_ping()
            self._ping_is_due.set()


class _Connection(ClientConnection):
    """A connection that reports each arrival of bytes, since a whole message may take long."""

    on_bytes: Callable[[], object] | None = None

    def data_received(self, data: bytes) -> None:
        if self.on_bytes:
            self.on_bytes()
        super().data_received(data)


class _ConnectWithoutRedirects(connect):
    """A `connect` that follows no redirect, so that the token goes only to the given address."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def _wait_at_most(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def _start(tasks: set[Task], work: Coroutine[Any, Any, None]) -> Task:
    """Start a task, which stays in `tasks` until it is done."""
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task


def _to_moot_error(gateway: Endpoint, cause: Exception) -> MootError:
    if isinstance(cause, InvalidStatus):
        return gateway.rejection_error(cause.response.status_code, bytes(cause.response.body))
    if isinstance(cause, ConnectionClosed) and cause.rcvd:
        return gateway.closing_error(cause.rcvd.code, cause.rcvd.reason)
    return gateway.failure(cause)
