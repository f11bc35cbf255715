"""Hands a change that failed its check, or has conflicts, back to the worker that made it."""

from attrs import evolve

from ...storage.queues import Queue
from ...storage.slots import Slot
from ...storage.store import Store
from ...storage.tasks import Size
from ..sessions import state_changes
from ..sessions.context import Context
from .answering import deliver_held_answer
from .attempts import fail_attempt, return_to_worker
from .slots import enter_stage, release_slot
from .worker_prompts import briefing_for
from .workers import start_run_timeout

FREE_CONFLICTS = 3  # further ones use an attempt each
# From this conflict on, a task keeps its place in line while it is repaired. Otherwise the others
# could change the same lines again each time.
_CONFLICTS_BEFORE_OTHERS_WAIT = 2


def act_on_rejection(store: Store, context: Context, queue: Queue, slot: Slot) -> None:
    """Starts the repair of a rejected change, or ends its try if there can be none."""
    task, candidate = store.tasks.get(slot.task_id), slot.candidate
    assert task
    if candidate.rejection == "unchanged":  # the branch has the same change already
        store.tasks.save(task, task := evolve(task, work=evolve(task.work, size=Size())))
        deliver_held_answer(store, context, task)
        release_slot(store, queue, slot)
        return
    store.tasks.save(task, task := evolve(task, work=evolve(task.work, output=candidate.output)))
    conflicts = slot.conflicts + (candidate.rejection != "failed")
    keeps_place = candidate.rejection == "conflict" and conflicts >= _CONFLICTS_BEFORE_OTHERS_WAIT
    reopening = evolve(
        slot, stage="reopening", conflicts=conflicts, place=slot.landing_order if keeps_place else 0
    )
    if _uses_an_attempt(reopening) and task.attempts >= queue.attempts:
        fail_attempt(store, context.config, queue, task, candidate.detail)
        release_slot(store, queue, slot)
    else:
        enter_stage(store, queue, slot, reopening)


def resume_worker(store: Store, context: Context, queue: Queue, slot: Slot, check: str) -> None:
    """Wakes the worker for the repair, once its worktree is ready for that."""
    task, worker = store.tasks.get(slot.task_id), store.sessions.get(slot.worker_id)
    assert task
    if worker is None or worker.reason == "killed":
        fail_attempt(store, context.config, queue, task, slot.candidate.detail)
        release_slot(store, queue, slot)
        return
    worker = state_changes.revive(store, context.config, worker)
    return_to_worker(
        store, task, worker, slot.candidate.detail, uses_an_attempt=_uses_an_attempt(slot)
    )
    start_run_timeout(store, queue, worker.id)
    briefing = briefing_for(check, task, slot.candidate)
    enter_stage(store, queue, slot, evolve(slot, stage="working", briefing=briefing))


def _uses_an_attempt(slot: Slot) -> bool:
    return slot.candidate.rejection == "failed" or slot.conflicts > FREE_CONFLICTS
