"""The gateway: WebSockets, POSTs and the web app, over one runtime."""

import math
import ssl
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from socket import AF_UNIX
from typing import cast

import orjson
import trio
from attrs import frozen
from trio_websocket import WebSocketConnection, wrap_server_stream

from ...actors.api.caller import Caller
from ...actors.api.methods.metrics import Metrics, ShowMetrics
from ...actors.api.services import Services
from ...actors.base.codec import load
from ...actors.base.limits import FRAME_BYTES
from ...actors.base.version import VERSION
from ...actors.handles.dispatch import admit, perform
from ...actors.kernel.actor import logger
from ...actors.runtime.opening import Runtime, services_of
from ...storage.errors import MootError, missing_extra
from ..access.admission import SUBPROTOCOL, apply_standby_header, identify
from ..protocol.websocket import HEALTH_PATH, METRICS_PATH, PATH, VERSION_HEADER, CloseCode
from ..web.http_messages import REQUEST_SECONDS, Head, Response, Rewound, linger, read_head
from ..web.site import respond
from .closing import HangUp, Shutdown, hang_up_when_grant_ends, send_close_frame
from .connection import ActivityMonitor, Connection
from .http_post import answer_post
from .lean_stream import READ_BYTES, LeanStream
from .listeners import Listeners, open_listeners
from .outbox import Outbox


@frozen
class Listening:
    """Where a gateway listens."""

    socket: str
    url: str


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncGenerator[Listening]:
    """Lets CLIs, browsers and WebSocket clients in, for as long as the block lasts."""
    services = services_of(runtime)
    async with (
        open_listeners(services.home, services.config, services.stop_daemon) as listeners,
        serve_at(listeners, runtime),
    ):
        try:
            yield Listening(listeners.address.socket, listeners.address.url)
        finally:
            listeners.close()


@asynccontextmanager
async def serve_at(listeners: Listeners, runtime: Runtime) -> AsyncGenerator[None]:
    """Serve the runtime on listeners that are already open, for as long as the block lasts."""
    services = services_of(runtime)
    services.gateway.open(listeners.address)
    if services.storage.lease:
        services.storage.lease.publish(listeners.address.advertised)
    try:
        async with listeners.handled_by(partial(serve_stream, services)):
            yield
    finally:
        services.gateway.close()


async def serve_stream(
    services: Services,
    stream: trio.abc.Stream,
    tls: ssl.SSLContext | None = None,
    shutdown: Shutdown | None = None,
) -> None:
    """Serve one connection, which the caller then closes. A failure ends only this connection."""
    peer, shutdown = partial(_address_of, stream), shutdown or Shutdown()
    if isinstance(stream, trio.SocketStream):
        stream = LeanStream(stream)
    if tls:
        stream = trio.SSLStream(stream, tls, server_side=True, https_compatible=True)
    try:
        if handshake := await _handle_request(services, stream, shutdown, peer):
            await _serve_websocket(stream, *handshake, shutdown)
    except* (trio.BrokenResourceError, trio.ClosedResourceError):
        pass  # the peer has gone
    except* Exception:
        logger.exception("A request crashed")


async def _handle_request(
    services: Services, stream: trio.abc.Stream, shutdown: Shutdown, peer: Callable[[], str]
) -> tuple[Head, Caller] | None:
    """Read a request. Return it if it is an admitted WebSocket handshake, and else answer it."""
    head = None
    try:
        with trio.move_on_after(REQUEST_SECONDS):
            head = await read_head(stream)
        if head is None:
            return None
        services = apply_standby_header(services, head.headers)
        if head.wants_websocket and head.path == PATH:
            return head, await identify(services, head.target, head.headers)
        response = await _respond(services, stream, head, shutdown)
    except MootError as error:
        if error.code == "unauthorized":
            services.gateway.refusals.note(peer, error)
        response = Response.of_error(error)
    await response.send(stream, with_body=not head or head.method != "HEAD")
    if head and head.method == "POST" and response.status >= HTTPStatus.BAD_REQUEST:
        await linger(stream)
    return None


