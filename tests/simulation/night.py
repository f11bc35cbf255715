"""A night at a queue: the same daemon, network and faults, with tasks and timers for work."""

import re
from unittest.mock import patch

import trio
from attrs import evolve

from moot.actors import Exit

from .agents import Agents
from .clients import OPERATOR, open_client
from .history import STEPS, simulate
from .ledger import Ledger
from .model import check
from .writing import tolerating

QUEUE = "night"

_ASKERS = (OPERATOR, "lead")
_LONGEST_WAIT_SECONDS = 3600
_TASK_IN_A_PROMPT = re.compile(r"^  \| (#\d+)$", re.MULTILINE)


def simulate_night(seed, steps=STEPS):
    # With lists this short, a few tasks are enough to be given their rows in several batches.
    with patch("moot.actors.queues.adding.BATCH", 2):
        return simulate(seed, steps, Night)


class Night(Agents):
    """It is the launcher of the queue's workers, and plays everyone else too."""

    def __init__(self, world):
        super().__init__(world)
        slow_reads = tuple({"slow-reads"} & set(world.plan.extras))
        world.plan = evolve(world.plan, extras=slow_reads, keep=0, max_age=0, max_hops=0)
        self._ledger = Ledger()
        self._workers = world.chance.choice([0, 1, 2, 2])
        self._has_a_member = world.chance.random() < 0.4
        self._run_timeout = world.chance.choice([0, 2])
        self._tasks_of_workers = {}
        self._open_waits = 0

    async def set_up(self, operator):
        for name in ("lead", "member", "script"):
            await operator.new_session(name)
        workers = {"command": ["work"], "workers": self._workers} if self._workers else {}
        await operator.create_queue(QUEUE, attempts=2, run_timeout=self._run_timeout, **workers)
        if self._has_a_member:
            self._world.nursery.start_soon(self._be_a_member)

    def choose_command(self):
        commands = [*[self._add] * 4, self._take, self._take, self._wait, self._schedule]
        commands += [self._cancel, self._retry, self._pause, self._end_a_worker]
        command = self._world.chance.choice(commands)
        if command == self._take:
            return self._world.chance.choice([OPERATOR, "script"]), command
        anyone = command in (self._add, self._wait, self._schedule)
        return self._world.chance.choice(_ASKERS) if anyone else OPERATOR, command

    # What people and scripts do

    async def _add(self, world, me):
        known = self._ledger.ids(None if me.name == OPERATOR else me.name)
        after = world.chance.sample(known, min(len(known), world.chance.choice([0, 0, 1, 2])))
        delay = world.chance.choice([0, 0, 0, 1])
        tasks = self._ledger.draft(world.chance.choice([1, 1, 3]), me.name, after, delay)
        with tolerating("request-closed"):
            body = "\n".join(task.body for task in tasks)
            added = await me.add_tasks(QUEUE, body, lines=True, after=after, delay=delay)
            for task, id in zip(tasks, added.request_ids, strict=True):
                task.id = id

    async def _take(self, world, me):
        wait = world.chance.random() < 0.5
        if task := (await me.take_task(QUEUE, wait, timeout=2)).task:
            self._ledger.started(task.body, " ".join(given.answer for given in task.after))
            self._ledger.handed_out(task.body, len(task.tries))
            await world.pause()
            if world.calm or not self._run_timeout or world.chance.random() < 0.7:
                await self._answer(me, task.body, task.request_id)
        return task

    async def _answer(self, me, body, id):
        answer = self._ledger.offer_answer(body)
        with tolerating("not-holder"), tolerating("request-closed"):
            await me.respond(id, answer)
            self._ledger.accept_answer(body, answer)

    async def _wait(self, world, me):
        self._open_waits += 1
        result = await me.wait_queue(QUEUE)
        self._open_waits -= 1
        is_settled = not (result.queue.waiting or result.queue.held)
        check(6, is_settled or result.detail, f"a wait ended for no reason: {result}")

    async def _cancel(self, world, me):
        if ids := self._ledger.ids():
            self._ledger.cancelled.add(id := world.chance.choice(ids))
            with tolerating("request-closed"):
                await me.cancel_request(id)

    async def _retry(self, world, me):
        for task in (await me.queue(QUEUE)).tasks:
            if task.state == "failed":
                with tolerating("invalid"):
                    await me.retry_task(task.request_id)

    async def _pause(self, world, me):
        await me.pause_queue(QUEUE)
        await world.pause()
        await me.resume_queue(QUEUE)

    async def _end_a_worker(self, world, me):
        if names := [process.name for process in self.processes.values() if not process.exit]:
            await world.chance.choice([me.stop, me.kill])(world.chance.choice(names))

    async def _schedule(self, world, me):
        delay = world.chance.choice([0.01, 1, 5])
        outgoing = self._ledger.draft_outgoing(world.clock.now() + delay)
        id = (await me.schedule("script", outgoing.body, delay=delay)).id
        if world.chance.random() < 0.3:
            await world.pause()
            with tolerating("unknown-message"):
                await me.unschedule(id)
                outgoing.is_withdrawn = True

    # Holders

    async def _be_a_member(self):
        world = self._world
        async with open_client(world, "member") as me:
            await me.join_queue(QUEUE)
            while True:
                page = await me.arm()
                await me.ack_page(page.receipt)
                for question in page.requests:
                    self._ledger.started(question.body)
                    await world.pause()
                    if world.strikes("runs", 0.3):
                        await me.leave_queue(QUEUE)
                        await me.join_queue(QUEUE)
                    await self._answer(me, question.body, question.request_id)

    async def _run(self, process, launch, rival):
        world, name = self._world, process.name
        world.note(name, f"starts run {launch.session.runs}:", launch.prompt)
        check(5, not rival, f"{name} has two live runs")
        if name not in self._tasks_of_workers and (id := re.search(r"req_\w+", launch.prompt)):
            body = _TASK_IN_A_PROMPT.search(launch.prompt)[1]
            self._tasks_of_workers[name] = body, id[0]
            self._ledger.started(body, launch.prompt)
        if name not in self._tasks_of_workers:
            check(4, "closed" in launch.prompt, f"{name} was started without its task")
            process.exit = Exit()  # the task was taken from it just before its first run
            process.over.set()
            return
        body, id = self._tasks_of_workers[name]
        if launch.run_id in self._told_to_stop:
            process.scope.cancel()
        exit = Exit(143)
        with self._ledger.working_on(body, name), process.scope:
            exit = await self._do_task(name, body, id)
        world.note(name, "exits:", exit)
        process.exit = exit
        process.over.set()

    async def _do_task(self, name, body, id):
        world = self._world
        await world.pause()
        if world.strikes("runs", 0.4):
            exit = world.chance.choice(
                [Exit(), Exit(1), Exit(1, provider_error="overloaded"), None]
            )
            if exit is None and self._run_timeout:
                await trio.sleep_forever()
            return exit or Exit(1)
        async with open_client(world, name) as me:
            await self._answer(me, body, id)
        await world.pause()
        return Exit(1 if world.strikes("runs", 0.2) else 0)

    # The morning

    async def audit(self, operator):
        await trio.sleep(_LONGEST_WAIT_SECONDS / 10)  # for the commands that are still under way
        with trio.move_on_after(_LONGEST_WAIT_SECONDS) as deadline:
            while (result := await operator.wait_queue(QUEUE)).status == "stuck":
                has_takers = self._workers or self._has_a_member
                check(6, not has_takers, f"it is said to be stuck: {result.detail}")
                while await self._take(self._world, operator):
                    pass
        check(6, not deadline.cancelled_caught, "a wait on the queue never ends")
        await trio.sleep(10)
        check(6, not self._open_waits, "a wait goes on though every task is settled")
        self._ledger.check_tasks(await operator.queue(QUEUE))
        self._ledger.check_scheduled((await operator.read("inbox:script", all=True)).messages)
        sessions = (await operator.sessions()).sessions
        left = [s.name for s in sessions if s.mode == "headless" and s.state != "ended"]
        left += [process.name for process in self.processes.values() if not process.exit]
        check(5, not left, f"{left} outlive their tasks")
