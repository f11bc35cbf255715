"""Why a queue is stuck, and the notices of that: no taker, a dead end, or a spent budget."""

from collections.abc import Callable
from functools import partial

from attrs import evolve

from ...storage.queues import Queue
from ...storage.records import BudgetStop
from ...storage.slots import Slot
from ...storage.store import Store
from ...storage.usage import meter_id
from ..base.backoff import is_persistent
from ..config.settings import Config, seconds
from ..sessions.transaction_context import Context
from ..supervisor.batches import BATCH
from ..supervisor.blockers import ACCURATE, Blocker, Why, over_budget
from ..supervisor.notices import block_requests
from .budgets import find_budget_stop
from .suspensions import describe, resumes_at
from .workers import find_host_blocker, find_worker_blocker

CIRCULAR_WAIT = "circular-wait"

_SHORTEST_ALARM_SECONDS = 0.001
_LASTING = 6  # failures in a row, which take two minutes

HasScripts = Callable[[str], bool]  # whether a script is blocked in `queue.take` on a queue


def find_taker_blocker(
    store: Store, context: Context, queue: Queue, has_scripts: HasScripts
) -> Blocker | None:
    """Return why nobody would take a task that is ready, or None if somebody would."""
    if queue.is_paused:
        why = " ".join(describe(queue, each) for each in queue.suspensions if each.needs_person)
        if not why and queue.baseline and queue.baseline.state == "failed":
            why = f"{queue.baseline.detail} That was before any task's change."
        return Why.PAUSED.about(queue.name, f" {why}".rstrip())
    if stop := queue.budget_stop:
        return over_budget("queue", queue.name, stop)
    if has_scripts(queue.name) or store.queues.available_members(queue.name):
        return None
    if queue.workers:
        return find_worker_blocker(store, context, queue) or _find_broken_workers(queue)
    return Why.NO_TAKERS.about(queue.name)


def _find_broken_workers(queue: Queue) -> Blocker | None:
    """Return a blocker if all of a queue's workers have been broken for minutes."""
    lasting = [s for s in queue.suspensions if s.kind == "workers" and s.failures >= _LASTING]
    if lasting and len(lasting) == len(queue.suspensions) and resumes_at(queue):
        return Why.WORKERS_BROKEN.about(queue.name, describe(queue, lasting[0]))
    return None


def worktree_failure(store: Store, queue: Queue) -> str:
    """Return why one of a queue's worktrees cannot go on, or "" if all can."""
    slots = store.slots.of_queue(queue.name) if queue.workspace else ()
    return next((slot.problem for slot in slots if slot.problem), "")


def _why_worktrees_are_stuck(store: Store, queue: Queue) -> str:
    """Return why a queue's worktrees cannot go on, if all that are in use have halted."""
    slots = [slot for slot in store.slots.of_queue(queue.name) if slot.is_busy]
    waits_for_others = ("queued", "passed", "rejected")
    for slot in slots:
        is_retrying = slot.errors and slot.job_id
        if slot.stage not in waits_for_others and (is_retrying or not is_halted(slot)):
            return ""
    return worktree_failure(store, queue)


def is_halted(slot: Slot) -> bool:
    """Return whether a slot's failure has lasted long enough to need a person."""
    return slot.stage == "blocked" or is_persistent(slot.errors)


def circular_wait_cause(queue: Queue) -> str:
    """Return the `cause` of the blocker that reports a circle of waits in this queue."""
    return f"{CIRCULAR_WAIT} {queue.name}"


def why_stuck(store: Store, context: Context, queue: Queue, has_scripts: HasScripts) -> str:
    """Return why nothing more can happen in a queue, or "" while something still can."""
    if queue.waiting and (told := store.requests.blocker_caused_by(circular_wait_cause(queue))):
        return f"{told.request_id} cannot start. {told.detail}"
    blocker = _find_queue_blocker(store, context, queue, has_scripts)
    return blocker.detail if blocker else ""


