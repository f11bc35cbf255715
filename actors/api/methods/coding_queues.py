"""The methods that run git for a coding queue: `queue.verify`, `queue.move` and `queue.diff`."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import trio
from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.jobs import JobResult, JobSpec
from ....storage.project_names import in_text
from ....storage.queues import Queue
from ....storage.records import Clone, Worktree
from ....storage.store import Store
from ....storage.tasks import Landing, Task
from ...base.limits import BODY_BYTES, too_large
from ...queues.job_results import present_landing, retry_job
from ...queues.slots import add_job, any_present_machine, retry_key
from ...queues.views import QueueInfo, queue_info
from ...sessions import events, state_changes
from ...sessions.transaction_context import Context
from ..caller import Caller, invalid
from ..lookup import find_queue
from .base import Call, Folder, method
from .queues import check_owns_queue
from .tasks import own_tasks

_TASKS_AT_ONCE = 1000
_MAX_TASKS_IN_A_DIFF = 100
_JOB_TIMEOUT_SECONDS = 30


def find_coding_queue(store: Store, caller: Caller, name: str, lacks: str = "branch") -> Queue:
    """Return a queue that uses worktrees. For any other, the error says what it `lacks`."""
    queue = find_queue(store, caller.project, name)
    if queue.workspace is None:
        raise invalid(f"{in_text(queue.name)} uses no worktrees, so it has no {lacks}.")
    return queue


async def run_git_job(
    caller: Caller,
    name: str,
    choose_machine: Callable[[Store, Context, Queue], str],
    make_spec: Callable[[Queue], JobSpec],
    timeout: float = _JOB_TIMEOUT_SECONDS,
) -> JobResult:
    """Run a job for a coding queue and return its result. Raise if it fails or times out."""

    def start(store: Store) -> str:
        queue, context = find_coding_queue(store, caller, name), caller.context()
        machine = choose_machine(store, context, queue)
        if not machine or (context.is_local(machine) and not context.can_run_jobs):
            raise MootError("no-launcher", "No machine with the repository is present.")
        return add_job(store, queue, machine, make_spec(queue))

    job_id, result = await caller.write(start), None
    with trio.move_on_after(timeout):
        result = await caller.services.job_results.wait_for(job_id)
    if result is None:
        await caller.write(lambda store: store.jobs.remove(job_id))
        raise MootError("timeout", "The machine with the repository did not answer in time.")
    if result.status != "ok":
        raise MootError("git-failed", result.detail)
    return result


def _machine_with_branch(store: Store, context: Context, queue: Queue) -> str:
    """Return a present machine that has the queue's branch, or ""."""
    assert queue.workspace
    assert queue.baseline
    machine = any_present_machine(store, context, queue, queue.baseline.machine)
    return machine if queue.workspace.remote or queue.baseline.machine in ("", machine) else ""


@frozen
class Landed:
    """A task that has landed, and the commit that has its change.

    `branch` is the one on which it landed, if the queue has since been given another.
    """

    number: int
    commit: str
    branch: str = ""


@frozen
class Verified:
    """What git says of the tasks that have landed.

    Neither the branch nor its base has the changes of the `missing`, and each is given with the
    commit with which it landed. The `rewritten` are there, in another commit.

    Those that are `elsewhere` are only on an earlier branch or base of the queue, or landed on a
    machine that it has left. `unchecked` has the numbers of the tasks that landed without a check.
    """

    missing: tuple[Landed, ...] = ()
    rewritten: tuple[Landed, ...] = ()
    is_branch_gone: bool = False
    elsewhere: tuple[Landed, ...] = ()
    unchecked: tuple[int, ...] = ()


