"""The headless children that a queue starts, one for each try at a task, and their ends."""

from collections.abc import Collection

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.project_names import in_text, local, project_of, stored
from ...storage.queues import Queue, Taker
from ...storage.records import Session, Worktree
from ...storage.store import Store
from ...storage.tasks import Task
from ..base.limits import NAME_CHARACTERS
from ..base.units import format_duration
from ..config.settings import Config
from ..sessions import events, state_changes
from ..sessions.context import Context
from ..sessions.state_changes import end_unless_revived
from ..supervisor.blockers import Blocker, Why, why_host_is_unavailable
from .answering import settle_after_run
from .attempts import start_attempt, take_from_holder
from .budgets import parent_of_workers
from .slots import enter_stage, free_slot_on


def find_worker_blocker(store: Store, context: Context, queue: Queue) -> Blocker | None:
    """Return why a queue with workers cannot start any, or None if it can."""
    if queue.owner_id != OPERATOR:
        owner = store.sessions.get(queue.owner_id)
        if owner is None or owner.reason == "killed":
            return Why.OWNER_GONE.about(queue.name)
    if queue.hosts:
        return find_host_blocker(store, queue)
    can_start = context.can_start(_draft(store, queue)) and (
        context.can_run_jobs or not queue.workspace
    )
    return None if can_start else Why.NO_LAUNCHER.about(queue.name)


def has_room(store: Store, queue: Queue, workers: Collection[str]) -> bool:
    """Whether a queue with these workers is below its limit. A worktree in use counts as one."""
    slots = store.slots.of(queue.name) if queue.workspace else ()
    return max(len(workers), sum(slot.is_busy for slot in slots)) < queue.workers


def find_host_blocker(store: Store, queue: Queue) -> Blocker | None:
    """Return why none of a queue's hosts can take a run, or None if one can."""
    absences = _absences(store, queue).values()
    return Why.NO_HOST.about(queue.name, ", and ".join(absences)) if all(absences) else None


def _absences(store: Store, queue: Queue) -> dict[str, str]:
    return {
        name: why_host_is_unavailable(store, name, project_of(queue.name)) for name in queue.hosts
    }


def choose_host(store: Store, queue: Queue) -> str:
    """Returns the present host that has the fewest workers, or nothing if the queue has no hosts.

    Among equals they take turns, so that a host on which tasks fail does not get every try.
    """
    if not queue.hosts:
        return ""
    present = [name for name, absence in _absences(store, queue).items() if not absence]
    turn = queue.workers_started % len(present)
    workers = store.queues.workers_by_host(queue.name)
    return min(present[turn:] + present[:turn], key=lambda name: workers.get(name, 0))


def start_worker(store: Store, context: Context, queue: Queue, task: Task, id: str) -> None:
    """Makes a worker and hands it the task, which starts its run once any worktree is ready."""
    draft = _draft(store, queue)
    name = store.sessions.free_name(draft.name, draft.name)
    parent_id = parent_of_workers(store, queue, draft)
    worker = evolve(draft, id=id, name=name, title=draft.title or local(name), parent_id=parent_id)
    worker = evolve(worker, host=choose_host(store, queue))
    if queue.workspace:
        slot = free_slot_on(store, context, queue, worker.host)
        worker = evolve(worker, worktree=Worktree(queue.workspace, slot.number))
        enter_stage(
            store, queue, slot, evolve(slot, stage="preparing", task_id=task.id, worker_id=id)
        )
    state_changes.add(store, worker)
    store.queues.save(queue, evolve(queue, workers_started=queue.workers_started + 1))
    store.queues.add_taker(Taker(queue.name, id, "worker", task.id))
    start_attempt(store, task, worker, by_mail=True)
    if not queue.workspace:
        start_run_timeout(store, queue, id)


def start_run_timeout(store: Store, queue: Queue, worker_id: str) -> None:
    if queue.run_timeout:
        store.timers.set("worker-overdue", worker_id, queue.run_timeout, detail=queue.name)


def retire_worker(store: Store, context: Context, queue: Queue, spent: Taker) -> None:
    """Ends a worker that no longer holds its task. Its place is free once its run is over."""
    config = context.config
    if not queue.workspace:
        settle_after_run(store, context, spent.task_id)
    worker, task = store.sessions.get(spent.session_id), store.tasks.get(spent.task_id)
    if worker and not worker.ended:
        if task and task.state == "done":
            end_unless_revived(store, context, worker, events.Finished())
        else:
            _end(store, config, worker, task.cause if task else "Its queue was deleted.")
    if not store.runs.of(spent.session_id):
        if worker := store.sessions.get(spent.session_id):
            # Its crash needs no person. If anything does, that is its task.
            state_changes.apply_events(store, config, worker, events.CrashDismissed())
        store.queues.remove_taker(spent.queue, spent.session_id)
        store.timers.cancel("worker-overdue", spent.session_id)
        store.timers.cancel("worker-lingers", spent.session_id)


def end_if_overdue(store: Store, config: Config, queue: Queue, worker_id: str) -> None:
    """It may have answered and then lingered. The wait for its first run does not count."""
    taker, standing = store.queues.taker(queue.name, worker_id), store.sessions.snapshot(worker_id)
    if not (taker and standing) or standing.session.ended:
        return
    worker, run = standing.session, standing.run
    left = 0 if worker.runs else queue.run_timeout
    if run and run.number == 1:
        left = run.started_at + queue.run_timeout - store.now
    if left > 0:
        store.timers.set("worker-overdue", worker_id, left, detail=queue.name)
        return
    cause = overdue_cause(queue, worker.name)
    if worker.state == "needs-input":
        cause += " It was waiting for a person."
    take_from_holder(store, taker.task_id, "overdue", cause)
    _end(store, config, worker, cause)


def overdue_cause(queue: Queue, holder_name: str) -> str:
    return (
        f"{in_text(holder_name)} outlasted the run timeout ({format_duration(queue.run_timeout)})."
    )


def _end(store: Store, config: Config, worker: Session, cause: str) -> None:
    state_changes.set_run_intent(store, store.runs.of(worker.id), "kill")
    state_changes.apply_events(store, config, worker, events.TaskLost(cause.removesuffix(".")))


def _draft(store: Store, queue: Queue) -> Session:
    template = store.queues.template(queue.name)
    assert template
    stem = local(queue.name)[: NAME_CHARACTERS - 16]
    name = stored(project_of(queue.name), f"{stem}-{queue.workers_started + 1}")
    return evolve(template, name=name, created_at=store.stamp, changed_at=store.wall_time)
