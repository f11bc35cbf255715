"""Clients, in process or over a WebSocket. Like a careful user, they repeat a call that failed."""

from contextlib import asynccontextmanager, nullcontext

import trio

from moot.actors import Handle, MootError
from moot.actors.base.home import Home
from moot.actors.kernel.nurseries import open_background
from moot.gateway.client.endpoint import Endpoint
from moot.gateway.client.trio_client import TrioClient
from tests.support.virtual_hosts import handle_with

from .model import Broken

OPERATOR = "operator"

_PASSING = ("unreachable", "outcome-unknown", "internal", "storage-failed", "storage-full")
_BLOCKING = ("page.arm", "request.wait", "msg.wait", "msg.subscribe")
_CLAIMING = ("page.arm", "request.wait", "page.read", "page.ack")


class SessionGone(Exception):
    """The caller, or a session that it named, has been deleted. That ends its action."""


class Client(Handle):
    def __init__(self, name, transport):
        super().__init__(transport)
        self.name = name


@asynccontextmanager
async def open_client(world, name, wired=None):
    if wired is None:
        wired = world.chance.random() < world.plan.wired
    if wired:
        async with open_background() as nursery:
            yield Client(name, _OverTheWire(world, name, nursery))
    else:
        yield Client(name, _InProcess(world, name))


def host_client(world, name, token, machine):
    return Client(name, _InProcess(world, name, lambda rt: handle_with(rt, token, machine)))


def endpoint_of(world, name):
    return Endpoint(Home(world.daemon.home), query={} if name == OPERATOR else {"as": name})


class _Persistent:
    def __init__(self, world, name):
        self._world = world
        self._name = name

    async def call(self, method, params):
        world = self._world
        world.note(self._name, method, params)
        may_block = method in _BLOCKING and params.get("timeout") is None
        with (
            nullcontext() if may_block else world.busy(),
            world.clock.using_a_key() if "key" in params else nullcontext(),
        ):
            try:
                result = await self._call_until_answered(method, params)
            except trio.Cancelled:
                world.may_lag |= method in _CLAIMING  # what it was shown stays claimed for a while
                raise
        world.note(self._name, method, "->", result)
        return result

    async def _call_until_answered(self, method, params):
        while True:
            try:
                return await self._call_once(method, params)
            except MootError as error:
                self._world.note(self._name, method, "fails:", error.code)
                involved = f"{self._name} {params}"
                is_doomed = any(name in involved for name in self._world.model.doomed)
                if error.code in ("unknown-target", "unauthorized") and is_doomed:
                    raise SessionGone from None
                if error.code in ("unknown-target", "unauthorized", "unknown-room"):
                    raise Broken(1, f"something confirmed is gone: {error}") from None
                if error.code not in _PASSING:
                    raise
            await self._world.pause((0.02, 0.2, 0.5))


class _InProcess(_Persistent):
    def __init__(self, world, name, open_handle=None):
        super().__init__(world, name)
        self._open_handle = open_handle or (lambda runtime: runtime.acting_as(name))
        self._runtime = self._handle = None

    async def _call_once(self, method, params):
        daemon = self._world.daemon
        if runtime := daemon.runtime:
            with daemon.mortal():
                if runtime is not self._runtime:
                    self._handle = await self._open_handle(runtime)
                    self._runtime = runtime
                return await self._handle.call(method, params)
        raise MootError("unreachable", "The runtime is down.")


class _OverTheWire(_Persistent):
    def __init__(self, world, name, nursery):
        super().__init__(world, name)
        self._nursery = nursery
        self._wire = None

    async def _call_once(self, method, params):
        if self._wire is None:
            self._wire = await TrioClient.open(endpoint_of(self._world, self._name), self._nursery)
        return await self._wire.call(method, params)
