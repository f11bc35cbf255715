"""`queue.diff`, which shows what a coding queue has changed."""

import math
from collections.abc import Sequence
from functools import partial

from attrs import field, frozen

from ....storage.errors import MootError
from ....storage.jobs import JobSpec
from ....storage.queues import Queue
from ....storage.store import Store
from ....storage.tasks import Task
from ...base.limits import BODY_BYTES, too_large
from ...queues.slots import any_present_machine
from ..caller import Caller
from .call import Call, method
from .checkouts import find_coding_queue, run_git_job
from .queues import check_owns_queue
from .tasks import own_tasks

_TASKS_AT_ONCE = 100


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


@method("queue.diff")
class ShowDiff(Call[Diffs]):
    """Shows the changes of some tasks in a coding queue, or without `numbers` of its whole branch.

    For a task that has not landed, it shows the latest work that was saved. With `stat`, it leaves
    the patch out.
    """

    lingers = True

    name: str
    numbers: Sequence[int] = ()
    stat: bool = field(default=False, kw_only=True)

    async def run(self, caller: Caller) -> Diffs:
        if len(self.numbers) > _TASKS_AT_ONCE:
            raise too_large("numbers", _TASKS_AT_ONCE, "tasks")
        diffs: list[Diff] = []
        for task in await caller.services.storage.read(partial(self._tasks, caller)):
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
        number, commit = (task.number, _commit_of(task)) if task else (0, "")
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


def _commit_of(task: Task) -> str:
    return task.commit_id if task.state == "done" else task.work.saved
