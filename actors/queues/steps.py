"""The one place that decides what a queue does next. Deciding only reads; a step writes."""

from collections.abc import Callable
from functools import partial

from ...storage.queues import Queue
from ...storage.store import Store
from ...storage.tasks import Task
from ...storage.usage import meter_id
from ..sessions.context import Context
from ..supervisor.batches import BATCH
from .adding import unpack_task_list
from .answering import cancel_task
from .attempts import hand_to_member, requeue_task
from .baseline import baseline_step
from .budgets import step_for_budget
from .circular_waits import CircularWaitSearch
from .landing import landing_step
from .slots import remove_worktrees
from .workers import find_worker_blocker, has_room, retire_worker, start_worker

Step = Callable[[], None]


def next_step(
    store: Store,
    context: Context,
    queue: Queue,
    waits: CircularWaitSearch,
    new_id: Callable[[], str],
) -> Step | None:
    if queue.workers and (spent := store.queues.find_finished_worker(queue.name)):
        return partial(retire_worker, store, context, queue, spent)
    if queue.held and (dropped := store.tasks.next_dropped(queue.name)):
        return partial(requeue_task, store, context.config, queue, dropped)
    if queue.workspace and (
        step := landing_step(store, context, queue) or baseline_step(store, context, queue)
    ):
        return step
    if step := step_for_budget(store, context.config, queue):
        return step
    if task := next_task(store, queue):
        member_id = store.queues.idle_member(queue.name, last_resort=task.holder_id)
        if member_id and (member := store.sessions.get(member_id)):
            return partial(hand_to_member, store, queue, task, member)
        if queue.workers and (chosen := _task_for_a_worker(store, context, queue, waits, task)):
            return lambda: start_worker(store, context, queue, chosen, new_id())
    if queue.waiting and store.tasks.has_lists(queue.name):
        return lambda: unpack_task_list(store, context.config, store.tasks.take_list(queue.name))
    return _step_of_deletion(store, queue) if queue.is_deleted else None


def next_task(store: Store, queue: Queue) -> Task | None:
    """The one that is to start next, if any may start now."""
    return store.tasks.next_ready(queue.name) if queue.waiting and queue.may_start_tasks else None


def _task_for_a_worker(
    store: Store, context: Context, queue: Queue, waits: CircularWaitSearch, first: Task
) -> Task | None:
    workers = store.queues.taker_ids(queue.name, "worker")
    if not first.attempts and first.holder_id in workers:  # it was retried before that had gone
        return None
    task = first
    if not has_room(store, queue, workers):
        task = _awaited_task(store, context, queue, workers) or waits.starved_task()
    return None if task is None or find_worker_blocker(store, context, queue) else task


def _awaited_task(store: Store, context: Context, queue: Queue, workers: list[str]) -> Task | None:
    """A worker that waits for tasks in its own queue lends them its place, or none would start."""
    for worker in store.sessions.get_all(workers).values():
        if worker.id in context.open_waits.blocked or (worker.state == "awaiting" and worker.runs):
            own = store.tasks.open_from(worker.id, BATCH, queue.name)
            ready = [task for task in own if not (task.is_blocked or task.is_delayed)]
            if ready and all(task.state == "waiting" for task in own):
                return ready[0]
    return None


def _step_of_deletion(store: Store, queue: Queue) -> Step | None:
    slots = store.slots.of(queue.name)
    if any(slot.stage == "landing" for slot in slots):  # its asker has to learn whether it landed
        return None
    if tasks := store.tasks.oldest(queue.name, BATCH):
        return partial(_remove_tasks, store, tasks)
    if store.queues.taker_ids(queue.name, "worker") or any(slot.is_busy for slot in slots):
        return None  # their runs are still ending
    return partial(_remove, store, queue)


def _remove(store: Store, queue: Queue) -> None:
    remove_worktrees(store, queue)
    store.queues.remove(queue.name)
    store.meters.remove_queue(queue.name)
    store.timers.set("budget", meter_id("queue", queue.name))  # its workers' children go free


def _remove_tasks(store: Store, tasks: list[Task]) -> None:
    for task in tasks:
        if task.state not in ("done", "cancelled"):
            cancel_task(store, task, "Its queue was deleted.")
    store.tasks.remove(tasks)
