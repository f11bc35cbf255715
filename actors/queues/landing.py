"""Landing: how a coding queue's changes get from their worktrees onto its branch.

A slot is one worktree. A task keeps its slot from the start of an attempt until the change lands or
the attempt fails, and the slot's stage says how far it has come. The runtime never runs git. Each
stage in capitals stores a job, which a machine carries out. `job_results.py` then stores the result
and the next stage in one transaction. This module chooses the moves that follow no job.


    PREPARING -> working -> answered -> SAVING -> queued -> APPLYING -> CHECKING -> passed
                    ^                                          |           |          |
                    +------------- REOPENING <-- rejected <----+-----------+       LANDING

The worker runs only while the slot is `working`, so an agent and a job never share a worktree. Once
it has answered and exited, its files are saved as a commit. If that change conflicts or fails the
check, it is rejected, and the worktree is reopened for the same worker to repair it.

Saved changes form a line. Each is applied on top of the nearest change ahead of it that has not
been rejected, or else on the branch's tip. The commit that results is its candidate, and
candidates are checked side by side. Three rules follow from that:

- A candidate whose parent is no longer the one ahead of it is applied and checked again.
- A rejection counts only once the candidate's parent has landed, since until then the fault may
  be that of a change ahead.
- Only the first candidate in line lands, and the branch moves to that very commit.

A task lands exactly once. Its candidate is stored before the landing begins, and the job moves the
branch by compare-and-swap, or succeeds at once if the branch already has that commit. After a crash
or a lost result the same job is simply run again. A task cannot be cancelled while it is `landing`,
because only the job's result can say whether the branch has moved.
"""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from ...storage.queues import Queue
from ...storage.slots import Candidate, Slot
from ...storage.store import Store
from ...storage.tasks import Size
from ..sessions import state_changes
from ..sessions.run_time import start_run_timeout
from ..sessions.transaction_context import Context
from ..wakes.reachability import register_previous_leader
from .answering import deliver_deferred_answer
from .attempts import fail_attempt, return_to_worker, take_from_holder
from .slots import any_present_machine, enter_stage, is_present, release_slot
from .workers import briefing_for

Step = Callable[[], None]

_FREE_CONFLICTS = 3  # further ones use an attempt each
# From this conflict on, a task keeps its place in line while it is repaired. Otherwise the others
# could change the same lines again each time.
_CONFLICTS_BEFORE_OTHERS_WAIT = 2


def landing_step(store: Store, context: Context, queue: Queue) -> Step | None:
    """Return the next thing to do about the queue's busy slots, if there is any."""
    slots = [slot for slot in store.slots.of_queue(queue.name) if slot.is_busy]
    for slot in slots:
        step = _absent_machine_step(store, context, queue, slot)
        if step := step or _save_or_release_step(store, queue, slot):
            return step
    line = sorted((s for s in slots if s.landing_order), key=lambda s: s.landing_order)
    return None if queue.is_deleted else _step_in_line(store, context, queue, line)


def is_attempt_live(store: Store, slot: Slot) -> bool:
    """Return whether the attempt for which a slot was taken is still going on."""
    task = store.tasks.get(slot.task_id)
    if task is None or task.dropped_for:
        return False
    return task.holder_id == slot.worker_id and task.state in ("held", "checking")


def _save_or_release_step(store: Store, queue: Queue, slot: Slot) -> Step | None:
    """Return the step that saves a finished worker's files, or frees a slot that lost its task."""
    if slot.stage in ("working", "answered"):
        may_run_again = slot.stage == "working" and store.queues.taker(queue.name, slot.worker_id)
        if may_run_again or store.runs.of_session(slot.worker_id):
            return None
        if not queue.is_deleted:  # otherwise the job that removes the worktree saves it
            return partial(enter_stage, store, queue, slot, evolve(slot, stage="saving"))
    elif slot.stage == "landing" and (slot.job_id or not queue.is_deleted):
        return None  # only its result can say whether the branch has moved
    elif slot.stage == "saving" and not queue.is_deleted:
        return None
    if queue.is_deleted or (slot.task_id and not is_attempt_live(store, slot)):
        return partial(release_slot, store, queue, slot)
    return None


