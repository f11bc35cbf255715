"""Queues and tasks as callers see them."""

from typing import Literal

from attrs import evolve, fields_dict, frozen

from ...storage.database import timestamp
from ...storage.project_names import MarkedText, Name
from ...storage.queues import Agent, Queue, Suspension
from ...storage.store import Store
from ...storage.tasks import RefusedCall, Size, Task, TaskState, Texts
from ...storage.usage import Spending, meter_id
from ..sessions.budgets import BudgetInfo, budget_of
from ..supervisor.failures import with_last_words
from .suspensions import describe, resumes_at


@frozen
class BaselineInfo:
    """How a coding queue's trial of its set-up and check stands, before a night's first task.

    `uncommitted` counts the changed files in the user's checkout, which workers do not see.
    """

    state: Literal["opening", "setup", "check", "passed", "failed"]
    uncommitted: int = 0
    detail: str = ""
    output: str = ""


@frozen
class SuspensionInfo:
    """An agent that gets none of a queue's tasks for now, on a `host` if the queue has any.

    `kind` is that of its failure. It is tried again at `retry_at`, unless the queue has paused. For
    those who may read the workers' logs, `cause` ends with the agent's own last words.
    """

    kind: str
    cause: MarkedText
    since: str
    agent: str = ""
    host: str = ""
    retry_at: str = ""


@frozen
class QueueInfo:
    """A queue, with how many of its tasks are in each state. `run_timeout` is in seconds.

    `over_budget` says that a spent budget has stopped it. Only `queue.create` and `queue.show`
    give its `usage` and its `budget`. `queue.resume` gives a `warning` if a budget is spent.

    A coding queue has a `branch` in the repository at `folder`. Each of its `done` tasks has
    `landed` there or was `unchanged`, and it is `unchecked` without a check. Its `check`, its
    `setup` and their output are shown only to those who may read its workers' logs.
    `existed` says that `queue.create` made nothing new.

    Its `fallbacks` take over from an agent that is among its `suspensions`. While that leaves no
    agent, `retry_at` is the time of the next try.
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
    provider_error: MarkedText = ""
    retry_at: str = ""
    over_budget: bool = False
    usage: Spending | None = None
    budget: BudgetInfo | None = None
    hosts: tuple[str, ...] = ()
    checking: int = 0
    landed: int = 0
    unchanged: int = 0
    branch: str = ""
    base: str = ""
    remote: str = ""
    folder: str = ""
    unchecked: bool = False
    check: str = ""
    setup: str = ""
    baseline: BaselineInfo | None = None
    existed: bool = False
    fallbacks: tuple[Agent, ...] = ()
    suspensions: tuple[SuspensionInfo, ...] = ()
    warning: MarkedText = ""


@frozen
class TaskInfo:
    """`holder` has it, or had it last if it is settled. `tries` says what became of each that
    gave no answer. `answer` is shown to its asker, the queue's maker and their ancestors.
    With `awaits_approval`, its holder waits for a person to allow a tool call.

    In a coding queue, `commit` is the one with which it landed, and `size` is that of its latest
    change. `ignored` has its new files that git left out. `output` is the end of a failed check's.
    That, the `refused` calls and the worker's last words at the end of `cause` are shown with the
    answer, but not to a viewer.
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
    cause: MarkedText = ""
    tries: tuple[MarkedText, ...] = ()
    blocked: bool = False
    delayed: bool = False
    number: int = 0
    commit: str = ""
    size: Size | None = None
    ignored: tuple[str, ...] = ()
    output: str = ""
    refused: tuple[RefusedCall, ...] = ()
    awaits_approval: bool = False


_COPIED_FROM_QUEUE = (fields_dict(Queue).keys() & fields_dict(QueueInfo).keys()) - {
    "baseline",
    "suspensions",
}
_COPIED_FROM_TASK = (fields_dict(Task).keys() & fields_dict(TaskInfo).keys()) - {"cause"}


def queue_info(queue: Queue, *, with_commands: bool = False) -> QueueInfo:
    """Describe a queue. `with_commands` adds its check and set-up, and what was printed."""
    values = {name: getattr(queue, name) for name in _COPIED_FROM_QUEUE}
    values["over_budget"] = bool(queue.over_budget)
    if suspensions := describe_suspensions(queue, with_output=with_commands):
        values["suspensions"] = suspensions
        errors = (each for each in queue.suspensions if each.error and each.is_in_force)
        values["provider_error"] = next((describe(queue, each) for each in errors), "")
        values["retry_at"] = _retry_time(queue, resumes_at(queue))
    info = QueueInfo(**values, paused=queue.is_paused)
    workspace, baseline = queue.workspace, queue.baseline
    if not (workspace and baseline):
        return evolve(info, landed=0)  # it may have been a coding queue once
    output = baseline.output if with_commands else ""
    return evolve(
        info,
        unchanged=queue.done - queue.landed,
        branch=workspace.branch,
        base=workspace.base.removeprefix("refs/heads/"),
        remote=workspace.remote,
        folder=workspace.folder,
        unchecked=not workspace.check,
        check=workspace.check if with_commands else "",
        setup=workspace.setup if with_commands else "",
        baseline=BaselineInfo(baseline.state, baseline.uncommitted, baseline.detail, output),
    )


def describe_suspensions(queue: Queue, *, with_output: bool) -> tuple[SuspensionInfo, ...]:
    def info(each: Suspension) -> SuspensionInfo:
        cause = with_last_words(describe(queue, each), each.last_words if with_output else "")
        retry_at = _retry_time(queue, each.retry_at)
        return SuspensionInfo(each.kind, cause, each.since, each.agent.name, each.host, retry_at)

    return tuple(info(each) for each in queue.suspensions if each.is_in_force)


def _retry_time(queue: Queue, wall_time: float) -> str:
    return timestamp(wall_time) if wall_time and not queue.is_paused else ""


def queue_with_usage(store: Store, queue: Queue, *, with_commands: bool = False) -> QueueInfo:
    meter = store.meters.get(meter_id("queue", queue.name))
    budget = meter.budget and budget_of(meter, store.queues.template(queue.name))
    usage = meter.spending if meter.spending.runs else None
    return evolve(queue_info(queue, with_commands=with_commands), usage=usage, budget=budget)


def task_info(task: Task, texts: Texts, *, with_answer: bool, with_output: bool) -> TaskInfo:
    is_waiting, work = task.state == "waiting", task.work
    return TaskInfo(
        **{name: getattr(task, name) for name in _COPIED_FROM_TASK},
        request_id=task.id,
        cause=with_last_words(task.cause, work.last_words if with_output else ""),
        holder="" if is_waiting else task.holder_name,
        answer=texts.answer if with_answer and task.state == "done" else None,
        excerpt=texts.body,
        asker=task.asker_name,
        blocked=is_waiting and task.is_blocked,
        delayed=is_waiting and task.is_delayed,
        commit=task.commit_id,
        size=work.size if work.size.files else None,
        ignored=work.ignored if with_answer else (),
        output=work.output if with_output else "",
        refused=work.refused if with_output else (),
    )
