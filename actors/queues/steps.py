"""How a queue works, and the choice of its next step.

A task starts out `waiting`. It is ready once its delay is over and the requests that it comes after
are answered. Then it becomes `held` by a member (a session that joined the queue), by a worker (a
session that the queue starts for this one attempt), or by a script that called `queue.take`. An
answer makes it `done`, or `checking` while moot has yet to verify the work. Otherwise it ends as
`failed`, from where it can be retried, or as `cancelled`.

A held task is an ordinary request to its holder, so reminders, waits and deadlock detection apply
to it unchanged. Where the supervisor would tell an asker that no answer can come, it marks the task
as dropped instead, and so does a timeout. The queue then takes the task back: it waits again, or
fails if that was its last attempt. A spent budget uses up no attempt, and neither does a failure
of the agent (see `suspensions.py`).

The queue's actor keeps no state of its own. `next_step` reads the store and returns the most urgent
step, as a function that writes. The actor takes one step in each transaction, and then asks again.
So no write waits long behind a queue, and after a crash the queue simply goes on.
"""

from collections.abc import Callable
from functools import partial

from ...storage.queues import Queue
from ...storage.records import Timer
from ...storage.store import Store
from ...storage.tasks import Task
from ...storage.usage import meter_id
from ..sessions.transaction_context import Context
from ..supervisor.batches import BATCH, continue_if_full
from .adding import unpack_task_list
from .answering import cancel_task, handle_lingering_worker
from .attempts import hand_to_member, requeue_task, take_from_holder
from .baseline import start_baseline_step
from .circular_waits import CircularWaitSearch
from .dependencies import review_dependants
from .job_results import retry_job
from .landing import Step, landing_step
from .slots import remove_worktrees
from .stuck_detection import budget_step
from .suspensions import end_wait, lift_suspensions, outdated_suspensions
from .timeouts import end_if_overdue, overdue_cause
from .workers import (
    WorkerPlan,
    find_worker_blocker,
    has_room,
    plan_worker,
    retire_worker,
    start_worker,
)


def next_step(
    store: Store,
    context: Context,
    queue: Queue,
    waits: CircularWaitSearch,
    new_id: Callable[[], str],
) -> Step | None:
    """Return the queue's most urgent step as a function to call, or None if none is due."""
    if queue.workers and (finished := store.queues.find_finished_worker(queue.name)):
        return partial(retire_worker, store, context, queue, finished)
    if queue.held and (dropped := store.tasks.next_dropped(queue.name)):
        return partial(requeue_task, store, context.config, queue, dropped)
    if queue.workspace and (
        step := landing_step(store, context, queue) or start_baseline_step(store, context, queue)
    ):
        return step
    if outdated := outdated_suspensions(queue):
        return partial(lift_suspensions, store, queue, outdated)
    if step := budget_step(store, context.config, queue):
        return step
    if task := next_task(store, queue):
        member_id = store.queues.idle_member(queue.name, last_resort=task.holder_id)
        if member_id and (member := store.sessions.get(member_id)):
            return partial(hand_to_member, store, queue, task, member)
        if queue.workers and (plan := _plan_worker(store, context, queue, waits, task)):
            return lambda: start_worker(store, context, queue, plan, new_id())
    if queue.waiting and store.tasks.has_lists(queue.name):
        return lambda: unpack_task_list(store, context.config, store.tasks.take_list(queue.name))
    return _deletion_step(store, queue) if queue.is_deleted else None


def next_task(store: Store, queue: Queue) -> Task | None:
    """Return the task that is to start next, if any may start now."""
    return store.tasks.next_ready(queue.name) if queue.waiting and queue.may_start_tasks else None


def _plan_worker(
    store: Store, context: Context, queue: Queue, waits: CircularWaitSearch, first: Task
) -> WorkerPlan | None:
    """Return the next worker to start. Only an awaited task may exceed the worker limit."""
    workers = store.queues.taker_ids(queue.name, "worker")
    if not first.attempts and first.holder_id in workers:  # retried before its worker ended
        return None
    task = first
    if is_full := not has_room(store, queue, workers):
        task = _awaited_task(store, context, queue, workers) or waits.starved_task()
    if task is None or find_worker_blocker(store, context, queue):
        return None
    return plan_worker(store, queue, task, may_swap_task=not is_full)


def _awaited_task(store: Store, context: Context, queue: Queue, workers: list[str]) -> Task | None:
    """Return a ready task that one of the queue's own workers waits for, and so makes room for."""
    for worker in store.sessions.get_all(workers).values():
        if worker.id in context.open_waits.blocked or (worker.state == "awaiting" and worker.runs):
            own = store.tasks.open_from(worker.id, BATCH, queue.name)
            ready = [task for task in own if not (task.is_blocked or task.is_delayed)]
            if ready and all(task.state == "waiting" for task in own):
                return ready[0]
    return None


def _deletion_step(store: Store, queue: Queue) -> Step | None:
    """Return the next step in deleting a queue, or None while it has to wait."""
    slots = store.slots.of_queue(queue.name)
    if any(slot.stage == "landing" for slot in slots):  # its asker has to learn whether it landed
        return None
    if tasks := store.tasks.oldest(queue.name, BATCH):
        return partial(_remove_tasks, store, tasks)
    if store.queues.taker_ids(queue.name, "worker") or any(slot.is_busy for slot in slots):
        return None  # their runs are still ending
    return partial(_remove_queue, store, queue)


def _remove_queue(store: Store, queue: Queue) -> None:
    remove_worktrees(store, queue)
    store.queues.remove(queue.name)
    store.meters.remove_queue(queue.name)
    store.timers.set("budget", meter_id("queue", queue.name))  # its workers' children go free


def _remove_tasks(store: Store, tasks: list[Task]) -> None:
    """Remove a deleted queue's tasks, after cancelling those that are not done or cancelled."""
    for task in tasks:
        if task.state not in ("done", "cancelled"):
            cancel_task(store, task, "Its queue was deleted.")
    store.tasks.remove(tasks)


def handle_timer(context: Context, store: Store, timer: Timer) -> None:
    """Take the step that a due timer of a queue or a task stands for."""
    config = context.config
    match timer.kind:
        case "dependants":
            review_dependants(store, config, timer.key, beyond=timer.detail)
        case "task-delay":
            store.tasks.end_delay(timer.key, last_id=timer.detail)
        case "task-overdue":
            task = store.tasks.get(timer.key)
            if task and (queue := store.queues.get(task.queue)):
                take_from_holder(store, task.id, "overdue", overdue_cause(queue, task.holder_name))
        case "worker-overdue" if queue := store.queues.get(timer.detail):
            end_if_overdue(store, config, queue, timer.key)
        case "worker-lingers":
            handle_lingering_worker(store, context, timer.key, task_id=timer.detail)
        case "job-retry":
            retry_job(store, context, timer.key)
        case "queue-back-off" if queue := store.queues.get(timer.detail):
            end_wait(store, queue, timer.key)
        case "asker-deleted":
            tasks = store.tasks.open_from(timer.key, BATCH)
            for task in tasks:
                cancel_task(store, task, "Its asker was deleted.")
            continue_if_full(store, tasks, "asker-deleted", timer.key)
        case _:
            pass
