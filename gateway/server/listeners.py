"""A daemon's Unix socket and TCP port, which stay open while it changes its role.

They close for good if the state files that they belong to are deleted, moved or replaced.
"""

import os
import socket
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio
from attrs import Factory, define

from ...actors.api.services import GatewayAddress
from ...actors.base.home import Home, read_if_there, write_atomically
from ...actors.config.settings import Config, Gateway
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...storage.errors import MootError
from ..access.admission import allowed_origins
from ..access.tls import tls_context
from ..protocol.websocket import PATH, CloseCode
from .closing import CLOSING_SECONDS, Shutdown

_BACKLOG = 4096
_SHORTAGE_SECONDS = 0.1
_WATCH_SECONDS = 2

StopDaemon = Callable[[], None]
# Serves one connection. If it returns a stream, the next handler serves that stream.
ConnectionHandler = Callable[
    [trio.abc.Stream, ssl.SSLContext | None, Shutdown], Awaitable[trio.abc.Stream | None]
]


@define
class _ActiveHandler:
    """A connection handler, leader or standby, and its open connections.

    Each connection's event is set when the connection has ended.
    """

    handler: ConnectionHandler
    shutdown: Shutdown = Factory(Shutdown)
    connections: dict[trio.CancelScope, trio.Event] = Factory(dict[trio.CancelScope, trio.Event])


@asynccontextmanager
async def open_listeners(
    home: Home, config: Config, stop_daemon: StopDaemon | None
) -> AsyncGenerator["Listeners"]:
    async with open_background() as nursery:
        listeners = Listeners(home, config, stop_daemon, nursery)
        try:
            yield listeners
        finally:
            listeners.close()


class Listeners:
    """The listening sockets. A connection that arrives while there is no handler waits for one."""

    def __init__(
        self, home: Home, config: Config, stop_daemon: StopDaemon | None, nursery: trio.Nursery
    ) -> None:
        self.state_files = StateFiles(home, config)
        self._home = home
        self._stop_daemon = stop_daemon
        self._nursery = nursery
        self._handlers: list[_ActiveHandler] = []
        self._is_closed = False
        self._waiting_for_handler = trio.lowlevel.ParkingLot()
        self._watching = trio.CancelScope()
        self._tls = tls_context(home, config.gateway)
        self._tcp, url = _listen_on_port(home, config.gateway)
        try:
            self._unix = _UnixSocket(home.socket)
        except MootError:
            self._tcp.socket.close()
            raise
        origins = allowed_origins(url, config.gateway)
        advertised = config.gateway.advertise or url
        self.address = GatewayAddress(home.socket, url, origins, self._reload_tls, advertised)
        self._nursery.start_soon(self._accept_until_closed, self._tcp)
        self._nursery.start_soon(self._accept_until_closed, self._unix.listener)
        nursery.start_soon(self._watch_state_files)

    @asynccontextmanager
    async def handled_by(self, handler: ConnectionHandler) -> AsyncGenerator[None]:
        """Pass new connections to `handler` during the block, and close them at its end.

        If blocks are nested, the innermost gets the new connections.
        """
        self._handlers.append(active := _ActiveHandler(handler))
        self._waiting_for_handler.unpark_all()
        try:
            yield
        finally:
            self._handlers.remove(active)
            self._begin_shutdown(active)
            with trio.move_on_after(CLOSING_SECONDS, shield=True):
                for ended in list(active.connections.values()):
                    await ended.wait()
            for scope in active.connections:
                scope.cancel()

    def close(self) -> None:
        """Stop listening, and tell each handler to shut its connections down."""
        self._watching.cancel()
        self._tcp.socket.close()
        self._unix.close()
        self._is_closed = True
        for active in self._handlers:
            self._begin_shutdown(active)

    def _begin_shutdown(self, active: _ActiveHandler) -> None:
        """Tell a handler's connections to close, and why."""
        if loss := self.state_files.loss():
            active.shutdown.begin(CloseCode.HOME_GONE, loss)
        else:
            why = "The daemon is stopping." if self._is_closed else "The daemon no longer leads."
            active.shutdown.begin(CloseCode.GOING_AWAY, why)

    def _reload_tls(self, wanted: Config) -> None:
        """Reload the certificate for new connections. TLS itself stays on or off."""
        renewed = tls_context(self._home, wanted.gateway)
        self._tls = self._tls and (renewed or self._tls)

    async def _accept_until_closed(self, listener: trio.SocketListener) -> None:
        """Accept connections. During a shortage of descriptors or memory, new clients queue."""
        has_warned = False
        while True:
            try:
                stream = await listener.accept()
                tls = self._tls if listener is self._tcp else None
                self._nursery.start_soon(self._serve, stream, tls)
                has_warned = False
            except trio.ClosedResourceError:
                return
            except OSError as error:
                if listener.socket.fileno() < 0:
                    return
                if not has_warned:
                    logger.warning("New connections have to wait: %s.", error.strerror)
                has_warned = True
                await trio.sleep(_SHORTAGE_SECONDS)

    async def _serve(self, accepted: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        """Pass a connection to the current handler, and again each time it is handed back."""
        with accepted.socket:
            unserved = await self._pass_to_handler(accepted, tls)
            while unserved:
                unserved = await self._pass_to_handler(unserved, None)

    async def _pass_to_handler(
        self, stream: trio.abc.Stream, tls: ssl.SSLContext | None
    ) -> trio.abc.Stream | None:
        """Wait for a handler and run it. Return the stream if it is handed back unserved."""
        while self._is_closed or not self._handlers:
            await self._waiting_for_handler.park()
        active = self._handlers[-1]
        with trio.CancelScope() as scope:
            active.connections[scope] = trio.Event()
            try:
                return await active.handler(stream, tls, active.shutdown)
            finally:
                active.connections.pop(scope).set()

    async def _watch_state_files(self) -> None:
        """Stop if the state files are lost. It polls: no kernel event reports a moved parent."""
        with self._watching:
            while not self.state_files.loss():
                if self._unix.file.is_gone():
                    self._listen_again()
                await trio.sleep(_WATCH_SECONDS)
            self.close()
            if self._stop_daemon:
                self._stop_daemon()

    def _listen_again(self) -> None:
        """Make the Unix socket again after its file was deleted, or log why that failed."""
        try:
            lost, self._unix = self._unix, _UnixSocket(self._home.socket)
        except MootError as error:
            logger.warning("%s", error)
            return
        lost.close()
        self._nursery.start_soon(self._accept_until_closed, self._unix.listener)
        logger.warning("%s was deleted, and has been made again.", self._unix.file.path)


class _UnixSocket:
    """The listening socket in the state folder. The caller must have that folder's lock."""

    def __init__(self, path: str) -> None:
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)  # it is stale, since we have the lock
            server = socket.create_server(path, family=socket.AF_UNIX, backlog=_BACKLOG)
            self.file = _KnownFile(path)
        except OSError as error:
            raise MootError("cannot-listen", f"Cannot listen on {path}: {error}.") from None
        self.listener = _listener(server)

    def close(self) -> None:
        """Close the socket, and remove its file unless another daemon's has replaced it."""
        if not self.file.is_gone():
            with suppress(OSError):
                os.unlink(self.file.path)
        self.listener.socket.close()


