"""A daemon's Unix socket and TCP port. They stay open while it changes between its roles."""

import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio
from attrs import Factory, define

from ...actors.api.parts import Entrance
from ...actors.base.config import Config
from ...actors.base.home import Home
from ...actors.kernel.actor import logger
from ...actors.kernel.background import open_background
from ...storage.errors import MootError
from ..access.origins import allowed_origins
from ..access.tls import tls_context
from ..protocol.frames import CloseCode
from .closing import CLOSING_SECONDS, Shutdown
from .ground import Ground
from .listeners import UnixSocket, accept_until_closed, listen_on_port

_GROUND_SECONDS = 2

# Serves one connection. If it returns a stream, that is left for the next attendant to serve.
Attendant = Callable[
    [trio.abc.Stream, ssl.SSLContext | None, Shutdown], Awaitable[trio.abc.Stream | None]
]


@define
class _Shift:
    """One attendant's time at the doors. Each event is set when its connection has ended."""

    attend: Attendant
    shutdown: Shutdown = Factory(Shutdown)
    connections: dict[trio.CancelScope, trio.Event] = Factory(dict[trio.CancelScope, trio.Event])


@asynccontextmanager
async def open_doors(
    home: Home, config: Config, stop_daemon: Callable[[], None] | None
) -> AsyncGenerator["Doors"]:
    async with open_background() as nursery:
        doors = Doors(home, config, stop_daemon, nursery)
        try:
            yield doors
        finally:
            doors.close()


class Doors:
    """A connection that comes while nobody attends to them waits."""

    def __init__(
        self,
        home: Home,
        config: Config,
        stop_daemon: Callable[[], None] | None,
        nursery: trio.Nursery,
    ) -> None:
        self.ground = Ground(home, config)
        self._home = home
        self._stop_daemon = stop_daemon
        self._nursery = nursery
        self._shifts: list[_Shift] = []
        self._is_closed = False
        self._unattended = trio.lowlevel.ParkingLot()
        self._watching = trio.CancelScope()
        self._tls = tls_context(home, config.gateway)
        self._tcp, url = listen_on_port(home, config.gateway)
        try:
            self._unix = UnixSocket(home.socket)
        except MootError:
            self._tcp.socket.close()
            raise
        origins = allowed_origins(url, config.gateway)
        advertised = config.gateway.advertise or url
        self.entrance = Entrance(home.socket, url, origins, self._take_up, advertised)
        self._accept(self._tcp)
        self._accept(self._unix.listener)
        nursery.start_soon(self._watch_the_ground)

    @asynccontextmanager
    async def attended_by(self, attend: Attendant) -> AsyncGenerator[None]:
        """The connections that come during the block end with it. Of nested blocks, the inner
        one gets them.
        """
        self._shifts.append(shift := _Shift(attend))
        self._unattended.unpark_all()
        try:
            yield
        finally:
            self._shifts.remove(shift)
            self._say_why_it_ends(shift)
            with trio.move_on_after(CLOSING_SECONDS, shield=True):
                for ended in list(shift.connections.values()):
                    await ended.wait()
            for scope in shift.connections:
                scope.cancel()

    def close(self) -> None:
        self._watching.cancel()
        self._tcp.socket.close()
        self._unix.close()
        self._is_closed = True
        for shift in self._shifts:
            self._say_why_it_ends(shift)

    def _say_why_it_ends(self, shift: _Shift) -> None:
        if loss := self.ground.loss():
            shift.shutdown.begin(CloseCode.HOME_GONE, loss)
        else:
            why = "The daemon is stopping." if self._is_closed else "The daemon no longer leads."
            shift.shutdown.begin(CloseCode.GOING_AWAY, why)

    def _take_up(self, wanted: Config) -> None:
        """New connections get the certificate as it is now. TLS stays on, or off."""
        renewed = tls_context(self._home, wanted.gateway)
        self._tls = self._tls and (renewed or self._tls)

    def _accept(self, listener: trio.SocketListener) -> None:
        def take(stream: trio.SocketStream) -> None:
            tls = self._tls if listener is self._tcp else None
            self._nursery.start_soon(self._serve, stream, tls)

        self._nursery.start_soon(accept_until_closed, listener, take)

    async def _serve(self, accepted: trio.SocketStream, tls: ssl.SSLContext | None) -> None:
        with accepted.socket:
            unserved = await self._hand_in(accepted, tls)
            while unserved:
                unserved = await self._hand_in(unserved, None)

    async def _hand_in(
        self, stream: trio.abc.Stream, tls: ssl.SSLContext | None
    ) -> trio.abc.Stream | None:
        while self._is_closed or not self._shifts:
            await self._unattended.park()
        shift = self._shifts[-1]
        with trio.CancelScope() as scope:
            shift.connections[scope] = trio.Event()
            try:
                return await shift.attend(stream, tls, shift.shutdown)
            finally:
                shift.connections.pop(scope).set()

    async def _watch_the_ground(self) -> None:
        """Looks now and then: no kernel event tells of a folder further up being moved."""
        with self._watching:
            while not self.ground.loss():
                if self._unix.file.is_gone():
                    self._listen_again()
                await trio.sleep(_GROUND_SECONDS)
            self.close()
            if self._stop_daemon:
                self._stop_daemon()

    def _listen_again(self) -> None:
        try:
            lost, self._unix = self._unix, UnixSocket(self._home.socket)
        except MootError as error:
            logger.warning("%s", error)
            return
        lost.close()
        self._accept(self._unix.listener)
        logger.warning("%s was deleted, and has been made again.", self._unix.file.path)
