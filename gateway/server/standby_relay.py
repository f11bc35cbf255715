"""A standby's connection to the leader for one client. It relays bytes unchanged."""

import math
import socket
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import trio
from attrs import Factory, define

from ...actors.config.settings import is_loopback
from ...actors.kernel.nurseries import open_background
from ...storage.errors import MootError
from ...storage.leadership import Leader
from ..web.http_messages import linger
from .lean_stream import READ_BYTES

_DIAL_SECONDS = 2
# With these, a broken link is detected within about five seconds. macOS lacks the first.
_KEEPALIVE = {"TCP_KEEPIDLE": 2, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 3}


async def dial(leader: Leader, tls: ssl.SSLContext) -> trio.abc.Stream:
    """Connect to the leader, with keep-alive and any TLS, or raise `unreachable`."""
    host, port, is_secure = _address_of(leader)
    try:
        with trio.fail_after(_DIAL_SECONDS):
            stream = await trio.open_tcp_stream(host, port)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in _KEEPALIVE.keys() & vars(socket):
                stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
            return await _start_tls(stream, host, tls) if is_secure else stream
    except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
        cause = str(error.__cause__ or error) if str(error) or error.__cause__ else ""
        raise MootError(
            "unreachable",
            f"This standby cannot reach the leader on {leader.hostname}, at {host} port {port} "
            f"({cause or 'it does not respond'}). Check the network, the leader's certificate "
            "and its [gateway] advertise.",
        ) from None


async def _start_tls(stream: trio.SocketStream, host: str, tls: ssl.SSLContext) -> trio.abc.Stream:
    secured = trio.SSLStream(stream, tls, server_hostname=host, https_compatible=True)
    try:
        await secured.do_handshake()
    except BaseException:
        stream.socket.close()
        raise
    return secured


def _address_of(leader: Leader) -> tuple[str, int, bool]:
    """Return the host and port at which to reach the leader, and whether it uses TLS."""
    if not leader.url:
        raise MootError(
            "unreachable",
            f"The leader on {leader.hostname} is a program that embeds moot and serves no "
            "gateway. Have it call `serve`.",
        )
    url = urlsplit(leader.url)
    host, is_local = url.hostname or "", leader.hostname == socket.gethostname()
    if host in ("0.0.0.0", "::"):
        host = "localhost" if is_local else leader.address or "localhost"
    if not is_local and is_loopback(host):
        raise MootError(
            "unreachable",
            f"The leader on {leader.hostname} has no address for other machines: it gives "
            f"{leader.url}. Set its [gateway] host, or its [gateway] advertise, to an address "
            "that others can reach.",
        )
    return host, url.port or (443 if url.scheme == "wss" else 80), url.scheme == "wss"


@define
class Relay:
    """Copies bytes between a client and the leader, until either hangs up or `end` is called."""

    _client: trio.abc.Stream
    _leader: trio.abc.Stream
    _scope: trio.CancelScope = Factory(trio.CancelScope)
    _has_answered: bool = False

    def end(self) -> None:
        self._scope.cancel()

    async def relay_handshake(
        self, request: bytes, deadline: float, before_refusal: Callable[[], Awaitable[None]]
    ) -> None:
        """Relay a request that is safe to repeat, and then the rest of the connection.

        Nothing more is read from the client until the leader answers, so it can still be passed on
        to another leader.
        """
        async with self._leader_connection():
            self._scope.deadline = deadline
            await self._leader.send_all(request)
            if first := await self._leader.receive_some(READ_BYTES):
                if first.startswith(b"HTTP/1.1 401"):
                    await before_refusal()
                self._has_answered, self._scope.deadline = True, math.inf
                await self._client.send_all(first)
                await self._copy_both_ways()
        if not self._has_answered:
            raise MootError("unreachable", "The leader does not answer this standby.")

    async def relay_post(self, request: bytes) -> None:
        """Relay a POST, whose outcome is unknown if the leader goes away before it answers."""
        async with self._leader_connection():
            await self._leader.send_all(request)
            await self._copy_both_ways()
        if not self._has_answered:
            raise MootError(
                "outcome-unknown",
                "The leader went away before it answered, so a write may or may not have been "
                "stored. It is safe to repeat one that has a key.",
            )
        await linger(self._client)

    @asynccontextmanager
    async def _leader_connection(self) -> AsyncGenerator[None]:
        """End the block quietly if the relay is ended or breaks, and close the leader's stream."""
        try:
            with self._scope, suppress(trio.BrokenResourceError):
                yield
        finally:
            await trio.aclose_forcefully(self._leader)

    async def _copy_both_ways(self) -> None:
        async with open_background() as nursery:
            nursery.start_soon(self._copy_to_leader)
            while data := await self._leader.receive_some(READ_BYTES):
                self._has_answered = True
                await self._client.send_all(data)

    async def _copy_to_leader(self) -> None:
        """Copy the client's bytes to the leader, and end the relay when the client hangs up."""
        with suppress(trio.BrokenResourceError):
            while data := await self._client.receive_some(READ_BYTES):
                with suppress(trio.BrokenResourceError):  # the leader may yet send a refusal
                    await self._leader.send_all(data)
        self.end()
