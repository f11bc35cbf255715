"""Queues and tasks as callers see them."""

from attrs import evolve, frozen

from ...storage.database import timestamp
from ...storage.naming import Name, Wording
from ...storage.queues import Queue
from ...storage.store import Store
from ...storage.tasks import Task, TaskState, Texts
from ...storage.usage import Spending, meter_id
from ..sessions.budgets import BudgetInfo, budget_of


@frozen
class QueueInfo:
    """A queue, with how many of its tasks are in each state. `run_timeout` is in seconds.

    `over_budget` says that a spent budget has stopped it. Only `queue.create` and `queue.show`
    give its `usage` and its `budget`.
    """

    name: Name
    workers: int
    attempts: int
    run_timeout: float
    paused: bool
    waiting: int
    held: int
    done: int
    failed: int
    cancelled: int
    created_at: str
    provider_error: Wording = ""
    retry_at: str = ""
    over_budget: bool = False
    usage: Spending | None = None
    budget: BudgetInfo | None = None
    hosts: tuple[str, ...] = ()


@frozen
class TaskInfo:
    """`holder` has it, or had it last if it is settled. `tries` says what became of each that
    gave no answer. `answer` is shown to its asker, the queue's maker and their ancestors.
    """

    request_id: str
    state: TaskState
    holder: Name
    attempts: int
    answer: str | None
    excerpt: str
    asker: Name
    created_at: str
    started_at: str = ""
    settled_at: str = ""
    cause: Wording = ""
    tries: tuple[Wording, ...] = ()
    blocked: bool = False
    delayed: bool = False


def queue_info(queue: Queue) -> QueueInfo:
    return QueueInfo(
        queue.name,
        queue.workers,
        queue.attempts,
        queue.run_timeout,
        queue.is_paused,
        queue.waiting,
        queue.held,
        queue.done,
        queue.failed,
        queue.cancelled,
        queue.created_at,
        queue.provider_error,
        timestamp(queue.retry_at) if queue.retry_at else "",
        bool(queue.over_budget),
        hosts=queue.hosts,
    )


def queue_with_usage(store: Store, queue: Queue) -> QueueInfo:
    meter = store.meters.get(meter_id("queue", queue.name))
    budget = meter.budget and budget_of(meter, store.queues.template(queue.name))
    usage = meter.spending if meter.spending.runs else None
    return evolve(queue_info(queue), usage=usage, budget=budget)


def task_info(task: Task, texts: Texts, *, with_answer: bool) -> TaskInfo:
    is_waiting = task.state == "waiting"
    return TaskInfo(
        task.id,
        task.state,
        "" if is_waiting else task.holder_name,
        task.attempts,
        texts.answer if with_answer and task.state == "done" else None,
        texts.body,
        task.asker_name,
        task.created_at,
        task.started_at,
        task.settled_at,
        task.cause,
        task.tries,
        blocked=is_waiting and task.is_blocked,
        delayed=is_waiting and task.is_delayed,
    )
