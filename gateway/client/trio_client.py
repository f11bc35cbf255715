"""The Trio client, which does the I/O for `Multiplexer` with trio-websocket."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, cast

import trio
import trio_websocket
from trio_websocket import ConnectionClosed, ConnectionRejected, WebSocketConnection

from ...actors.base.limits import FRAME_BYTES
from ...actors.handles.handle import ACK_SECONDS, Transport
from ...storage.errors import MootError
from .core import Call
from .endpoint import Endpoint, Json
from .multiplexer import CLOSING_POLL_SECONDS, PROBE_SECONDS, Multiplexer
from .trio_streams import QueuedStream, dial

_READ_BYTES = 64 << 10


class TrioClient(Transport):
    """A transport for Trio that carries concurrent calls, and reconnects by itself."""

    def __init__(self, endpoint: Endpoint, nursery: trio.Nursery) -> None:
        self._endpoint = endpoint
        self._nursery = nursery
        self._core = Multiplexer(endpoint)
        self._lifetime = trio.CancelScope()
        self._sender = trio.lowlevel.ParkingLot()
        self._core.wake_sender = self._sender.unpark_all
        self._ping: Callable[[], object] = lambda: None

    @classmethod
    async def open(cls, endpoint: Endpoint, nursery: trio.Nursery) -> TrioClient:
        """Return a connected client whose background tasks run in `nursery`."""
        client = cls(endpoint, nursery)
        opening = client._core.begin_opening(trio.current_time())
        nursery.start_soon(client._run)
        try:
            await client._await_result(opening)
        except BaseException:
            client._lifetime.cancel()
            raise
        return client

    async def acting_as(self, session: str) -> TrioClient:
        return await TrioClient.open(self._endpoint.acting_as(session), self._nursery)

    async def in_project(self, project: str) -> TrioClient:
        return await TrioClient.open(self._endpoint.in_project(project), self._nursery)

    async def call(self, method: str, params: Json) -> Any:
        return await self._await_result(self._core.begin(method, params, trio.current_time()))

    async def _await_result(self, call: Call) -> Any:
        """Wait for a call's result, pinging once it is late. Abandon the call if interrupted."""
        settled = trio.Event()
        call.on_settled = settled.set
        try:
            with trio.move_on_at(call.deadline + PROBE_SECONDS):
                await settled.wait()
            while call.outcome is None:
                self._core.raise_if_overdue(call, trio.current_time())
                self._ping()
                with trio.move_on_after(PROBE_SECONDS):
                    await settled.wait()
        except BaseException:
            self._core.abandon(call)
            raise
        return call.result()

    async def _run(self) -> None:
        """Stay connected until the client ends, and a moment longer to give any tasks back."""
        connection = trio.CancelScope(shield=True)
        with self._lifetime:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._stay_connected, connection)
                try:
                    await trio.sleep_forever()
                finally:
                    with trio.move_on_after(ACK_SECONDS, shield=True):
                        await self._close()
                    connection.cancel()

    async def _close(self) -> None:
        """Fail the open calls, and wait until any tasks that they took have been given back."""
        self._core.close()
        await trio.lowlevel.checkpoint()  # lets other cancelled callers abandon their calls
        while self._core.has_calls:
            await trio.sleep(CLOSING_POLL_SECONDS)

    async def _stay_connected(self, scope: trio.CancelScope) -> None:
        """Run one connection after another, reconnecting only when a call is open."""
        with scope:
            while True:
                failure = await self._connect_and_run()
                await trio.sleep(self._core.failed(failure, trio.current_time()))
                while not self._core.has_calls:
                    await self._sender.park()

    async def _connect_and_run(self) -> MootError:
        """Connect, use the connection until it ends, and return why it ended or never opened."""
        gateway = self._core.route.gateway
        failure: MootError | None = None
        try:
            with trio.move_on_after(self._core.route.handshake_seconds) as handshake_scope:
                async with (
                    QueuedStream(await dial(gateway)) as stream,
                    trio.open_nursery() as nursery,
                ):
                    nursery.start_soon(stream.drain_forever)
                    socket = await trio_websocket.wrap_client_stream(
                        nursery,
                        cast(Any, stream),
                        gateway.host_header,
                        gateway.target,
                        extra_headers=[(b"Authorization", gateway.authorization().encode())],
                        max_message_size=FRAME_BYTES,
                        receive_buffer_size=_READ_BYTES,
                    )
                    handshake_scope.deadline = math.inf
                    await self._run_connection(socket, stream, nursery)
        except* (ConnectionRejected, ConnectionClosed, OSError, MootError) as errors:
            failure = _to_moot_error(gateway, errors)
        return failure or gateway.unresponsive_error()

    async def _run_connection(
        self, socket: WebSocketConnection, stream: QueuedStream, nursery: trio.Nursery
    ) -> None:
        if self._core.route.is_a_detour:
            self._core.route.gateway.save_as_preferred()
        self._core.connected(trio.current_time())
        stream.on_bytes = lambda: self._core.note_activity(trio.current_time())
        nursery.start_soon(self._send_forever, socket, stream)
        nursery.start_soon(self._ping_forever)
        self._ping = lambda: nursery.start_soon(socket.ping)
        try:
            while True:
                self._core.receive(await socket.get_message())
        finally:
            self._ping = lambda: None

    async def _send_forever(self, socket: WebSocketConnection, stream: QueuedStream) -> None:
        while True:
            while frame := self._core.next_frame(trio.current_time()):
                await socket.send_message(frame.decode())
                await stream.wait_send_all_might_not_block()
            await self._sender.park()

    async def _ping_forever(self) -> None:
        """Ping at intervals, and raise `TimeoutError` if the daemon stays silent."""
        while True:
            await trio.sleep(self._core.seconds_between_pings)
            self._core.count_ping()
            self._ping()


def _to_moot_error(gateway: Endpoint, cause: BaseException) -> MootError:
    while isinstance(cause, BaseExceptionGroup):
        cause = cast(BaseException, cause.exceptions[0])
    if isinstance(cause, ConnectionRejected):
        return gateway.rejection_error(cause.status_code, cause.body or b"")
    if isinstance(cause, ConnectionClosed) and cause.reason:
        return gateway.closing_error(cause.reason.code, cause.reason.reason or "")
    return gateway.failure(cause)