def _step_in_line(
    store: Store, context: Context, queue: Queue, line: Sequence[Slot]
) -> Step | None:
    """Return the step that applies, lands or rejects the first change in line that needs it."""
    ahead = ""  # the commit of the nearest candidate that may still land
    for slot in line:
        candidate = slot.candidate
        if slot.stage == "rejected" and candidate.parent_has_landed:
            return partial(act_on_rejection, store, context, queue, slot)
        if slot.stage in ("reopening", "working", "answered", "saving"):
            if store.tasks.open_from(slot.worker_id, 1, queue.name):
                continue  # it waits for a task of its own, which may be behind it in this line
            if store.approvals.pending_from(slot.worker_id):
                continue  # it waits for a person, perhaps all night
            return None
        if slot.stage == "applying":
            return None
        is_current = candidate.parent == ahead if ahead else candidate.parent_has_landed
        if slot.stage == "queued" or not (is_current or slot.stage == "landing"):
            fresh = Candidate(parent=ahead, parent_has_landed=not ahead)
            applying = evolve(slot, stage="applying", candidate=fresh, problem="")
            return partial(enter_stage, store, queue, slot, applying)
        if slot.stage == "passed" and not ahead:
            return partial(enter_stage, store, queue, slot, evolve(slot, stage="landing"))
        if slot.stage != "rejected":
            ahead = candidate.commit
    return None


def _absent_machine_step(store: Store, context: Context, queue: Queue, slot: Slot) -> Step | None:
    """Return the step that moves work off an absent machine, unless no other could do it."""
    job = store.jobs.get(slot.job_id) if slot.stage == "landing" else None
    machine = job.machine if job else slot.machine
    if is_present(store, context, machine):
        return None
    host = store.hosts.on_machine(machine)
    if host is None and not queue.hosts:
        return partial(register_previous_leader, store, context, machine)
    if host and len(queue.hosts) == 1 and not queue.is_deleted:
        return None
    if slot.stage == "landing" and not queue.is_deleted:
        # The branch may have moved already. Another machine can find out, and finish the job.
        other = job and any_present_machine(store, context, queue, slot.machine)
        return partial(enter_stage, store, queue, slot, slot, other) if other else None
    return partial(_abandon_slot, store, context, queue, slot)


def _abandon_slot(store: Store, context: Context, queue: Queue, slot: Slot) -> None:
    """Free a slot whose machine is away. The slot's next job there saves what is left in it."""
    task = store.tasks.get(slot.task_id)
    if task and is_attempt_live(store, slot):
        cause = f"The machine with its worktree{slot.host and f', {slot.host},'} went away."
        if task.state == "held":
            take_from_holder(store, task.id, "unreachable", cause)
        else:
            fail_attempt(store, context.config, queue, task, cause)
    release_slot(store, queue, slot)


def act_on_rejection(store: Store, context: Context, queue: Queue, slot: Slot) -> None:
    """Start the repair of a rejected change, or end its attempt if there can be no repair."""
    task, candidate = store.tasks.get(slot.task_id), slot.candidate
    assert task
    if candidate.rejection == "unchanged":  # the branch has the same change already
        store.tasks.save(task, task := evolve(task, work=evolve(task.work, size=Size())))
        deliver_deferred_answer(store, context, task)
        release_slot(store, queue, slot)
        return
    store.tasks.save(task, task := evolve(task, work=evolve(task.work, output=candidate.output)))
    conflicts = slot.conflicts + (candidate.rejection != "failed")
    keeps_place = candidate.rejection == "conflict" and conflicts >= _CONFLICTS_BEFORE_OTHERS_WAIT
    order = slot.landing_order if keeps_place else 0
    reopening = evolve(slot, stage="reopening", conflicts=conflicts, landing_order=order)
    if _uses_an_attempt(reopening) and task.attempts >= queue.attempts:
        fail_attempt(store, context.config, queue, task, candidate.detail)
        release_slot(store, queue, slot)
    else:
        enter_stage(store, queue, slot, reopening)


def resume_worker(store: Store, context: Context, queue: Queue, slot: Slot, check: str) -> None:
    """Wake the worker for the repair, once its worktree is ready for that."""
    task, worker = store.tasks.get(slot.task_id), store.sessions.get(slot.worker_id)
    assert task
    if worker is None or worker.reason == "killed":
        fail_attempt(store, context.config, queue, task, slot.candidate.detail)
        release_slot(store, queue, slot)
        return
    worker = state_changes.revive(store, context.config, worker)
    cause = slot.candidate.detail
    return_to_worker(store, task, worker, cause, uses_an_attempt=_uses_an_attempt(slot))
    start_run_timeout(store, queue, worker.id)
    briefing = briefing_for(check, task, slot.candidate)
    enter_stage(store, queue, slot, evolve(slot, stage="working", briefing=briefing))


def _uses_an_attempt(slot: Slot) -> bool:
    return slot.candidate.rejection == "failed" or slot.conflicts > _FREE_CONFLICTS
