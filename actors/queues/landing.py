"""Decides how the tasks of a coding queue move from their worktrees onto its branch.

Theory of operation
-------------------

A task keeps one slot, which is a worktree, from the start of a try until it lands or the try
fails. The slot's stage says how far it has come. The stages in capitals have a job, which a
machine carries out with git, and whose result `job_results.py` applies:

    PREPARING -> working -> answered -> SAVING -> queued -> APPLYING -> CHECKING -> passed
                    ^                                          |           |          |
                    +------------- REOPENING <-- rejected <----+-----------+       LANDING

Its worker can run only while the slot is `working`, so an agent and a job never share a worktree.

Saved changes form a line. Each is applied on top of the nearest change ahead of it that has not
been rejected, or else on the branch's tip. The commit that results is its candidate, and
candidates are checked side by side. Three rules follow from that:

- A candidate whose parent is no longer the one ahead of it is applied and checked again.
- A rejection counts only once the candidate's parent has landed, since until then the fault may
  be that of a change ahead.
- Only the first candidate in line lands, and the branch moves to that very commit.

A candidate is stored before its landing begins, and the job that lands it succeeds if the branch
already has it. So after a crash the job is simply run again, and the task lands exactly once.
"""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from ...storage.queues import Queue
from ...storage.slots import Candidate, Slot
from ...storage.store import Store
from ..sessions.context import Context
from ..wakes.reachability import register_previous_leader
from .attempts import fail_attempt, take_from_holder
from .repair import act_on_rejection
from .slots import any_present_machine, enter_stage, is_present, release_slot

Step = Callable[[], None]


def landing_step(store: Store, context: Context, queue: Queue) -> Step | None:
    """Returns the next thing to do about the queue's busy slots, if there is any."""
    slots = [slot for slot in store.slots.of(queue.name) if slot.is_busy]
    for slot in slots:
        if step := _step_for_an_absence(store, context, queue, slot) or _upkeep(store, queue, slot):
            return step
    line = sorted(
        (slot for slot in slots if slot.landing_order), key=lambda slot: slot.landing_order
    )
    return None if queue.is_deleted else _step_in_line(store, context, queue, line)


def is_wanted(store: Store, slot: Slot) -> bool:
    """Whether the try for which a slot was taken is still going on."""
    task = store.tasks.get(slot.task_id)
    if task is None or task.dropped_for:
        return False
    return task.holder_id == slot.worker_id and task.state in ("held", "checking")


def _upkeep(store: Store, queue: Queue, slot: Slot) -> Step | None:
    """Saves a worker's files once it has gone, and frees a slot that has lost its task."""
    if slot.stage in ("working", "answered"):
        may_run_again = slot.stage == "working" and store.queues.taker(queue.name, slot.worker_id)
        if may_run_again or store.runs.of(slot.worker_id):
            return None
        if not queue.is_deleted:  # otherwise the job that removes the worktree saves it
            return partial(enter_stage, store, queue, slot, evolve(slot, stage="saving"))
    elif slot.stage == "landing" and (slot.job_id or not queue.is_deleted):
        return None  # only its result can say whether the branch has moved
    elif slot.stage == "saving" and not queue.is_deleted:
        return None
    if queue.is_deleted or (slot.task_id and not is_wanted(store, slot)):
        return partial(release_slot, store, queue, slot)
    return None


def _step_in_line(
    store: Store, context: Context, queue: Queue, line: Sequence[Slot]
) -> Step | None:
    ahead = ""  # the commit of the nearest candidate that may still land
    for slot in line:
        candidate = slot.candidate
        if slot.stage == "rejected" and candidate.parent_has_landed:
            return partial(act_on_rejection, store, context, queue, slot)
        if slot.stage in ("reopening", "working", "answered", "saving"):
            if store.tasks.open_from(slot.worker_id, 1, queue.name):
                continue  # it waits for a task of its own, which may be behind it in this line
            return None
        if slot.stage == "applying":
            return None
        is_current = candidate.parent == ahead if ahead else candidate.parent_has_landed
        if slot.stage == "queued" or not (is_current or slot.stage == "landing"):
            fresh = Candidate(parent=ahead, parent_has_landed=not ahead)
            applying = evolve(slot, stage="applying", candidate=fresh, trouble="")
            return partial(enter_stage, store, queue, slot, applying)
        if slot.stage == "passed" and not ahead:
            return partial(enter_stage, store, queue, slot, evolve(slot, stage="landing"))
        if slot.stage != "rejected":
            ahead = candidate.commit
    return None


def _step_for_an_absence(store: Store, context: Context, queue: Queue, slot: Slot) -> Step | None:
    """Moves work off a machine that is away, unless it is the only one that could do it."""
    job = store.jobs.get(slot.job_id) if slot.stage == "landing" else None
    machine = job.machine if job else slot.machine
    if is_present(store, context, machine):
        return None
    host = store.hosts.on(machine)
    if host is None and not queue.hosts:
        return partial(register_previous_leader, store, context, machine)
    if host and len(queue.hosts) == 1 and not queue.is_deleted:
        return None
    if slot.stage == "landing" and not queue.is_deleted:
        # The branch may have moved already. Another machine can find out, and finish the job.
        other = job and any_present_machine(store, context, queue, slot.machine)
        return partial(enter_stage, store, queue, slot, slot, other) if other else None
    return partial(_give_up, store, context, queue, slot)


def _give_up(store: Store, context: Context, queue: Queue, slot: Slot) -> None:
    """Frees a slot whose machine is away. The slot's next job there saves what is left in it."""
    task = store.tasks.get(slot.task_id)
    if task and is_wanted(store, slot):
        cause = f"The machine with its worktree{slot.host and f', {slot.host},'} went away."
        if task.state == "held":
            take_from_holder(store, task.id, "unreachable", cause)
        else:
            fail_attempt(store, context.config, queue, task, cause)
    release_slot(store, queue, slot)