@method("queue.verify", may_block=True)
class VerifyQueue(Call[Verified]):
    """Asks git whether a coding queue's branch, or its base, still has the tasks that landed.

    `queue.show` gives the record of each landing, and a person may have changed the branch since.
    """

    name: str

    async def run(self, caller: Caller) -> Verified:
        missing, rewritten, elsewhere = list[Landed](), list[Landed](), list[Landed]()
        unchecked, is_gone, cursor, more = list[int](), False, "", True
        while more:
            present, done, more = await caller.read(partial(self._done_tasks, caller, cursor))
            cursor = done[-1].id if more else ""
            if not (tasks := [task for task in done if task.commit_id]):
                continue
            result = await self._look_for(caller, tasks, present)
            is_gone = not result.commit
            unchecked += [t.number for t in tasks if not (t.work.landing or present).is_checked]
            absent: dict[Landing, list[Task]] = {}
            for task in tasks:
                if not (commit := result.holders.get(task.id)):
                    absent.setdefault(task.work.landing or present, []).append(task)
                elif commit != task.commit_id:
                    rewritten.append(Landed(task.number, commit))
            for landing, group in absent.items():
                kept = await self._kept_elsewhere(caller, group, landing, present)
                branch = (
                    "" if _branch_name(landing) == _branch_name(present) else _branch_name(landing)
                )
                for task in group:
                    kind = elsewhere if task.id in kept else missing
                    kind.append(Landed(task.number, kept.get(task.id, task.commit_id), branch))
        missing.sort(key=lambda each: each.number)
        return Verified(
            tuple(missing), tuple(rewritten), is_gone, tuple(elsewhere), tuple(unchecked)
        )

    def _done_tasks(
        self, caller: Caller, cursor: str, store: Store
    ) -> tuple[Landing, list[Task], bool]:
        """Return how tasks land now, a page of done tasks if any landed, and if more follow."""
        queue = find_coding_queue(store, caller, self.name)
        if not queue.landed:
            return present_landing(queue), [], False
        found, more = store.tasks.page(queue.name, "done", cursor, "", _TASKS_AT_ONCE, 0)
        return present_landing(queue), [task for task, _ in found], more

    async def _kept_elsewhere(
        self, caller: Caller, tasks: list[Task], landing: Landing, present: Landing
    ) -> dict[str, str]:
        """Map the ids of the tasks that are still where they once landed to their commits."""
        if evolve(landing, is_checked=present.is_checked) == present:
            return {}
        if not landing.remote and present.machine not in ("", landing.machine):
            return {task.id: task.commit_id for task in tasks}  # that machine is not asked
        return (await self._look_for(caller, tasks, landing)).holders

    async def _look_for(self, caller: Caller, tasks: list[Task], where: Landing) -> JobResult:
        def make_spec(queue: Queue) -> JobSpec:
            assert queue.workspace
            place = evolve(
                queue.workspace, branch=where.branch, base=where.base, remote=where.remote
            )
            return JobSpec("verify", place, landed={task.id: task.commit_id for task in tasks})

        return await run_git_job(caller, self.name, _machine_with_branch, make_spec)


def _branch_name(landing: Landing) -> str:
    return "/".join(filter(None, [landing.remote, landing.branch]))


async def refuse_unknown_base(caller: Caller, name: str, changes: dict[str, str]) -> None:
    """Raise if a queue's repository lacks the `base` or `remote` among these `changes`.

    If its machine is away, the queue's next baseline finds that out instead.
    """

    def make_spec(queue: Queue) -> JobSpec:
        assert queue.workspace
        return JobSpec("resolve", evolve(queue.workspace, **changes))

    try:
        await run_git_job(caller, name, _machine_with_branch, make_spec)
    except MootError as error:
        if error.code == "git-failed":
            raise invalid(f"Nothing was changed. {error}") from None
        if error.code not in ("no-launcher", "timeout"):
            raise


