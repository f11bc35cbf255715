"""The time limits of a queue's workers, and ending a worker by force."""

from ...storage.project_names import in_text
from ...storage.queues import Queue
from ...storage.records import Session
from ...storage.store import Store
from ..base.units import format_duration
from ..config.settings import Config
from ..mail.backlog import oldest_waking_mail
from ..sessions import events, state_changes
from ..sessions.run_time import start_run_timeout
from .attempts import take_from_holder

_AWAY_SECONDS = 60


def end_if_overdue(store: Store, config: Config, queue: Queue, worker_id: str) -> None:
    """Kill a worker whose time is up, even one that has answered.

    A worker that has had no run yet is spared, and its first run sets the timer again.
    """
    taker, worker = store.queues.taker(queue.name, worker_id), store.sessions.get(worker_id)
    if not (taker and worker and worker.runs and queue.run_timeout) or worker.ended:
        return
    run = store.runs.of_session(worker_id)
    if not run and _waits_in_line(store, worker):
        start_run_timeout(store, queue, worker_id)
        return
    if run and worker.unreachable:
        # Its host may be asleep, and no other worker could start, or it would have lost its task.
        store.timers.set("worker-overdue", worker_id, _AWAY_SECONDS, detail=queue.name)
        return
    cause = overdue_cause(queue, worker.name)
    if worker.state == "needs-input":
        cause += " It was waiting for a person."
    take_from_holder(store, taker.task_id, "overdue", cause)
    kill_worker(store, config, worker, cause)


def _waits_in_line(store: Store, idle: Session) -> bool:
    """Return whether a worker is due a run, which a budget or `max_running` must be delaying."""
    return not idle.retry_at and bool(idle.must_run or oldest_waking_mail(store, idle))


def overdue_cause(queue: Queue, holder_name: str) -> str:
    timeout = format_duration(queue.run_timeout)
    return f"{in_text(holder_name)} outlasted the run timeout ({timeout})."


def kill_worker(store: Store, config: Config, worker: Session, cause: str) -> None:
    state_changes.set_run_intent(store, store.runs.of_session(worker.id), "kill")
    state_changes.apply_events(store, config, worker, events.task_lost(cause.removesuffix(".")))
