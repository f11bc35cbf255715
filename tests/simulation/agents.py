"""The agents: headless runs, terminals and pagers. They outlive the runtime."""

from contextlib import suppress

import trio
from attrs import Factory, define

from moot.actors import Exit, Launcher

from .actions import act
from .asking import answer_everything, return_to_worker
from .clients import SessionGone, open_client
from .model import check
from .reading import ReaderDied, read_page, take_page

_RUNS_PER_STEP = 8  # two requests, each with its run, two reminders and a run for the notice


@define
class Process:
    name: str
    started_at: float
    prompt: str = ""  # empty until it has taken it in
    exit: Exit | None = None
    scope: trio.CancelScope = Factory(trio.CancelScope)
    over: trio.Event = Factory(trio.Event)
    hinted: trio.Event = Factory(trio.Event)


class Agents(Launcher):
    def __init__(self, world):
        self.processes = {}  # by run id, in the order they started
        self._world = world
        self._told_to_stop = set()
        self._resumed = {}

    def live_process(self, name):
        return next((p for p in self.processes.values() if p.name == name and not p.exit), None)

    def manages(self, session):
        return session.mode != "external"

    async def start(self, launch):
        world = self._world
        await world.pause((0, 0, 0.002, 0.05))
        if world.strikes("runs", 0.15):
            return Exit(127, "it cannot start", started=False, passing=world.chance.random() < 0.5)
        process = Process(launch.session.name, trio.current_time())
        rival = self.processes.get(launch.run_id) or self.live_process(process.name)
        self.processes[launch.run_id] = process
        world.nursery.start_soon(self._run, process, launch, rival)
        return await self.rejoin(launch)

    async def rejoin(self, launch):
        process = self.processes.get(launch.run_id)
        if process is None:
            return Exit(1, "its host never started it", started=False)
        await process.over.wait()
        return process.exit

    async def stop(self, launch):
        self._told_to_stop.add(launch.run_id)
        await self._world.pause()
        if process := self.processes.get(launch.run_id):
            process.scope.cancel()

    async def hint(self, session, text, *, interrupt):
        self._world.note(session.name, "is hinted:", text)
        if process := self.live_process(session.name):
            process.hinted.set()

    async def _run(self, process, launch, rival):
        world, name = self._world, process.name
        world.note(name, f"starts run {launch.session.runs}:", launch.prompt)
        check(5, not rival, f"{name} has two live runs")
        check(5, len(self.processes) < _RUNS_PER_STEP * (world.steps + 5), "the runs never end")
        world.model.numbers_shown_in(launch.prompt)
        if launch.run_id in self._told_to_stop:
            process.scope.cancel()
        exit = Exit(143, prompt_taken=False)
        with process.scope:
            await world.pause((0, 0, 0, 0.003, 0.05, 0.4))
            world.note(name, "takes its prompt in")
            process.prompt = launch.prompt
            exit = Exit(143, prompt_taken=world.chance.random() < 0.8)  # not every agent shows it
            try:
                async with open_client(world, name) as me:
                    script = self._headless if launch.session.mode == "headless" else self._terminal
                    exit = await script(me, process)
            except ReaderDied:
                exit = Exit(1)
        world.note(name, "exits:", exit)
        process.exit = exit
        process.over.set()

    async def _work(self, me):
        world = self._world
        for _ in range(world.chance.randrange(3)):
            if world.spend_fuel():
                await act(world, me)
        await world.pause()

    async def _headless(self, me, process):
        world = self._world
        await self._work(me)
        if world.strikes("runs", 0.25):
            return world.chance.choice([Exit(1), Exit(1, provider_error="overloaded")])
        if me.name not in world.plan.deaf:
            await answer_everything(world, me)
        if "control" in world.plan.themes and not world.calm and world.chance.random() < 0.2:
            await return_to_worker(world, me)
            await self._work(me)
        return Exit()

    async def _terminal(self, me, process):
        while not self._world.strikes("runs", 0.1):
            process.hinted = trio.Event()
            while (await read_page(self._world, me)).left_out:
                pass
            await self._work(me)
            await answer_everything(self._world, me)
            await process.hinted.wait()
        return Exit(self._world.chance.randrange(2))

    async def page_forever(self, name):
        with suppress(SessionGone):
            while True:
                with suppress(ReaderDied):
                    async with open_client(self._world, name) as me:
                        await self._pager(me)

    async def _pager(self, me):
        world = self._world
        while True:
            await answer_everything(world, me)  # first, since it may have died while it owed some
            resumed = self._resumed[me.name] = trio.Event()
            page = await take_page(world, me, me.arm)
            if page.status == "ended":
                await resumed.wait()
            await self._work(me)

    def was_resumed(self, name):
        if name in self._resumed:
            self._resumed[name].set()
