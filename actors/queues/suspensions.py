"""Suspensions: how a queue stops giving work to an agent that fails, and who is blamed for that.

A queue's workers run one of its agents on one of its hosts. Each such pair is suspended by itself,
for as long as `supervisor/failures.py` says, and meanwhile the others take the tasks. If every pair
needs a person, the queue pauses. A suspension ends when a worker that started during it answers.

A task that meets such a failure is *excused*: it goes back without losing an attempt. But a task
can also be the cause, and must not then stop the others for ever. So:

- A retry is made with another task where there is one. A task that has crashed waits with its last
  attempt until others have been tried.
- A task that has been part of several suspensions of one pair is no longer excused, unless the
  failure is one that no task can cause.

A worker that exits at once with an error, and no more is known, may have been killed by its task or
by a broken command. Such a *sudden exit* uses an attempt. If three different tasks meet one with no
answer in between, the workers are taken to be broken, and those attempts are returned.
"""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.project_names import in_text
from ...storage.queues import Agent, Queue, Suspension
from ...storage.records import Session, StoredFailure
from ...storage.store import Store
from ...storage.tasks import AgentOnHost, Excuse, Task
from ..base.validation import in_command
from ..supervisor.failures import RESPONSES, Failure
from ..supervisor.loop_guard import send_system_message

_TASKS_THAT_SHOW_A_BROKEN_COMMAND = 3
_TASKS_THAT_LEAVE_NO_DOUBT = 8
# For how many retries a task's dying workers are excused, in its first and its second suspension.
_RETRIES_EXCUSED = {1: 4, 2: 1}
_SUSPENSIONS_EXCUSED = 5  # after provider errors
_TASKS_REMEMBERED = 100
_SECONDS_UNTIL_RECHECK = 900  # of an agent that needs a person, while others do the work


class Ruling(NamedTuple):
    """Whether a task keeps its attempt, and the ids of the tasks that get one back, once each."""

    task: Task
    is_excused: bool
    refunds: Sequence[str] = ()


def agents_of(queue: Queue, template: Session) -> tuple[Agent, ...]:
    """Return a queue's agents, the preferred one first. A plain command is one without a name."""
    return (Agent(template.agent, template.model), *queue.fallbacks)


def _find(queue: Queue, agent: Agent, host: str) -> Suspension | None:
    return next((s for s in queue.suspensions if (s.agent, s.host) == (agent, host)), None)


def usable_agent(queue: Queue, agents: Sequence[Agent], host: str) -> Agent | None:
    """Return the first agent that may take a task on a host now, or None."""
    for agent in agents:
        suspension = _find(queue, agent, host)
        if not (suspension and suspension.retry_at):
            return agent
        if _keeps_next_agent_waiting(suspension):
            break
    return None


def _keeps_next_agent_waiting(suspension: Suspension) -> bool:
    return suspension.failures < RESPONSES[suspension.kind].next_agent_from


def is_back_soon(queue: Queue, host: str) -> bool:
    """Return whether a host has an agent whose failure is so far taken to be a passing one."""
    here = (each for each in queue.suspensions if each.host == host and each.retry_at)
    return any(map(_keeps_next_agent_waiting, here))


def resumes_at(queue: Queue) -> float:
    """Return the wall-clock time of the next retry if no worker can start before it, or else 0."""
    waiting = [each for each in queue.suspensions if each.retry_at]
    for host in queue.hosts or ("",):
        here = [each for each in waiting if each.host == host]
        if len(here) <= len(queue.fallbacks) and not is_back_soon(queue, host):
            return 0
    return min(each.retry_at for each in waiting)


def task_for_retry(store: Store, queue: Queue, agent: Agent, host: str, first: Task) -> Task:
    """Return the ready task that an agent has not failed at, or else the one that it tried first.

    `first` is the task whose turn it is. It keeps its turn unless another's outcome would show
    whether the task or the agent is at fault.
    """
    suspension = _find(queue, agent, host)
    if suspension is None or first.id not in suspension.task_ids:
        return first
    if not suspension.failures:
        keeps_its_turn = first.attempts + 1 < queue.attempts
    elif suspension.kind == "provider":
        keeps_its_turn = suspension.failures == 1
    else:
        keeps_its_turn = suspension.kind != "workers"
    if keeps_its_turn:
        return first
    latest = {id: index for index, id in enumerate(suspension.task_ids)}
    ready = store.tasks.first_ready(queue.name, len(latest) + 1)
    return min(ready, key=lambda task: latest.get(task.id, -1))


