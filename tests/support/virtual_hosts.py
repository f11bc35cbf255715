"""Callers on other machines, on the virtual clock. A host here only makes the calls."""

from contextlib import asynccontextmanager

import pytest

from moot.actors import Handle, MootError
from moot.actors.api.caller import Caller
from moot.actors.handles.dispatch import InProcess
from moot.actors.kernel.nurseries import open_background
from moot.actors.runtime.opening import services_of
from tests.support.waiting import until

LEASE = 60


async def caller_with(runtime, token, machine=""):
    caller = await Caller.with_token(services_of(runtime), token, 0)
    caller.machine = machine or caller.machine
    return caller


async def handle_with(runtime, token, machine=""):
    return Handle(InProcess(await caller_with(runtime, token, machine)))


async def refusal(call):
    with pytest.raises(MootError) as error:
        await call
    return error.value


class Host:
    def __init__(self, handle, name, machine):
        self.handle, self.name, self.machine = handle, name, machine * 32
        self.orders, self.runs, self.processes = [], [], []
        self._version = ""

    @classmethod
    async def make(cls, runtime, name, machine, **options):
        token = (await runtime.create_token(f"{name}-{machine}", "host", **options)).token
        return cls(await handle_with(runtime, token, machine * 32), name, machine)

    async def call(self, method, **params):
        return await self.handle.call(f"host.{method}", {"machine": self.machine, **params})

    async def attend(self):
        known = [order["run_id"] for order in self.orders]
        itself = {"name": self.name, "agents": ["claude"]}
        result = await self.call("attend", **itself, known=known, version=self._version)
        self._version, self.runs = result["version"], result["runs"]
        self.orders += result["orders"]
        self.processes = result["processes"]
        for job in result.get("job_orders", ()):  # this host has no git repository
            await self.call("finish_job", job_id=job["id"], outcome={"status": "no-repository"})

    @asynccontextmanager
    async def present(self):
        async def attend_for_ever():
            while True:
                await self.attend()

        self._version = ""
        await self.attend()
        async with open_background() as nursery:
            nursery.start_soon(attend_for_ever)
            yield

    async def order(self, number=1):
        async def has_it():
            return len(self.orders) >= number

        await until(has_it, 2 * LEASE)
        return self.orders[number - 1]


async def outcome_of(asker, request_id, timeout=3000):
    """It gives up, since a host that is present keeps the virtual clock going for ever."""
    result = await asker.wait_requests([request_id], timeout=timeout)
    await asker.ack_page(result.receipt)
    return next(iter(result.outcomes), None)


async def needs(runtime):
    return {need.kind: need.cause for need in (await runtime.fleet_status()).needs_you}