@method("queue.move", "operator", may_block=True)
class MoveQueue(Call[QueueInfo]):
    """Has a coding queue go on in the checkout at `folder`, after its own was moved or removed.

    That has to be of the same repository. The queue keeps its tasks and its worktrees.
    """

    name: str
    folder: Folder

    async def run(self, caller: Caller) -> QueueInfo:
        if not self.folder:
            raise invalid("folder: It is empty. Give the checkout's new place.")
        queue = await caller.read(lambda store: find_coding_queue(store, caller, self.name))
        found = await run_git_job(caller, self.name, _machine_with_branch, self._locate_job)
        return await caller.write(partial(self._apply, caller, queue, found))

    def _locate_job(self, queue: Queue) -> JobSpec:
        old = queue.workspace
        assert old
        if not old.landmark:
            raise invalid(
                f"{in_text(queue.name)} has no checkout of its own: it has yet to open one, or "
                "works in the folder of each of its hosts."
            )
        new = evolve(old, folder=self.folder, first_folder=old.first_folder or old.folder)
        return JobSpec("locate", new, moved_from=old.folder)

    def _apply(self, caller: Caller, asked: Queue, found: JobResult, store: Store) -> QueueInfo:
        """Store the new folder, move the workers' sessions there, and retry the slots' jobs."""
        queue, context = find_coding_queue(store, caller, self.name), caller.context()
        assert queue.baseline
        if queue.workspace != asked.workspace:
            raise invalid(f"{in_text(queue.name)} has changed meanwhile. Try again.")
        workspace, machine = self._locate_job(queue).workspace, queue.baseline.machine
        others = [clone for clone in workspace.clones if clone.machine != machine]
        clones = (*others, Clone(machine, found.repository))
        workspace = evolve(workspace, folder=found.folder, clones=clones)
        store.queues.save(queue, queue := evolve(queue, workspace=workspace))
        for slot in store.slots.of_queue(queue.name):
            if worker := store.sessions.get(slot.worker_id):
                moved = events.moved(worker.cwd, Worktree(workspace, slot.number))
                state_changes.apply_events(store, context.config, worker, moved)
            retry_job(store, context, retry_key(slot))
        return queue_info(queue)


@frozen
class Diff:
    """The change of the task with this `number`, or of the whole branch if that is 0.

    `text` has a summary and then the patch. `note` says if it is empty, cut short or not landed.
    """

    number: int
    text: str
    commit: str = ""
    note: str = ""


@frozen
class Diffs:
    diffs: tuple[Diff, ...]


@method("queue.diff", may_block=True)
class ShowDiff(Call[Diffs]):
    """Shows the changes of some tasks in a coding queue, or without `numbers` of its whole branch.

    For a task that has not landed, it shows the latest work that was saved. With `stat`, it leaves
    the patch out.
    """

    name: str
    numbers: Sequence[int] = ()
    stat: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Diffs:
        if len(self.numbers) > _MAX_TASKS_IN_A_DIFF:
            raise too_large("numbers", _MAX_TASKS_IN_A_DIFF, "tasks")
        diffs: list[Diff] = []
        for task in await caller.read(partial(self._tasks, caller)):
            diffs.append(await self._diff_of(caller, task))
            if sum(len(diff.text) for diff in diffs) > 2 * BODY_BYTES:
                raise MootError("too-large", "These diffs are too large together. Name fewer.")
        return Diffs(tuple(diffs))

    def _tasks(self, caller: Caller, store: Store) -> Sequence[Task | None]:
        """Return the tasks to show, among which None stands for the whole branch."""
        queue = find_coding_queue(store, caller, self.name, lacks="changes")
        if self.numbers:
            return own_tasks(store, caller, queue, self.numbers)
        check_owns_queue(store, caller, queue)
        return [None]

    async def _diff_of(self, caller: Caller, task: Task | None) -> Diff:
        """Return a task's landed or saved change, or the whole branch's if `task` is None."""
        number, commit = 0, ""
        if task:
            number = task.number
            commit = task.commit_id if task.state == "done" else task.work.saved
        if task and not commit:
            how = "has saved no change yet" if task.is_open else "changed nothing"
            return Diff(number, "", note=f"Task {number} {how}.")

        def make_spec(queue: Queue) -> JobSpec:
            assert queue.workspace
            return JobSpec("diff", queue.workspace, 0, number, commit, summary_only=self.stat)

        choose_machine = partial(any_present_machine, preferred=task.work.machine if task else "")
        # A diff may be large, so it has only the longer limit that applies to any wait for a job.
        result = await run_git_job(caller, self.name, choose_machine, make_spec, timeout=math.inf)
        note = f"Task {number} has not landed." if task and task.state != "done" else ""
        return Diff(number, result.output, result.commit, f"{note} {result.detail}".strip())