def was_started_by(store: Store, queue: Queue, holder: Session) -> bool:
    """Return whether a task's former holder was a worker, though it is no longer listed as one.

    A worker's child works for the same queue, and may be a member of it.
    """
    if holder.works_for[-1:] != (queue.name,):
        return False
    parent = store.sessions.get(holder.parent_id)
    return parent is None or parent.works_for != holder.works_for


def record_failure(store: Store, queue: Queue, worker: Session, task: Task) -> Ruling:
    """Count a worker's failure against its agent and host, and decide whether its task pays."""
    is_sudden, agent = worker.failure == "sudden-exit", Agent(worker.agent, worker.model)
    if worker.created_at < queue.resumed_at:  # it had the key or the settings of before
        return Ruling(task, is_excused=not is_sudden)
    first = Suspension(agent, worker.host, store.stamp, id=worker.id)
    before = _find(queue, agent, worker.host) or first
    after = evolve(before, task_ids=(*before.task_ids, task.id)[-_TASKS_REMEMBERED:])
    excuse, refunds = Excuse(worker.failure, AgentOnHost(agent, worker.host), before.id), ()
    if not _is_excused(worker, task, excuse, before):
        if before.failures:  # so that the next retry is made with another task
            _save(store, queue, after)
        return Ruling(task, is_excused=False)
    if is_sudden and not (before.failures and before.kind == "workers"):
        charged = (*before.charged_ids, task.id)[-_TASKS_REMEMBERED:]
        if len(set(charged)) < _TASKS_THAT_SHOW_A_BROKEN_COMMAND:
            _save(store, queue, evolve(after, charged_ids=charged))
            return Ruling(task, is_excused=False)
        refunds, after = before.charged_ids, evolve(after, charged_ids=())
    # Workers that fail together count once, unless a later one knows of a lasting cause.
    is_worse = worker.failure in ("usage-limit", "account") and worker.failure != before.kind
    if is_worse or not before.retry_at:
        after = _suspend(store, after, worker)
    _pause_if_all_need_a_person(store, _save(store, queue, after))
    task = with_excuse(task, excuse) if may_be_caused_by_a_task(worker) else task
    return Ruling(task, is_excused=True, refunds=refunds)


def with_excuse(task: Task, *excuses: Excuse) -> Task:
    known = tuple(dict.fromkeys([*task.work.excuses, *excuses]))
    return evolve(task, work=evolve(task.work, excuses=known))


def _is_excused(worker: Session, task: Task, excuse: Excuse, before: Suspension) -> bool:
    """Return whether a failure may still be taken not to be the task's own doing."""
    # The earlier suspensions of the same agent and host have each ended with another task's answer.
    excuses = {*task.work.excuses, excuse}
    alike = [each for each in excuses if (each.failure, each.of) == (excuse.failure, excuse.of)]
    if worker.failure not in ("workers", "sudden-exit"):
        return len(alike) <= _SUSPENSIONS_EXCUSED or not may_be_caused_by_a_task(worker)
    has_met_many = len(set(before.task_ids)) >= _TASKS_THAT_LEAVE_NO_DOUBT
    if len(alike) == 1 and (worker.failure == "workers" or has_met_many):
        return True
    if len(alike) not in _RETRIES_EXCUSED:
        return False
    is_new, has_been_counted = excuse not in task.work.excuses, bool(before.retry_at)
    return is_new or has_been_counted or before.failures < _RETRIES_EXCUSED[len(alike)]


def may_be_caused_by_a_task(holder: Session) -> bool:
    """Return whether a session's failure is one that an unlucky task could cause every time."""
    is_general = holder.failure in ("usage-limit", "account")
    return not is_general and holder.provider_error != "rate-limit"


