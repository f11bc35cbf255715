"""Crashes of actors, failures of the disk and deaths of the runtime, each at a chosen instant."""

import logging
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from unittest.mock import patch

import trio

from moot.actors.kernel.actor import Actor
from moot.actors.kernel.mailbox import Mailbox
from moot.actors.writer.store_access import Storage

from .model import Broken

_INSTANTS_PER_STEP = 5000  # far above what any history needs


class InjectedCrash(Exception):
    pass


class Faults(logging.Handler):
    """A fault is a fuse. It burns down by one whenever an actor uses its mailbox or the store."""

    def __init__(self, world):
        super().__init__()
        self._world = world
        self._actors = {}  # by task
        self._fuses = []
        self._instants = 0

    def light_a_fuse(self):
        chance = self._world.chance
        kinds = {"actors": self._crash, "disk": self._fail_disk, "restarts": self._restart}
        if possible := [kinds[fault] for fault in self._world.plan.faults if fault in kinds]:
            self._fuses.append([chance.randrange(30), chance.choice(possible)()])

    def stop(self):
        self._fuses.clear()
        if self._world.daemon.runtime:
            self._world.daemon.disk.mend()

    def _crash(self):
        chance = self._world.chance
        victim = chance.choice(sorted(kind.__name__ for kind in Actor.__subclasses__()))
        lives = chance.choice([1, 1, 1, 2, 6])  # six use up its budget of restarts

        def crash(lives, actor):
            if type(actor).__name__ != victim:
                return self._fuses.append([0, partial(crash, lives)])
            if lives > 1:
                self._fuses.append([0, partial(crash, lives - 1)])
            self._strike(f"{victim} {actor.key} crashes")
            raise InjectedCrash

        return partial(crash, lives)

    def _fail_disk(self):
        world, disk = self._world, self._world.daemon.disk
        fault = world.chance.choice(["io-error", "io-error", "broken", "full"])

        async def mend_later(runtime):
            await world.pause()
            if world.daemon.runtime is runtime:
                disk.mend()

        def fail(_):
            if world.daemon.runtime:
                self._strike(f"the disk fails: {fault}")
                disk.fail(fault, world.chance.randrange(25))
                world.nursery.start_soon(mend_later, world.daemon.runtime)

        return fail

    def _restart(self):
        daemon = self._world.daemon
        how = self._world.chance.choice(["stop", "crash", "power-cut", "torn"])

        def restart(_):
            if daemon.runtime:
                self._strike(f"the runtime goes down: {how}")
                if how != "stop":
                    daemon.disk.cut_power(how)
                daemon.kill()

        return restart

    def _strike(self, what):
        self._world.note("fault", what)
        self._world.may_lag = True

    def _tick(self):
        actor = self._actors.get(trio.lowlevel.current_task())
        if actor is None:
            return
        self._instants += 1
        if self._instants == _INSTANTS_PER_STEP * self._world.steps:
            self._fail(f"{type(actor).__name__} is in a busy loop")
        for fuse in self._fuses[:]:
            fuse[0] -= 1
            if fuse[0] < 0:
                self._fuses.remove(fuse)
                fuse[1](actor)

    def emit(self, record):
        """moot contains its own bugs and logs them, so that is where to look for them."""
        if record.exc_info and not isinstance(record.exc_info[1], InjectedCrash):
            self._fail(f"{record.getMessage()}: {record.exc_info[1]!r}", record.exc_info[1])

    def _fail(self, how, cause=None):
        async def fail():
            raise Broken(0, how) from cause

        self._world.nursery.start_soon(fail)

    @contextmanager
    def installed(self):
        logger = logging.getLogger("moot")
        with ExitStack() as stack:
            for owner, name, replacement in [
                (logger, "handlers", [self]),
                (logger, "propagate", False),
                (trio.to_thread, "run_sync", self._slow_thread),
                (trio, "open_unix_socket", self._world.daemon.dial),
                (Actor, "run", self._tracked(Actor.run)),
                (Storage, "write", self._ticking_after(Storage.write)),
                (Storage, "read", self._ticking_before(self._slow(Storage.read))),
                (Mailbox, "waiting", self._ticking_before(Mailbox.waiting)),
            ]:
                stack.enter_context(patch.object(owner, name, replacement))
            stack.enter_context(self._world.pids.installed())
            yield

    def _slow(self, read):
        """Reads are awaited, so anything may happen before their snapshot and after it."""

        async def slow(storage, look):
            await dawdle()
            result = await read(storage, look)
            await dawdle()
            return result

        async def dawdle():
            if self._world.chance.random() < 0.3:
                await self._world.pause((0, 0.001, 0.003, 0.02))

        return slow if "slow-reads" in self._world.plan.extras else read

    async def _slow_thread(self, work, limiter):
        """The virtual clock does not wait for threads, so their work takes its time on the loop."""
        await self._world.pause((0, 0.001, 0.003, 0.02))
        result = work()
        await trio.lowlevel.checkpoint()
        return result

    def _tracked(self, run):
        async def tracked(actor):
            self._actors[trio.lowlevel.current_task()] = actor
            await run(actor)

        return tracked

    def _ticking_before(self, function):
        @wraps(function)
        def ticking(*args):
            self._tick()
            return function(*args)

        return ticking

    def _ticking_after(self, function):
        @wraps(function)
        async def ticking(*args):
            result = await function(*args)
            self._tick()
            return result

        return ticking