def _listen_on_port(home: Home, settings: Gateway) -> tuple[trio.SocketListener, str]:
    """Return the TCP listener and its URL. A port chosen here is saved for the next start."""
    host = settings.host
    remembered = read_if_there(home.port)
    wanted = settings.port or (int(remembered) if remembered.isdecimal() else 0)
    try:
        server = _bind(host, wanted)
    except MootError as error:
        if settings.port or not wanted:
            raise
        logger.warning("%s Taking another port.", error)
        server = _bind(host, 0)
    port = server.getsockname()[1]
    if not settings.port and port != wanted:
        write_atomically(home.port, f"{port}\n")
    scheme = "wss" if settings.tls_cert else "ws"
    return _listener(server), f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{PATH}"


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        why = f"Cannot listen on {host} port {port}: {error}. See [gateway]."
        raise MootError("cannot-listen", why) from None


def _listener(server: socket.socket) -> trio.SocketListener:
    return trio.SocketListener(trio.socket.from_stdlib_socket(server))


class _KnownFile:
    """The file that was at a path when this object was made.

    The caller keeps the file open, so the system cannot reuse its inode number.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._status = os.stat(path)

    def is_gone(self) -> bool:
        """Return whether the file has been deleted or replaced."""
        try:
            return not os.path.samestat(self._status, os.stat(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:  # a transient failure proves nothing
            return False


class StateFiles:
    """The files that make a daemon the owner of its state folder."""

    def __init__(self, home: Home, config: Config) -> None:
        self._files = {
            "state folder": _KnownFile(home.path),
            "lock file": _KnownFile(home.lock),  # without it, a second daemon could start
        }
        if not config.storage.url:
            self._files["database"] = _KnownFile(home.database)

    def loss(self) -> str:
        """Return a sentence that says which file has gone, or "" if none has."""
        for name, file in self._files.items():
            if file.is_gone():
                return f"The daemon's {name} was deleted, moved or replaced, so it has stopped."
        return ""
