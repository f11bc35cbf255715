"""Hands a change that failed its check, or has conflicts, back to the worker that made it."""

from attrs import evolve

from ...storage.queues import Queue
from ...storage.slots import Slot
from ...storage.store import Store
from ...storage.tasks import Size
from ..sessions import states
from ..sessions.conditions import Conditions
from .briefings import briefing_for
from .holding import fail_try, hand_back
from .settling import deliver_held_answer
from .slots import enter, release
from .workers import limit_its_time

FREE_CONFLICTS = 3  # further ones use an attempt each
# From this conflict on, a task keeps its place in line while it is repaired. Otherwise the others
# could change the same lines again each time.
_CONFLICTS_BEFORE_OTHERS_WAIT = 2


def act_on_rejection(store: Store, now: Conditions, queue: Queue, slot: Slot) -> None:
    """Starts the repair of a rejected change, or ends its try if there can be none."""
    task, candidate = store.tasks.get(slot.task_id), slot.candidate
    assert task
    if candidate.rejection == "unchanged":  # the branch has the same change already
        store.tasks.save(task, task := evolve(task, work=evolve(task.work, size=Size())))
        deliver_held_answer(store, now, task)
        release(store, queue, slot)
        return
    store.tasks.save(task, task := evolve(task, work=evolve(task.work, output=candidate.output)))
    conflicts = slot.conflicts + (candidate.rejection != "failed")
    keeps_place = candidate.rejection == "conflict" and conflicts >= _CONFLICTS_BEFORE_OTHERS_WAIT
    reopening = evolve(
        slot, stage="reopening", conflicts=conflicts, place=slot.place if keeps_place else 0
    )
    if _uses_an_attempt(reopening) and task.attempts >= queue.attempts:
        fail_try(store, now.config, queue, task, candidate.detail)
        release(store, queue, slot)
    else:
        enter(store, queue, slot, reopening)


def resume_worker(store: Store, now: Conditions, queue: Queue, slot: Slot, check: str) -> None:
    """Wakes the worker for the repair, once its worktree is ready for that."""
    task, worker = store.tasks.get(slot.task_id), store.sessions.get(slot.worker_id)
    assert task
    if worker is None or worker.reason == "killed":
        fail_try(store, now.config, queue, task, slot.candidate.detail)
        release(store, queue, slot)
        return
    worker = states.revive(store, now.config, worker)
    hand_back(store, task, worker, slot.candidate.detail, uses_an_attempt=_uses_an_attempt(slot))
    limit_its_time(store, queue, worker.id)
    briefing = briefing_for(check, task, slot.candidate)
    enter(store, queue, slot, evolve(slot, stage="working", briefing=briefing))


def _uses_an_attempt(slot: Slot) -> bool:
    return slot.candidate.rejection == "failed" or slot.conflicts > FREE_CONFLICTS
