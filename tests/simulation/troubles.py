"""A night on which agents, hosts and tasks all have troubles, beside the daemon's own faults.

It checks a ninth promise: no task, agent or host uses up the attempts of the others, or keeps them
from running. Workers run two agents, on this machine or on two hosts. Each pair may have a trouble
of any kind, for a while or for good, but one pair always recovers.
"""

import math
from collections import Counter
from itertools import product
from typing import NamedTuple

import trio
from attrs import asdict, evolve

from moot.actors import Exit

from .agents import Agents, Process
from .clients import OPERATOR, host_client, open_client
from .history import STEPS, simulate
from .model import check
from .writing import tolerating

QUEUE = "night"

_AGENTS = ("claude", "codex")
_WORKERS_AT_MOST = 4
_LONGEST_NIGHT_SECONDS = 3 * 3600
_LIMIT_SECONDS = 7 * 86400  # of a usage limit that lasts "for good"
_EXITS = {
    "provider": Exit(1, provider_error="rate-limit"),
    "usage-limit": Exit(1, failure="usage-limit"),
    "account": Exit(1, failure="account"),
    "workers": Exit(127, failure="workers"),
    "crash": Exit(1),
}
# How a task that can never succeed ends each of its runs.
_POISONS = {"oversized": Exit(1, failure="task"), "fatal": Exit(1), "mute": Exit()}


def simulate_troubles(seed, steps=STEPS):
    return simulate(seed, steps, TroubledNight)


class Trouble(NamedTuple):
    kind: str
    until: float


class TroubledNight(Agents):
    """It is the launcher and both hosts, and plays a user who only adds tasks."""

    def __init__(self, world):
        super().__init__(world)
        world.plan = evolve(world.plan, extras=(), keep=0, max_age=0, max_hops=0, run_timeout=0)
        self._hosts = world.chance.choice([[], [], ["east", "west"]])
        self._troubles = self._draw_troubles()
        self._failed_runs = Counter()  # by agent and host
        self._tasks = {}  # each id's body
        self._crashes = Counter()  # by task id

    def _draw_troubles(self):
        chance, hosts = self._world.chance, self._hosts or [""]
        pairs = list(product(_AGENTS, hosts))
        recovers = chance.choice(pairs)
        # A bare crash cannot be told from a fatal task, unless there is another host to try.
        troubles = {
            pair: Trouble(chance.choice([*_EXITS][:-1]), chance.choice([0, 30, 300, math.inf]))
            for pair in pairs
        }
        if self._hosts and chance.random() < 0.5:
            broken = next(host for host in hosts if host != recovers[1])
            troubles |= {(agent, broken): Trouble("crash", math.inf) for agent in _AGENTS}
            troubles[recovers] = Trouble("provider", 0)
        else:
            kind = chance.choice(["provider", "usage-limit", "workers"])
            troubles[recovers] = Trouble(kind, chance.choice([0, 30, 300]))
        return troubles

    async def set_up(self, operator):
        world = self._world
        world.note("troubles", self._troubles)
        for name in self._hosts:
            token = (await operator.create_token(name, "host")).token
            world.nursery.start_soon(self._be_a_host, name, token)
        await trio.sleep(1)
        settings = {"workers": world.chance.randint(1, _WORKERS_AT_MOST), "hosts": self._hosts}
        await operator.create_queue(QUEUE, agent=",".join(_AGENTS), worktree=False, **settings)

    def choose_command(self):
        return OPERATOR, self._add

    async def _add(self, world, me):
        body = world.chance.choice([*["good"] * 9, *_POISONS])
        if body == "fatal" and [*self._tasks.values()].count(body) >= 3:
            body = "good"
        [id] = (await me.add_tasks(QUEUE, body)).request_ids
        self._tasks[id] = body

    # Workers

    async def start(self, launch):
        process = self.processes[launch.run_id] = Process(launch.session.name, trio.current_time())
        self._world.nursery.start_soon(self._run, process, launch.session.agent)
        return await self.rejoin(launch)

    async def stop(self, launch):
        """Do nothing, since every run here soon ends by itself."""

    async def _run(self, process, agent):
        process.exit = await self._work(process.name, agent, "")
        process.over.set()

    async def _be_a_host(self, name, token):
        world, machine = self._world, name[0].encode().hex() * 16
        me, known, version = host_client(world, name, token, machine), [], ""

        async def run(order):
            exit = await self._work(order["session"]["name"], order["session"]["agent"], name)
            settled = {"machine": machine, "run_id": order["run_id"], "exit": asdict(exit)}
            await me.call("host.settle", settled)

        while True:
            itself = {"machine": machine, "name": name, "agents": _AGENTS}
            result = await me.call("host.attend", {**itself, "known": known, "version": version})
            version, known = result["version"], [run["run_id"] for run in result["runs"]]
            for order in result["orders"]:
                world.nursery.start_soon(run, order)

    async def _work(self, name, agent, host):
        world, trouble = self._world, self._troubles[agent, host]
        await world.pause()
        async with open_client(world, OPERATOR, wired=False) as operator:
            tasks = (await operator.queue(QUEUE, state="held")).tasks
        task = next((task for task in tasks if task.holder == name), None)
        if task is None:
            return Exit()
        if left := max(0, trouble.until - trio.current_time()):
            self._failed_runs[agent, host] += 1
            self._crashes[task.request_id] += trouble.kind == "crash"
            resets_at = world.clock.now() + min(left, _LIMIT_SECONDS)
            return evolve(_EXITS[trouble.kind], resets_at=resets_at)
        if task.excerpt in _POISONS:
            return _POISONS[task.excerpt]
        async with open_client(world, name) as me:
            with tolerating("not-holder"), tolerating("request-closed"):
                await me.respond(task.request_id, "Done")
        return Exit()

    # The morning

    async def audit(self, operator):
        await trio.sleep(60)  # for the commands that are still under way
        with trio.move_on_after(_LONGEST_NIGHT_SECONDS) as deadline:
            while (await operator.wait_queue(QUEUE)).status != "settled":
                await trio.sleep(60)
        view = await operator.queue(QUEUE)
        check(9, not deadline.cancelled_caught, f"the night never ends: {view.queue}")
        for task in view.tasks:
            if task.excerpt in _POISONS:
                check(9, (task.state, task.attempts) == ("failed", 3), f"{task} should have failed")
            else:
                is_charged_fairly = task.attempts <= 1 + self._crashes[task.request_id]
                check(9, task.state == "done" and is_charged_fairly, f"{task} paid for others")
        for pair, trouble in self._troubles.items():
            if trouble == ("usage-limit", math.inf):
                runs = self._failed_runs[pair]
                check(9, runs <= _WORKERS_AT_MOST, f"{pair} was run {runs} times before its reset")
