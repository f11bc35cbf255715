"""A night at a coding queue: the same daemon, network and faults, with checks, repairs and landing.

Beside the seven promises it checks an eighth: the branch has only commits that passed the check,
and agrees with the record.
"""

import re
from collections import Counter

import trio
from attrs import define, evolve

from moot.actors import Exit
from moot.storage.jobs import JobResult
from tests.support.virtual_git import FOLDER, VirtualGit, in_a_virtual_repository, passes

from .agents import Agents
from .clients import OPERATOR, open_client
from .history import STEPS, simulate
from .model import Broken, check
from .writing import tolerating

QUEUE = "night"

# What a task's worker writes. One that is `mended` loses its fault in a repair.
_CHANGES = (
    *("fine", "fine", "fine", "hot: line", "hot: line", "left", "right"),
    *("BROKEN", "BROKEN mended", "nothing", "impossible"),
)
_CAN_ALWAYS_LAND = ("fine", "hot: line", "BROKEN mended")
_FAILURES = (
    *(Exit(), Exit(1), Exit(1, failure="task")),
    *(Exit(1, provider_error="overloaded"), Exit(1, failure="usage-limit")),
    Exit(127, failure="workers"),
)
_LONGEST_WAIT_SECONDS = 3600


def simulate_coding(seed, steps=STEPS):
    with in_a_virtual_repository():
        return simulate(seed, steps, CodingNight)


async def _raise(error):
    raise error


@define
class Task:
    change: str
    after: list[str]
    id: str = ""
    was_harmed: bool = False  # by a fault or a person, so it may fail though it could land


