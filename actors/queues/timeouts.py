"""The time limits of a queue's workers, and ending a worker by force."""

from ...storage.project_names import in_text
from ...storage.queues import Queue
from ...storage.records import Session
from ...storage.store import Store
from ..base.units import format_duration
from ..config.settings import Config
from ..sessions import events, state_changes
from .attempts import take_from_holder


def start_run_timeout(store: Store, queue: Queue, worker_id: str) -> None:
    if queue.run_timeout:
        store.timers.set("worker-overdue", worker_id, queue.run_timeout, detail=queue.name)


def end_if_overdue(store: Store, config: Config, queue: Queue, worker_id: str) -> None:
    """Kill a worker, even one that has answered, once `run_timeout` has passed since it began."""
    taker, snapshot = store.queues.taker(queue.name, worker_id), store.sessions.snapshot(worker_id)
    if not (taker and snapshot) or snapshot.session.ended:
        return
    worker, run = snapshot.session, snapshot.run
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
    kill_worker(store, config, worker, cause)


def overdue_cause(queue: Queue, holder_name: str) -> str:
    timeout = format_duration(queue.run_timeout)
    return f"{in_text(holder_name)} outlasted the run timeout ({timeout})."


def kill_worker(store: Store, config: Config, worker: Session, cause: str) -> None:
    state_changes.set_run_intent(store, store.runs.of_session(worker.id), "kill")
    state_changes.apply_events(store, config, worker, events.task_lost(cause.removesuffix(".")))