async def _respond(
    services: Services, stream: trio.abc.Stream, head: Head, shutdown: Shutdown
) -> Response:
    """Route a plain HTTP request to the health check, metrics, POSTed calls or the web app."""
    is_a_read = head.method in ("GET", "HEAD")
    if head.wants_websocket:
        raise MootError("not-found", f"The gateway is at {PATH}.")
    if is_a_read and head.path == HEALTH_PATH:
        return Response("text/plain", b"ok\n")
    if is_a_read and head.path == METRICS_PATH:
        return await metrics_for(await identify(services, head.target, head.headers))
    if head.method == "POST" and head.path == PATH:
        caller = await identify(services, head.target, head.headers)
        return await answer_post(caller, stream, head, shutdown.seen_by(caller))
    return respond(services, head)


async def metrics_for(caller: Caller) -> Response:
    encoded = await perform(caller, admit(caller, ShowMetrics.method, {}))
    return await trio.to_thread.run_sync(_format_metrics, load(orjson.loads(encoded), Metrics))


def _format_metrics(metrics: Metrics) -> Response:
    """Format the metrics. Call this in a thread, since its first import would block the loop."""
    try:
        from .prometheus import CONTENT_TYPE, exposition
    except ImportError as error:
        raise missing_extra("/metrics", "metrics") from error
    return Response(CONTENT_TYPE, exposition(metrics))


async def _serve_websocket(
    stream: trio.abc.Stream, head: Head, caller: Caller, shutdown: Shutdown
) -> None:
    outbox = Outbox(stream)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(outbox.drain_forever)
        if why := await _run_websocket(stream, outbox, head, caller, shutdown):
            await send_close_frame(stream, outbox, why)
        nursery.cancel_scope.cancel()


async def _run_websocket(
    stream: trio.abc.Stream, outbox: Outbox, head: Head, caller: Caller, shutdown: Shutdown
) -> HangUp | None:
    """Serve a WebSocket until it ends. Return the reason, or None if the handshake failed."""
    connection = why = None
    try:
        with trio.move_on_after(REQUEST_SECONDS) as timeout:
            async with trio.open_nursery() as nursery:
                activity = ActivityMonitor(Rewound(stream, head), outbox)
                socket = await _accept(activity, outbox, nursery)
                connection = Connection(socket, activity, outbox, caller, nursery)
                timeout.deadline = math.inf
                nursery.start_soon(shutdown.seen_by(caller).hang_up_when_begun)
                nursery.start_soon(hang_up_when_grant_ends, caller)
                nursery.start_soon(connection.keep_alive)
                await connection.serve()
    except* HangUp as hang_ups:
        why = cast(HangUp, hang_ups.exceptions[0])
    except* (trio.BrokenResourceError, trio.ClosedResourceError):
        pass  # the peer has gone
    except* Exception:
        if connection:  # an earlier error comes from a malformed handshake
            logger.exception("A connection crashed")
            why = HangUp(CloseCode.INTERNAL_ERROR, "A bug in moot. See daemon.log.")
    return why if connection else None


async def _accept(
    activity: ActivityMonitor, outbox: Outbox, nursery: trio.Nursery
) -> WebSocketConnection:
    """Complete the WebSocket handshake, sending the daemon's version in a header."""
    request = await wrap_server_stream(
        nursery,
        trio.StapledStream(outbox, activity),
        max_message_size=FRAME_BYTES,
        receive_buffer_size=READ_BYTES,
    )
    subprotocol = SUBPROTOCOL if SUBPROTOCOL in request.proposed_subprotocols else None
    headers = [(VERSION_HEADER, VERSION.encode())]
    socket = await request.accept(subprotocol=subprotocol, extra_headers=headers)
    activity.note_complete_message()
    outbox.is_closing = lambda: socket.closed is not None
    return socket


def _address_of(stream: trio.abc.Stream) -> str:
    if isinstance(stream, trio.SocketStream):
        with suppress(OSError):
            address = stream.socket.getpeername()
            return address[0] if stream.socket.family != AF_UNIX else "the Unix socket"
    return "an unknown address"
