"""`queue.retry`, which puts failed tasks back."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.project_names import in_text
from ....storage.store import Store
from ....storage.tasks import Task
from ...base.limits import check_bytes
from ...queues.attempts import reopen_task
from ...queues.baseline import begin_baseline
from ...queues.dependencies import classify_dependencies
from ...queues.tallies import open_tally
from ...sessions.state_changes import find_session_or_operator
from ...supervisor.batches import BATCH
from ..caller import Caller, invalid
from ..lookup import find_queue
from .base import Keyed, method
from .queues import check_owns_task
from .tasks import own_tasks

_NOTE_BYTES = 4000

# Does something to a batch of tasks, and returns a count.
_Action = Callable[[Store, list[Task]], int]


def _check_note(note: str) -> None:
    check_bytes("It", note, _NOTE_BYTES)


@frozen
class Retried:
    """How many tasks were put back, and how many failed ones were `skipped`.

    A task is skipped if its asker was deleted, or it comes after a request that has no answer
    coming.
    """

    count: int
    skipped: int = 0


@frozen
class _Batch:
    count: int
    cursor: str  # empty after the last batch


@method("queue.retry", starts_work=True)
class RetryTask(Keyed[Retried]):
    """Puts failed tasks back in their queue with all their attempts, and so their dependants too.

    It takes a `request_id`, or a queue's `name` with the `numbers` of tasks in it, or with `failed`
    for all that the caller may retry. Their next holders are given the `note`, until a later
    retry has another.
    """

    request_id: str = ""
    name: str = field(default="", kw_only=True)
    numbers: Sequence[int] = field(default=(), kw_only=True)
    failed: bool = field(default=False, kw_only=True)
    note: Annotated[str, _check_note] = field(default="", kw_only=True)

    async def run(self, caller: Caller) -> Retried:
        choices = sum(map(bool, (self.request_id, self.numbers, self.failed)))
        if choices != 1 or bool(self.request_id) == bool(self.name):
            raise invalid("Give a request_id, or else a queue's name with numbers or failed.")
        if not self.failed:
            return await self.commit(caller, partial(self._retry_chosen, caller), Retried)
        # Reopening a task reopens its dependants too, so all are counted and given the note first.
        found = await self._for_all_failed(caller, "note", self._leave_note)
        skipped = await self._for_all_failed(caller, "reopen", _reopen_what_can_run)
        return Retried(max(0, found - skipped), skipped)

    def _retry_chosen(self, caller: Caller, store: Store) -> Retried:
        """Retry the tasks that were named: all, or none."""
        if self.request_id:
            tasks = [self._find_by_id(store, caller)]
        else:
            queue = find_queue(store, caller.project, self.name)
            tasks = own_tasks(store, caller, queue, sorted(self.numbers))
        _prepare_queue(store, tasks[0].queue)
        for task in tasks:
            if why := _why_not_retried(store, task):
                raise invalid(why)
            reopen_task(store, task)
        self._leave_note(store, tasks)
        return Retried(len(tasks))

    async def _for_all_failed(self, caller: Caller, label: str, action: _Action) -> int:
        """Apply an action to the caller's failed tasks, a batch at a time, and sum its counts."""

        def step(cursor: str, store: Store) -> _Batch:
            queue = find_queue(store, caller.project, self.name)
            tasks = store.tasks.failed_after(queue.name, cursor, BATCH)
            parties = {queue.owner_id, *(task.asker_id for task in tasks)}
            accessible = {id for id in sorted(parties) if caller.can_access(store, id)}
            own = [task for task in tasks if accessible & {queue.owner_id, task.asker_id}]
            return _Batch(action(store, own), tasks[-1].id if len(tasks) == BATCH else "")

        total, cursor = 0, ""
        while True:
            keyed = evolve(self, key=self.key and f"{self.key} {label} {cursor}")
            batch = await keyed.commit(caller, partial(step, cursor), _Batch)
            total, cursor = total + batch.count, batch.cursor
            if not cursor:
                return total

    def _leave_note(self, store: Store, tasks: list[Task]) -> int:
        """Store any note with the tasks, and return how many they are."""
        for task in tasks if self.note.strip() else ():
            store.tasks.save(task, evolve(task, work=evolve(task.work, note=self.note)))
        return len(tasks)

    def _find_by_id(self, store: Store, caller: Caller) -> Task:
        """Return the task `request_id`. Raise if it is unknown or not the caller's to manage."""
        task = store.tasks.get(self.request_id)
        if task is None:
            advice = "`moot queue show NAME` lists a queue's tasks."
            why = f"There is no task {self.request_id[:80]!r}. {advice}"
            raise MootError("unknown-request", why)
        queue = store.queues.get(task.queue)
        assert queue
        check_owns_task(store, caller, queue, task)
        return task


def _prepare_queue(store: Store, name: str) -> None:
    """Do what is due before an idle queue gets work."""
    if queue := store.queues.get(name):
        begin_baseline(store, queue)
        open_tally(store, name)


def _reopen_what_can_run(store: Store, tasks: list[Task]) -> int:
    """Reopen failed tasks in their order, and return how many had to be skipped."""
    reopened = 0
    for task in tasks:
        if not _why_not_retried(store, task):
            if not reopened:
                _prepare_queue(store, task.queue)
            reopen_task(store, task)
            reopened += 1
    return len(tasks) - reopened


def _why_not_retried(store: Store, task: Task) -> str:
    """Return why a task cannot be retried, or "" if it can."""
    if task.state != "failed":
        return f"Task {task.number} ({task.id}) is {task.state}. Only a failed task is retried."
    if find_session_or_operator(store, task.asker_id) is None:
        return f"{in_text(task.asker_name)}, who asked it, was deleted. Add it anew."
    _, hopeless = classify_dependencies(store, store.tasks.unmet_dependencies([task.id])[task.id])
    advice = "Retry that one if it failed, or else add this one anew."
    return f"{hopeless[min(hopeless)]} {advice}" if hopeless else ""
