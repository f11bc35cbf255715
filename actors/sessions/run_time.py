"""Run time, which leaves out the machine's sleep and any wait for an approval.

Each limit on run time is a stored timer, so it keeps its count across restarts:

    timer            key       limits
    run-overdue      session   one run, by the session's `run_timeout` or the setting
    worker-overdue   session   a worker's attempt, by its queue's `run_timeout`
    task-overdue     task      the same for a member or a script
    worker-lingers   session   the time that a worker has to exit after its answer
    stall            session   the time without activity

The clock notices a sleep, and the next transaction begins by postponing all these timers. While a
session has an approval pending it is *parked*: its timeouts are paused, and it does not count
towards its queue's `workers` or its parent's `max_running`.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ...storage.queues import Queue
from ...storage.records import Run, Session
from ...storage.store import Store
from ..config.settings import Config, seconds

_LEAST_ROOM_TO_PARK = 10


def sync_timeouts_with_approvals(store: Store, session_id: str) -> None:
    """Pause a session's timeouts if it has an approval pending, or else let them run."""
    if not store.timers.has_timeouts(session_id):
        return
    if store.approvals.pending_from(session_id):
        store.timers.pause_timeouts_of(session_id)
    else:
        store.timers.resume_timeouts_of(session_id)


def give_back_time_away(store: Store, config: Config, machine: str, away: float) -> None:
    """Take a host's absence out of the time of its runs, since it may have been asleep."""
    for id in [run.session_id for run in store.runs.on_machine(machine)]:
        store.timers.postpone_timeouts_of(id, away)
        # These two timers may have been set again during the absence.
        if store.timers.has("stall", id):
            store.timers.set("stall", id, config.liveness.stall_seconds, detail=str(store.now))
        timer = store.timers.get("worker-overdue", id)
        queue = timer and store.queues.get(timer.detail)
        if timer and queue and timer.due > store.now + queue.run_timeout:
            store.timers.set("worker-overdue", id, queue.run_timeout, detail=queue.name)


def parked_without_a_place(parked_ids: Sequence[str], places: int) -> Sequence[str]:
    """Return those parked sessions that leave their place to another.

    Each still has its processes, so beyond a bound they keep their places.
    """
    return parked_ids[: max(places, _LEAST_ROOM_TO_PARK)]


def allowed_run_seconds(config: Config, session: Session) -> float:
    """Return how long each of a session's runs may take, or 0 if there is no limit."""
    if session.mode == "interactive":
        return 0
    return session.run_timeout or seconds(config.sessions.run_timeout)


def run_timer_step(store: Store, run: Run, allowed: float) -> Callable[[], None] | None:
    """Return the write that makes a run's timer match its limit, or None if it does.

    The timer's detail is the limit for which it was set, since a reload may change that.
    """
    timer = store.timers.get("run-overdue", run.session_id)
    if timer and float(timer.detail) == allowed:
        return None
    counted_from = timer.due - float(timer.detail) if timer else run.started_at
    return partial(set_run_timer, store, run, counted_from, allowed)


def set_run_timer(store: Store, run: Run, counted_from: float, allowed: float) -> None:
    left = counted_from + allowed - store.now
    store.timers.set("run-overdue", run.session_id, left, detail=str(allowed))
    sync_timeouts_with_approvals(store, run.session_id)


def start_run_timeout(store: Store, queue: Queue, worker_id: str) -> None:
    if queue.run_timeout:
        store.timers.set("worker-overdue", worker_id, queue.run_timeout, detail=queue.name)


def start_timeouts(store: Store, config: Config, session: Session, run: Run) -> None:
    """Start counting a new run's time. A worker's attempt is counted from its first run."""
    if allowed := allowed_run_seconds(config, session):
        set_run_timer(store, run, store.now, allowed)
    queue = store.queues.get(run.queue) if run.queue and run.number == 1 else None
    if queue and queue.run_timeout and store.queues.is_a_worker(session.id):
        start_run_timeout(store, queue, session.id)
