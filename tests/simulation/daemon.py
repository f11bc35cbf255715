"""The runtime's successive lives, and the network that leads to it."""

import errno
from contextlib import contextmanager, suppress

import apsw
import trio
import trio.testing

from moot.actors.runtime.opening import services_of
from moot.gateway.server.serving import serve_stream
from tests.support.virtual import open_virtual


class Daemon:
    def __init__(self, world, home, disk):
        self.home = home
        self.disk = disk
        self.runtime = None
        self._world = world
        self._scopes = []  # what dies with this life
        self._connections = None

    async def live(self):
        while True:
            # A dead disk fails the closing of the database too.
            with suppress(apsw.Error), self.mortal():
                await self._live_once()
            self.runtime = None
            self._scopes.clear()
            self.disk.mend()
            await self._world.pause((0, 0.01, 0.12))
            if "clock" in self._world.plan.extras and self._world.chance.random() < 0.5:
                self._world.clock.step()

    async def _live_once(self):
        world = self._world
        may_fail = {"disk", "restarts"} & set(world.plan.faults)  # or else the plain VFS is quicker
        overrides = {
            "clock": world.clock.now,
            "uptime": trio.current_time,
            "new_id": world.new_id,
            "vfs": self.disk.name if may_fail else None,
            "threads": True,
        }
        world.note("daemon", "starts")
        async with (
            open_virtual(self.home, world.agents, stop_daemon=self.kill, **overrides) as runtime,
            trio.open_nursery() as self._connections,
        ):
            self.runtime = runtime
            await trio.sleep_forever()

    def mortal(self):
        self._scopes.append(trio.CancelScope())
        return self._scopes[-1]

    def kill(self):
        self.runtime = None
        for scope in self._scopes:
            scope.cancel()

    async def dial(self, _path):
        await trio.lowlevel.checkpoint()
        if self.runtime is None:
            raise OSError(errno.ECONNREFUSED, "Connection refused")
        near, far = (_Cable(self._world, end) for end in trio.testing.memory_stream_pair())
        self._connections.start_soon(_serve, services_of(self.runtime), far)
        return near


async def _serve(parts, cable):
    async with cable:
        await serve_stream(parts, cable)


class _Cable(trio.abc.Stream):
    """One end of a connection that takes its time, and may break in place of any write."""

    def __init__(self, world, stream):
        self._world = world
        self._stream = stream

    async def send_all(self, data):
        if self._world.chance.random() < 0.2:
            await self._world.pause((0.001, 0.004))
        if self._world.strikes("network", 0.08):
            self._world.note("fault", "a connection drops")
            self._world.may_lag = True
            await self.aclose()
        with _closed_means_broken():
            await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self):
        await self._stream.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes=None):
        with _closed_means_broken():
            return await self._stream.receive_some(max_bytes)

    async def aclose(self):
        await self._stream.aclose()


@contextmanager
def _closed_means_broken():
    try:
        yield
    except trio.ClosedResourceError:
        raise trio.BrokenResourceError from None