def _suspend(store: Store, suspension: Suspension, worker: Session) -> Suspension:
    """Return a suspension with one more failure, and the time of its next retry."""
    kind: StoredFailure = "workers" if worker.failure == "sudden-exit" else worker.failure
    if kind != suspension.kind or not suspension.failures:
        suspension = evolve(suspension, kind=kind, failures=0, since=store.stamp)
    failure = Failure(kind, worker.provider_error, worker.resets_at)
    delay = failure.retry_delay(suspension.failures + 1, store.wall_time)
    prefix = "different tasks die at once: " if worker.failure == "sudden-exit" else ""
    return evolve(
        suspension,
        failures=suspension.failures + 1,
        error=failure.error,
        cause=prefix + worker.cause,
        last_words=worker.last_words,
        needs_person=not delay,
        retry_at=store.wall_time + (delay or _SECONDS_UNTIL_RECHECK),
    )


def _save(store: Store, queue: Queue, suspension: Suspension) -> Queue:
    """Store a new or changed suspension, with the timer that ends its wait."""
    before = _find(queue, suspension.agent, suspension.host)
    if suspension.retry_at and not (before and before.retry_at == suspension.retry_at):
        delay = suspension.retry_at - store.wall_time
        store.timers.set("queue-back-off", _timer_key(queue, suspension), delay, queue.name)
    others = (each for each in queue.suspensions if each != before)
    store.queues.save(queue, queue := evolve(queue, suspensions=(*others, suspension)))
    return queue


def _timer_key(queue: Queue, suspension: Suspension) -> str:
    return " ".join((queue.name, suspension.agent.name, suspension.agent.model, suspension.host))


def all_need_a_person(queue: Queue) -> bool:
    """Return whether each of a queue's agents is suspended on each host until a person acts."""
    stuck = sum(each.needs_person for each in queue.suspensions)
    return stuck >= (1 + len(queue.fallbacks)) * max(1, len(queue.hosts))


def _pause_if_all_need_a_person(store: Store, queue: Queue) -> None:
    if not all(each.retry_at for each in queue.suspensions):  # a retry may be succeeding
        return
    if queue.is_paused or not all_need_a_person(queue):
        return
    stuck = [each for each in queue.suspensions if each.needs_person]
    store.queues.save(queue, evolve(queue, is_paused=True))
    send_system_message(
        store,
        queue.owner_id if store.sessions.get(queue.owner_id) else OPERATOR,
        f"The queue {in_text(queue.name)} has paused. {describe(queue, stuck[-1])} "
        f"To go on: moot queue resume {in_command(queue.name)}",
    )


def end_wait(store: Store, queue: Queue, timer_key: str) -> None:
    """Let a suspended agent try again, because its timer is due."""
    for suspension in queue.suspensions:
        if _timer_key(queue, suspension) == timer_key:
            _save(store, queue, evolve(suspension, retry_at=0, retried_at=store.now))


def record_answer(store: Store, queue: Queue, worker: Session) -> None:
    """End the suspension of a worker's agent and host, unless the worker is older than that."""
    suspension = _find(queue, Agent(worker.agent, worker.model), worker.host)
    if suspension and (not suspension.failures or worker.created_at > suspension.since):
        lift_suspensions(store, queue, [suspension])


def outdated_suspensions(queue: Queue) -> list[Suspension]:
    """Return the suspensions that an idle queue should forget, so that new tasks start afresh."""
    if queue.waiting or queue.under_way:
        return []
    return [
        each
        for each in queue.suspensions
        if not (each.needs_person or (each.kind == "usage-limit" and each.retry_at))
    ]


def lift_suspensions(store: Store, queue: Queue, only: Sequence[Suspension] = ()) -> None:
    """End `only` some of a queue's suspensions, or else all, because a person has acted."""
    lifted = only or queue.suspensions
    for suspension in lifted:
        store.timers.cancel("queue-back-off", _timer_key(queue, suspension))
    rest = tuple(each for each in queue.suspensions if each not in lifted)
    resumed_at = queue.resumed_at if only else store.stamp
    store.queues.save(queue, evolve(queue, suspensions=rest, resumed_at=resumed_at))


def describe(queue: Queue, suspension: Suspension) -> str:
    """Return the sentence that says which agent gets no tasks, and why."""
    where = suspension.host and f" on {suspension.host}"
    who = suspension.agent.name or "The command"
    return f"{who}{where} gets no tasks of {in_text(queue.name)} for now: {suspension.cause}."