def _find_queue_blocker(
    store: Store, context: Context, queue: Queue, has_scripts: HasScripts
) -> Blocker | None:
    """Return why a queue's tasks have nobody to take them, or wait for answers that cannot come."""
    if queue.under_way and len(queue.hosts) == 1 and (blocker := find_host_blocker(store, queue)):
        return blocker  # its workers keep their tasks, but may never come back
    if queue.workspace and (why := _why_worktrees_are_stuck(store, queue)):
        return Blocker("unattended", why)
    queues = [queue]
    for reached in queues:
        if reached.under_way or not reached.waiting or store.tasks.has_lists(reached.name):
            continue
        if blocker := find_taker_blocker(store, context, reached, has_scripts):
            return blocker if reached is queue else Why.OTHER_QUEUE.about(note=blocker.detail)
        task = store.tasks.first_blocked(reached.name)
        if task is None or store.tasks.next_ready(reached.name):
            continue
        lacking = store.tasks.unmet_dependencies([task.id])[task.id]
        for id, blockers in store.requests.blockers(lacking).items():
            if dead_end := next((o for o in blockers if o.reason in ACCURATE), None):
                # This goes into alerts, and a failed task's cause may be its holder's own words.
                why = "It has failed." if dead_end.reason == "gave-up" else dead_end.detail
                return Why.DEPENDENCY.about(note=why, task=task.id, request=id)
        names = {other.queue for other in store.tasks.get_all(lacking).values() if other.is_open}
        names -= {known.name for known in queues}
        queues += filter(None, map(store.queues.get, sorted(names)))
    return None


def grace_left(store: Store, context: Context, queue: Queue) -> float:
    """Return the seconds until askers may be warned. Takers may arrive just after the tasks."""
    if not queue.waiting:
        return 0
    left = queue.changed_at + seconds(context.config.liveness.grace) - store.now
    return max(left, _SHORTEST_ALARM_SECONDS) if left > 0 else 0


def warning_step(
    store: Store, context: Context, queue: Queue, has_scripts: HasScripts
) -> Callable[[], None] | None:
    """Return the step that warns the askers of a stuck queue, or clears an outdated warning.

    The asker of the next task, and anyone blocked on another task, is told once for each blocker.
    """
    if queue.over_budget:  # its askers already have a notice of that
        return None
    cause, find = f"unattended {queue.name}", partial(_find_queue_blocker, store, context, queue)
    blocker = find(has_scripts)
    if told := store.requests.blocker_caused_by(cause):
        # A script that only polls, and takes nothing, does not end the blocker.
        current = filter(None, (blocker, find(lambda _: False)))
        if all(told.detail != each.detail for each in current):
            return partial(store.requests.clear_blockers_caused_by, cause)
    if not blocker or (not queue.under_way and grace_left(store, context, queue)):
        return None
    first = store.tasks.next_ready(queue.name) or store.tasks.first_blocked(queue.name)
    awaited = store.tasks.get_all([id for ids in context.open_waits.blocked.values() for id in ids])
    tasks = filter(None, [first, *awaited.values()])
    ids = {task.id for task in tasks if (task.queue, task.state) == (queue.name, "waiting")}
    untold = sorted(id for id, known in store.requests.blockers(ids).items() if not known)
    requests = list(store.requests.get_all(untold[:BATCH]).values())
    tell = partial(block_requests, store, context.config, requests, evolve(blocker, cause=cause))
    return tell if requests else None


def budget_step(store: Store, config: Config, queue: Queue) -> Callable[[], None] | None:
    """Return the step that stops or restarts a queue for its budget, or that tells its askers."""
    stop = find_budget_stop(store, config, queue) if queue.waiting else None
    if stop != queue.budget_stop:
        return partial(_record_budget_stop, store, queue, stop)
    cause = meter_id("queue", queue.name)
    if stop and (ids := store.tasks.first_of_each_untold_asker(queue.name, cause, BATCH)):
        tasks = list(store.requests.get_all(ids).values())
        blocker = evolve(over_budget("queue", queue.name, stop), cause=cause)
        return partial(block_requests, store, config, tasks, blocker)
    return None


def _record_budget_stop(store: Store, queue: Queue, stop: BudgetStop | None) -> None:
    meter, unreported = stop or BudgetStop("")
    store.meters.begin_occurrence(meter)
    store.queues.save(queue, evolve(queue, over_budget=meter, unreported=unreported))
    store.requests.clear_blockers_caused_by(meter_id("queue", queue.name))