class CodingNight(Agents):
    """It is the launcher of the workers and of the jobs, and plays the user too."""

    def __init__(self, world):
        super().__init__(world)
        slow_reads = tuple({"slow-reads"} & set(world.plan.extras))
        world.plan = evolve(world.plan, extras=slow_reads, keep=0, max_age=0, max_hops=0)
        world.plan = evolve(world.plan, run_timeout=0)
        self.git = VirtualGit(world.pause)
        self._tasks = {}  # by name
        self._users_commits = set()

    async def set_up(self, operator):
        workers = self._world.chance.choice([1, 2, 3, 4])
        settings = {"command": ["work"], "cwd": FOLDER, "check": "test", "attempts": 2}
        await operator.create_queue(QUEUE, workers=workers, **settings)

    def choose_command(self):
        commands = [*[self._add] * 6, self._cancel, self._retry, self._end_a_worker, self._mail]
        commands += [self._commit_by_hand, self._check_the_branch_out]
        return OPERATOR, self._world.chance.choice(commands)

    # What the user does

    def _known(self):
        return [task for task in self._tasks.values() if task.id]

    async def _add(self, world, me):
        ids = [task.id for task in self._known()]
        after = world.chance.sample(ids, min(len(ids), world.chance.choice([0, 0, 0, 1])))
        names = [f"#{len(self._tasks) + n}" for n in range(world.chance.choice([1, 2, 3]))]
        self._tasks |= {name: Task(world.chance.choice(_CHANGES), after) for name in names}
        with tolerating("request-closed"):
            added = await me.add_tasks(QUEUE, "\n".join(names), lines=True, after=after)
            for name, id in zip(names, added.request_ids, strict=True):
                self._tasks[name].id = id

    async def _cancel(self, world, me):
        if tasks := self._known():
            task = world.chance.choice(tasks)
            task.was_harmed = True
            with tolerating("request-closed"):
                await me.cancel_request(task.id)

    async def _retry(self, world, me):
        for task in (await me.queue(QUEUE)).tasks:
            if task.state == "failed":
                with tolerating("invalid"):
                    await me.retry_task(task.request_id)

    async def _end_a_worker(self, world, me):
        if workers := [s.name for s in (await me.sessions()).sessions if s.state != "ended"]:
            self._harm_all()
            await world.chance.choice([me.stop, me.kill])(world.chance.choice(workers))

    async def _mail(self, world, me):
        if workers := [session.name for session in (await me.sessions()).sessions]:
            await me.send(world.chance.choice(workers), "How is it going?")

    async def _commit_by_hand(self, world, me):
        self.git.tip = self.git.commit(self.git.tip, ["by hand"], "The user's own")
        self._users_commits.add(self.git.tip)

    async def _check_the_branch_out(self, world, me):
        self.git.is_checked_out = True
        await world.pause()
        self.git.is_checked_out = False

    def _harm_all(self):
        for task in self._tasks.values():
            task.was_harmed = True

    # Jobs and workers

    async def run_job(self, order):
        try:
            return await self._run_job(order)
        except Broken as broken:  # which moot would contain, and take for a failed job
            self._world.nursery.start_soon(_raise, broken)
            await trio.sleep_forever()

    async def _run_job(self, order):
        world, spec = self._world, order.spec
        world.note("job", spec.kind, spec.slot, spec.commit, spec.onto)
        if spec.kind in ("prepare", "save", "check", "reopen"):
            check(5, "worker" not in self.git.users.get(spec.slot, ()), "a job disturbs a worker")
        if spec.kind == "reopen" and spec.onto:
            has_landed = spec.onto in ("c0", *self.git.history())
            check(8, has_landed, f"task {spec.task} is blamed on top of what has not landed")
        result = await self.git.run_job(order)
        self._check_the_branch()
        if spec.task and world.strikes("runs", 0.1):  # as when the reply to a push is lost
            if spec.kind not in ("prepare", "land"):  # whose errors cost no task an attempt
                self._harm_all()
            result = JobResult("error", "git died.")
        world.note("job", spec.kind, spec.slot, "->", result.status, result.commit)
        return result

    async def start(self, launch):
        exit = await super().start(launch)
        if not exit.started:
            self._harm_all()
        return exit

    async def _run(self, process, launch, rival):
        world, name, slot = self._world, process.name, launch.worktree.slot
        world.note(name, f"starts run {launch.session.runs}:", launch.prompt)
        check(5, not rival, f"{name} has two live runs")
        check(5, not self.git.users.get(slot), f"{name} shares its worktree")
        if launch.run_id in self._told_to_stop:
            process.scope.cancel()
        exit = Exit(143)
        with self.git.using(slot, "worker") as files, process.scope:
            exit = await self._work_in(files, name, launch.prompt)
        world.note(name, "exits:", exit)
        process.exit = exit
        process.over.set()

    async def _work_in(self, files, worker, prompt):
        world, id = self._world, re.search(r"respond (req_\w+) --failed", prompt)[1]
        async with open_client(world, OPERATOR, wired=False) as operator:
            name = next(
                t.excerpt for t in (await operator.queue(QUEUE)).tasks if t.request_id == id
            )
        task = self._tasks[name]
        for earlier, other in self._tasks.items():
            if other.id in task.after and other.change != "nothing":
                lines = self.git.commits[files.base].lines
                check(3, any(line.endswith(earlier) for line in lines), f"{name} lacks {earlier}")
        is_a_repair = "has not landed" in prompt
        change = "fine" if is_a_repair and "mended" in task.change else task.change
        files.added[:] = [f"{change} {name}"] * (change != "nothing")
        await world.pause()
        if world.strikes("runs", 0.2):
            task.was_harmed = True
            return world.chance.choice(_FAILURES)
        async with open_client(world, worker) as me:
            with tolerating("not-holder"), tolerating("request-closed"):
                await me.respond(id, f"Did {name}", failed=change == "impossible")
        await world.pause()
        return Exit(1 if world.strikes("runs", 0.2) else 0)

    def _landed(self):
        """The commits that moot has put on the branch, each with its task's id."""
        own = [id for id in self.git.history() if id not in self._users_commits]
        return {id: self.git.commits[id].message.split()[-1] for id in own}

    def _check_the_branch(self):
        landed = self._landed()
        for id, times in Counter(landed.values()).items():
            check(2, times == 1, f"{id} has landed {times} times")
        for commit in landed:
            is_green = commit in self.git.checked and passes(self.git.commits[commit].lines)
            check(8, is_green, f"{commit} has landed without passing the check")

    # The morning

    async def audit(self, operator):
        await trio.sleep(_LONGEST_WAIT_SECONDS / 10)  # for the commands that are still under way
        result = await operator.wait_queue(QUEUE, timeout=_LONGEST_WAIT_SECONDS)
        check(6, result.status == "settled", f"the night never ends: {result}")
        self._check_the_branch()
        view = await operator.queue(QUEUE)
        recorded = {task.commit: task.request_id for task in view.tasks if task.commit}
        check(8, recorded == self._landed(), f"git has {self._landed()}, the record {recorded}")
        check(8, view.queue.landed == len(recorded), "it miscounts what has landed")
        inbox = (await operator.read("inbox:", all=True)).messages
        answers = Counter(message.request_id for message in inbox if message.kind == "answer")
        states = {task.request_id: task.state for task in view.tasks}
        for found in view.tasks:
            task = self._tasks[found.excerpt]
            check(2, answers[task.id] == (found.state == "done"), f"{found} is answered wrongly")
            is_explained = found.commit or found.cause or task.change == "nothing"
            check(1, is_explained, f"the work of {found} has vanished")
            may_fail = task.was_harmed or any(states[id] != "done" for id in task.after)
            if task.change in _CAN_ALWAYS_LAND and not may_fail:
                check(6, found.commit, f"{found} could have landed")
        left = [s.name for s in (await operator.sessions()).sessions if s.state != "ended"]
        check(5, not left, f"{left} outlive their tasks")
