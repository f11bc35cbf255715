"""What happens when a timer that belongs to a queue or a task is due."""

from typing import get_args

from attrs import evolve

from ...storage.records import QueueTimerKind, Timer
from ...storage.store import Store
from ..sessions.context import Context
from ..supervisor.batches import BATCH, continue_if_full
from .answering import cancel_task, handle_lingering_worker
from .attempts import take_from_holder
from .dependencies import review_dependants
from .job_results import retry_job
from .workers import end_if_overdue, overdue_cause

KINDS = get_args(QueueTimerKind)


def handle_timer(context: Context, store: Store, timer: Timer) -> None:
    config = context.config
    match timer.kind:
        case "dependants":
            review_dependants(store, config, timer.key, beyond=timer.detail)
        case "task-delay":
            store.tasks.end_delay(timer.key, last_id=timer.detail)
        case "task-overdue":
            _end_hold(store, timer.key)
        case "worker-overdue" if queue := store.queues.get(timer.detail):
            end_if_overdue(store, config, queue, timer.key)
        case "worker-lingers":
            handle_lingering_worker(store, context, timer.key, task_id=timer.detail)
        case "job-retry":
            retry_job(store, context, timer.key)
        case "queue-back-off" if queue := store.queues.get(timer.key):
            store.queues.save(queue, evolve(queue, retry_at=0))
        case "asker-deleted":
            _cancel_tasks_from(store, timer.key)
        case _:
            pass


def _end_hold(store: Store, task_id: str) -> None:
    task = store.tasks.get(task_id)
    if task and (queue := store.queues.get(task.queue)):
        take_from_holder(store, task.id, "overdue", overdue_cause(queue, task.holder_name))


def _cancel_tasks_from(store: Store, asker_id: str) -> None:
    tasks = store.tasks.open_from(asker_id, BATCH)
    for task in tasks:
        cancel_task(store, task, "Its asker was deleted.")
    continue_if_full(store, tasks, "asker-deleted", asker_id)
