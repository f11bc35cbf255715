"""One history from start to end: set-up, work under faults, calm, rest and the audit."""

import os
import random
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import trio
import trio.testing
from attrs import frozen

from moot.actors.base.text import one_line
from tests.support.disk import Disk
from tests.support.virtual import empty_database

from .actions import choose_command
from .agents import Agents
from .audit import Audit
from .clients import OPERATOR, SessionGone, open_client
from .daemon import Daemon
from .faults import Faults
from .model import Broken, check
from .plan import Plan
from .reading import ReaderDied
from .world import World
from .writing import ROOM, join

STEPS = 6  # commands from people; the agents do as many things again, and answer them all

_REST_SECONDS = 3
_LAG_SECONDS = 130  # a claim on mail runs out, and then the sweep comes
_LONGEST_CALM_SECONDS = 3600
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


@frozen
class History:
    seed: int
    plan: Plan
    events: list
    failure: Exception | None

    @property
    def trace(self):
        lines = [f"{time:9.3f} {' '.join(map(str, event))}" for time, *event in self.events]
        return "\n".join([str(self.plan), *map(one_line, lines)])


class Day(Agents):
    """The story of a history: who is there, what people do, and what has to be true at the end."""

    async def set_up(self, operator):
        await _set_up(self._world, operator)

    def choose_command(self):
        return choose_command(self._world)

    async def audit(self, operator):
        await _audit(self._world, operator)


def simulate(seed, steps=STEPS, story=Day):
    world = World(seed, steps)
    world.agents = story(world)
    failure = None
    with _new_home(world.plan) as home, Disk(seed) as disk, _repeatable(world, seed):
        world.daemon = Daemon(world, home, disk)
        world.faults = Faults(world)
        try:
            with world.faults.installed():
                trio.run(_live, world, clock=trio.testing.MockClock(autojump_threshold=0))
        except Exception as error:
            failure = error
    while isinstance(failure, ExceptionGroup):
        failure = failure.exceptions[0]
    return History(seed, world.plan, world.trace, failure)


@contextmanager
def _repeatable(world, seed):
    """Keys and pids are stored, so they decide which write of the disk a fault hits."""
    scheduler = trio._core._run
    with (
        patch.object(scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
        patch.object(scheduler, "_r", random.Random(seed)),
        patch("moot.actors.handles.handle.new_key", world.new_id),
        patch("os.getpid", lambda: 1),
    ):
        yield


@contextmanager
def _new_home(plan):
    with tempfile.TemporaryDirectory(dir=_IN_MEMORY, prefix="moot-simulation-") as folder:
        Path(folder, "moot.db").write_bytes(empty_database())
        Path(folder, "config.toml").write_text(plan.config)
        Path(folder, "secret").write_text("secret")
        Path(folder, "operator.token").write_text("token")
        yield folder


async def _live(world):
    async with trio.open_nursery() as world.nursery:
        world.nursery.start_soon(world.daemon.live)
        await trio.testing.wait_all_tasks_blocked()
        async with open_client(world, OPERATOR, wired=False) as operator:
            await world.agents.set_up(operator)
            await _work(world)
            world.calm = True
            world.faults.stop()
            world.note("calm")
            await world.agents.audit(operator)
        world.nursery.cancel_scope.cancel()


async def _set_up(world, operator):
    await operator.create_room(ROOM)
    for name, kind in world.plan.sessions.items():
        if kind == "terminal":
            await operator.call("run.open", {"name": name, "command": ["chat"], "key": name})
        elif kind == "pager" and "pids" in world.plan.extras:
            await operator.new_session(name, pid=world.pids.start(name))
        else:
            await operator.new_session(name, command=["work"] * (kind == "headless"))
    for name, kind in world.plan.sessions.items():
        if "rooms" in world.plan.themes:
            async with open_client(world, name, wired=False) as member:
                await join(world, member)
        if kind == "pager":
            world.nursery.start_soon(world.agents.page_forever, name)


async def _work(world):
    world.calm = False
    for _ in range(world.steps):
        if world.chance.random() < 0.3:
            world.faults.light_a_fuse()
        if "clock" in world.plan.extras and world.chance.random() < 0.4:
            world.clock.step()
        world.nursery.start_soon(_command, world, *world.agents.choose_command())
        await world.pause()
    await world.pause((0.1, 2))


async def _command(world, name, action):
    with suppress(ReaderDied, SessionGone):
        async with open_client(world, name) as me:
            await action(world, me)


async def _audit(world, operator):
    """Wakes must come at once. Only after a fault may they wait for a timer."""
    audit = await _audit_at_rest(world, operator, _REST_SECONDS)
    try:
        audit.check_liveness()
    except Broken:
        if not world.may_lag:
            raise
        (await _audit_at_rest(world, operator, _LAG_SECONDS)).check_liveness()
    if audit.spared_in_vain():  # a request may have closed since retention's last pass
        left = (await _audit_at_rest(world, operator, _LAG_SECONDS)).spared_in_vain()
        check(3, not left, f"retention has passed over {left}")


async def _audit_at_rest(world, operator, seconds):
    deadline = trio.current_time() + _LONGEST_CALM_SECONDS
    while True:
        check(6, trio.current_time() < deadline, "the world never comes to rest")
        events = len(world.trace)
        await trio.sleep(seconds)
        if len(world.trace) == events and not world.unfinished:
            sessions = (await operator.sessions()).sessions
            if not any(session.retry_at for session in sessions):
                break
    audit = await Audit.fetch(world, operator, sessions)
    audit.check_safety()
    return audit
