"""Several queues at once: they wait on each other, lose takes, and are deleted and made again."""

import re
from collections import defaultdict

import trio
from attrs import evolve

from moot.actors import Exit, Usage

from .agents import Agents
from .clients import OPERATOR, open_client
from .history import STEPS, simulate
from .model import check
from .writing import tolerating

TEAMS = ("build", "review")
CHORES = "chores"  # scripts take its tasks
PAID = "paid"  # one run spends its budget

_DEEPEST_SUBTASK = 2
_LONGEST_WAIT_SECONDS = 3600
_TASK_IN_A_PROMPT = re.compile(r"^  \| (#\d+)$", re.MULTILINE)


def simulate_teams(seed, steps=STEPS):
    return simulate(seed, steps, Teams)


class Teams(Agents):
    """It is the launcher of the queues' workers, and plays everyone else too."""

    def __init__(self, world):
        super().__init__(world)
        slow_reads = tuple({"slow-reads"} & set(world.plan.extras))
        world.plan = evolve(
            world.plan, extras=slow_reads, keep=0, max_age=0, max_hops=0, run_timeout=0
        )
        # A team without workers has one member, who is named after it.
        self._workers = {team: world.chance.choice([0, 0, 1, 1, 2]) for team in TEAMS}
        self._members = {}  # the scope that each one's life runs in
        self._depths = {}  # of each task, by its body
        self._current = defaultdict(set)  # the ids of a team's tasks, since it was last made
        self._former = set()
        self._generation = dict.fromkeys(TEAMS, 0)  # odd while the queue is being made again
        self._jobs = {}  # by worker: its task's id, and the subtask that it sleeps on
        self._chores = set()
        self._open_commands = 0
        self._remaking = {name: trio.Lock() for name in (*TEAMS, PAID)}

    async def set_up(self, operator):
        await operator.create_queue(CHORES)
        for team in TEAMS:
            await self._create(operator, team)
            if not self._workers[team]:
                await self._hire(operator, team)

    def choose_command(self):
        commands = [*[self._add] * 4, *[self._take_in_a_hurry] * 2]
        commands += [self._remake_a_team, self._replace_a_member, self._spend_a_budget]
        command = self._world.chance.choice(commands)

        async def counted(world, me):
            self._open_commands += 1
            await command(world, me)
            self._open_commands -= 1

        return OPERATOR, counted

    # Tasks that wait for tasks

    async def _add(self, world, me, depth=0):
        team, body = world.chance.choice(TEAMS), f"#{len(self._depths)}"
        self._depths[body], generation = depth, self._generation[team]
        with tolerating("unknown-queue"):
            [id] = (await me.add_tasks(team, body)).request_ids
            if generation == self._generation[team] and not generation % 2:
                self._current[team].add(id)
            return id
        return None

    async def _ask_for_help(self, me, body):
        depth = self._depths[body]
        if depth < _DEEPEST_SUBTASK and self._world.chance.random() < 0.7:
            return await self._add(self._world, me, depth + 1)
        return None

    async def _has_an_outcome(self, me, subtask, timeout=None):
        with tolerating("unknown-request"):  # its queue was deleted
            result = await me.wait_requests([subtask], timeout=timeout)
            await me.ack_page(result.receipt)
            notice = result.outcomes and result.outcomes[0].notice
            if notice and notice.reason == "circular-wait":
                can_grow = self._workers[notice.session]
                check(6, not can_grow, f"{subtask} is said to be stuck, where a worker could start")
                with tolerating("request-closed"):
                    await me.cancel_request(subtask)
            elif notice and notice.reason == "deadlock":
                await self._finish(me, notice.request.request_id, None)
                return False
            return bool(result.outcomes) and not (notice and notice.trust == "advisory")
        return True

    async def _finish(self, me, id, subtask):
        while subtask and not await self._has_an_outcome(me, subtask):
            pass
        await self._world.pause()
        with tolerating("not-holder", "request-closed", "unknown-request"):
            await me.respond(id, "Done.")

    async def _be_a_member(self, name, scope):
        with scope:
            async with open_client(self._world, name) as me:
                while True:
                    page = await me.arm()
                    await me.ack_page(page.receipt)
                    for question in page.requests:
                        subtask = await self._ask_for_help(me, question.body)
                        await self._finish(me, question.request_id, subtask)

    async def _run(self, process, launch, rival):
        world, name = self._world, process.name
        world.note(name, f"starts run {launch.session.runs}:", launch.prompt)
        check(5, not rival, f"{name} has two live runs")
        if launch.run_id in self._told_to_stop:
            process.scope.cancel()
        exit = Exit(143)
        with process.scope:
            await world.pause()
            async with open_client(world, name) as me:
                exit = await self._work(me, launch.prompt)
        world.note(name, "exits:", exit)
        process.exit = exit
        process.over.set()

    async def _work(self, me, prompt):
        """A worker either blocks on its subtask, or ends its run for the answer to wake it."""
        if me.name in self._jobs:
            id, subtask = self._jobs[me.name]
            if await self._has_an_outcome(me, subtask, timeout=0):
                await self._finish(me, id, None)
            return Exit()
        body, request = _TASK_IN_A_PROMPT.search(prompt), re.search(r"req_\w+", prompt)
        if not (body and request):
            return Exit()  # the task was taken from it just before its first run
        id, subtask = request[0], None
        with tolerating("session-ended", "forbidden"):  # it was ended with its queue
            subtask = await self._ask_for_help(me, body[1])
        if subtask and self._world.chance.random() < 0.5:
            self._jobs[me.name] = id, subtask
        else:
            await self._finish(me, id, subtask)
        return Exit(usage=Usage(cost_usd=1))

    # Takes that are cancelled

    async def _take_in_a_hurry(self, world, me):
        self._chores.update((await me.add_tasks(CHORES, "chore")).request_ids)
        key = world.new_id()
        with trio.move_on_after(world.chance.choice([0.0005, 0.002, 0.004, 0.015])) as deadline:
            taken = await me.call("queue.take", {"name": CHORES, "wait": True, "key": key})
        if not deadline.cancelled_caught:
            await me.respond(taken["task"]["request_id"], "Done.")
        elif {"actors", "network", "disk", "restarts"} & set(world.plan.faults):
            await me.give_back_task(key)  # a fault may have come between the take and its undoing

    # Names that are deleted and used again

    async def _create(self, operator, name, **settings):
        if workers := self._workers.get(name, 1):
            settings |= {"command": ["work"], "workers": workers}
        while True:
            with tolerating("name-taken"):  # after a fault, the old one may still be on its way out
                return await operator.create_queue(name, **settings)
            await trio.sleep(1)

    async def _hire(self, operator, team):
        await operator.new_session(team)
        await self._join(team)
        self._members[team] = trio.CancelScope()
        self._world.nursery.start_soon(self._be_a_member, team, self._members[team])

    async def _join(self, team):
        async with open_client(self._world, team) as member:
            await member.join_queue(team)

    async def _remake_a_team(self, world, me):
        team = world.chance.choice(TEAMS)
        async with self._remaking[team]:
            self._generation[team] += 1
            self._former |= self._current.pop(team, set())
            await me.delete_queue(team)
            await self._create(me, team)
            self._generation[team] += 1
            if team in self._members:
                await self._join(team)

    async def _replace_a_member(self, world, me):
        if self._members:
            team = world.chance.choice(sorted(self._members))
            async with self._remaking[team]:
                self._members[team].cancel()
                await me.kill(team)
                await me.delete_session(team)
                await self._hire(me, team)

    async def _spend_a_budget(self, world, me):
        """Each time, the person has to be told, though they have dismissed it each time before."""
        async with self._remaking[PAID]:
            with tolerating("unknown-queue"):
                await me.delete_queue(PAID)
            await self._create(me, PAID, budget="1usd")
            spent = (await me.queue(PAID)).queue.budget.spent
            check(1, spent == "0usd", f"a new queue has spent {spent}")
            bodies = [f"#{len(self._depths) + number}" for number in range(2)]
            self._depths |= dict.fromkeys(bodies, _DEEPEST_SUBTASK)
            await me.add_tasks(PAID, "\n".join(bodies), lines=True)
            while not (await me.wait_queue(PAID)).queue.over_budget:
                await trio.sleep(1)
            needs = (await me.call("status.needs"))["needs_you"]
            ids = [need["id"] for need in needs if need["kind"] == "over-budget"]
            check(6, ids, "nobody is told that a budget is spent")
            await me.call("status.dismiss", {"ids": ids})

    # The morning

    async def audit(self, operator):
        with trio.move_on_after(_LONGEST_WAIT_SECONDS) as deadline:
            while self._open_commands or not await self._is_all_settled(operator):
                await trio.sleep(20)
        check(6, not deadline.cancelled_caught, "a command or a task never ends")
        for team in TEAMS:
            ids = {task.request_id for task in (await operator.queue(team)).tasks}
            check(1, self._current[team] <= ids, f"{team} has lost a task")
            check(2, not ids & self._former, f"{team} has a task of the queue that it replaced")
        await self._check_chores(operator)
        with tolerating("unknown-queue"):
            await operator.delete_queue(PAID)
        await trio.sleep(10)
        needs = (await operator.call("status.needs"))["needs_you"]
        left = [need for need in needs if need["kind"] != "failed-task"]
        check(6, not left, f"all is settled, yet {left}")

    async def _is_all_settled(self, operator):
        queues = [queue for queue in (await operator.queues()).queues if queue.name in TEAMS]
        return not any(queue.waiting or queue.held for queue in queues)

    async def _check_chores(self, operator):
        while task := (await operator.take_task(CHORES)).task:
            await operator.respond(task.request_id, "Done.")
        tasks = (await operator.queue(CHORES)).tasks
        check(1, {task.request_id for task in tasks} == self._chores, "a chore is lost")
        for task in tasks:
            check(5, (task.state, task.attempts) == ("done", 1), f"a take has cost {task}")
