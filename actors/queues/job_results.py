"""What the result of a job means for its slot and its task. `landing.py` has the theory."""

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.jobs import JobResult
from ...storage.queues import Queue
from ...storage.slots import Candidate, Slot
from ...storage.store import Store
from ...storage.tasks import Landing, Task
from ..base.backoff import infrastructure_delay, is_persistent
from ..sessions import events, state_changes
from ..sessions.run_time import start_run_timeout
from ..sessions.transaction_context import Context
from ..supervisor.failures import RESPONSES, Failure
from ..supervisor.loop_guard import send_system_message
from .answering import deliver_deferred_answer, settle_unchanged_attempt
from .attempts import fail_attempt, give_up, take_from_holder
from .baseline import continue_baseline, record_landing
from .landing import act_on_rejection, is_attempt_live, resume_worker
from .slots import any_present_machine, enter_stage, release_slot, retry_key
from .workers import briefing_for

# After this many errors in a row, the cause is taken to lie in the task's own change.
_ERRORS_BEFORE_ATTEMPT_FAILS = 4


def finish_job(store: Store, context: Context, job_id: str, result: JobResult) -> None:
    """Remove a job, and move its slot on according to the result. Ignore a cancelled job."""
    job, slot = store.jobs.get(job_id), store.slots.with_job(job_id)
    store.jobs.remove(job_id)
    if job and job.spec.kind == "remove" and result.status != "ok":
        send_system_message(store, OPERATOR, result.detail)
    if slot is None:
        return
    queue, task = store.queues.get(slot.queue), store.tasks.get(slot.task_id)
    assert queue
    if not slot.task_id:
        continue_baseline(store, queue, slot, result)
    elif result.status == "kept":
        _retire_unsaved_slot(store, context, queue, slot, result)
    elif task is None or not (slot.stage in ("saving", "landing") or is_attempt_live(store, slot)):
        release_slot(store, queue, slot)
    elif result.status in ("error", "no-checkout", "no-set-up"):
        _retry_or_fail(store, context, queue, slot, task, result)
    else:
        store.slots.save(slot, slot := evolve(slot, problem=""))
        _advance_slot(store, context, queue, slot, task, result)


def retry_job(store: Store, context: Context, key: str) -> None:
    """Start a slot's job again, after the pause that followed its error."""
    number, _, name = key.partition(" ")
    queue, slot = store.queues.get(name), store.slots.get(name, int(number))
    if queue and slot and slot.errors and not slot.job_id:
        is_portable = slot.stage == "landing"
        machine = any_present_machine(store, context, queue, slot.machine) if is_portable else ""
        enter_stage(store, queue, slot, slot, machine)


def _advance_slot(
    store: Store, context: Context, queue: Queue, slot: Slot, task: Task, result: JobResult
) -> None:
    """Move a slot on from the stage whose job has run without an error."""
    match slot.stage:
        case "preparing":
            worker = store.sessions.get(slot.worker_id)
            assert worker
            state_changes.apply_events(store, context.config, worker, events.moved(result.folder))
            start_run_timeout(store, queue, worker.id)
            stage = "working" if task.state == "held" else "answered"  # the operator may answer
            briefing = briefing_for(result.check, task, unfinished=result.paths)
            enter_stage(store, queue, slot, evolve(slot, stage=stage, briefing=briefing))
        case "saving":
            _after_save(store, context, queue, slot, task, result)
        case "applying":
            _after_apply(store, queue, slot, task, result)
        case "checking":
            _after_check(store, queue, slot, task, result)
        case "landing":
            _after_land(store, context, queue, slot, task, result)
        case "blocked":
            enter_stage(store, queue, slot, evolve(slot, stage="passed"))
        case _:
            _after_reopen(store, context, queue, slot, result)


def _after_save(
    store: Store, context: Context, queue: Queue, slot: Slot, task: Task, result: JobResult
) -> None:
    """Record a worker's saved change, and put it in line unless it is empty or has markers."""
    store.timers.cancel("worker-overdue", slot.worker_id)
    store.timers.cancel("worker-lingers", slot.worker_id)
    is_current = is_attempt_live(store, slot)
    has_a_successor = task.holder_id != slot.worker_id and task.state in ("checking", "done")
    if not has_a_successor:
        ignored = () if result.status == "markers" else result.paths
        goes_on = not is_current and result.status == "ok" and _was_interrupted(store, slot, task)
        work = evolve(task.work, ignored=ignored, unfinished_in=slot.number if goes_on else 0)
        if result.commit:
            work = evolve(work, saved=result.commit, machine=slot.machine, size=result.size)
        if is_current:
            work = evolve(work, size=result.size, output="")
        store.tasks.save(task, task := evolve(task, work=work))
    if not is_current:
        release_slot(store, queue, slot)
    elif result.status == "unchanged":
        settle_unchanged_attempt(store, context, queue, task)
        release_slot(store, queue, slot)
    elif result.status == "markers":
        rejected = Candidate(result.parent, "", True, "markers", result.detail, result.paths)
        store.slots.save(slot, slot := evolve(slot, candidate=rejected))
        act_on_rejection(store, context, queue, slot)
    else:
        _join_landing_line(store, queue, slot)


def _was_interrupted(store: Store, slot: Slot, task: Task) -> bool:
    """Return whether a slot's worker lost its task to its agent's failure or to a spent budget."""
    worker = store.sessions.get(slot.worker_id)
    is_blameless = worker is not None and (worker.failure in RESPONSES or bool(worker.over_budget))
    return is_blameless and task.is_open


def _join_landing_line(store: Store, queue: Queue, slot: Slot) -> None:
    order = slot.landing_order or 1 + max(s.landing_order for s in store.slots.of_queue(queue.name))
    enter_stage(store, queue, slot, evolve(slot, stage="queued", landing_order=order))


def _after_apply(store: Store, queue: Queue, slot: Slot, task: Task, result: JobResult) -> None:
    """Send a new candidate to its check, or reject it if it conflicts or changes nothing."""
    assert queue.workspace
    candidate = evolve(slot.candidate, parent=result.parent, commit=result.commit)
    if result.status == "ok":
        store.tasks.save(task, evolve(task, work=evolve(task.work, size=result.size)))
        stage = "checking" if queue.workspace.check else "passed"
        enter_stage(store, queue, slot, evolve(slot, stage=stage, candidate=candidate))
    else:
        rejection = "conflict" if result.status == "conflict" else "unchanged"
        candidate = evolve(candidate, rejection=rejection, detail=result.detail, paths=result.paths)
        enter_stage(store, queue, slot, evolve(slot, stage="rejected", candidate=candidate))


def _after_check(store: Store, queue: Queue, slot: Slot, task: Task, result: JobResult) -> None:
    """Mark a candidate as passed or rejected, by the result of its check."""
    if result.status == "ok":
        store.tasks.save(task, evolve(task, work=evolve(task.work, output="")))
        enter_stage(store, queue, slot, evolve(slot, stage="passed"))
    else:
        failed = evolve(slot.candidate, detail=result.detail, output=result.output)
        rejected = evolve(slot, stage="rejected", candidate=evolve(failed, rejection="failed"))
        enter_stage(store, queue, slot, rejected)


def present_landing(queue: Queue) -> Landing:
    """Return the settings with which a coding queue's tasks land now."""
    workspace = queue.workspace
    assert workspace
    assert queue.baseline
    where = (workspace.branch, workspace.base, workspace.remote, queue.baseline.machine)
    return Landing(*where, is_checked=bool(workspace.check))


def _after_land(
    store: Store, context: Context, queue: Queue, slot: Slot, task: Task, result: JobResult
) -> None:
    """Finish a landed task. If the branch had moved or is checked out, apply again or wait."""
    if result.status == "moved":
        enter_stage(store, queue, slot, evolve(slot, stage="queued"))
    elif result.status == "checked-out":
        blocked = evolve(slot, stage="blocked", problem=result.detail, problem_since=store.stamp)
        enter_stage(store, queue, slot, blocked)
    else:
        commit = slot.candidate.commit
        record_landing(store, queue, commit)
        landed = evolve(task, work=evolve(task.work, landing=present_landing(queue)))
        store.tasks.save(task, landed)
        deliver_deferred_answer(store, context, landed, commit)
        release_slot(store, queue, slot)
        for other in store.slots.of_queue(queue.name):
            if other.landing_order and other.candidate.parent == commit:
                candidate = evolve(other.candidate, parent_has_landed=True)
                store.slots.save(other, evolve(other, candidate=candidate))


def _after_reopen(
    store: Store, context: Context, queue: Queue, slot: Slot, result: JobResult
) -> None:
    """Resume the worker for a repair, or rejoin the line if the conflict has gone."""
    if slot.candidate.rejection == "conflict":
        if not result.paths:  # the branch has moved on
            _join_landing_line(store, queue, slot)
            return
        candidate = evolve(slot.candidate, paths=result.paths)
        store.slots.save(slot, slot := evolve(slot, candidate=candidate))
    resume_worker(store, context, queue, slot, result.check)


def _retry_or_fail(
    store: Store, context: Context, queue: Queue, slot: Slot, task: Task, result: JobResult
) -> None:
    """Retry a failed job after a pause. Fail the attempt if its change seems to be the cause."""
    errors, task = slot.errors + 1, _store_output(store, task, result)
    is_blameless = slot.stage in ("preparing", "landing", "blocked") or result.status != "error"
    if errors >= _ERRORS_BEFORE_ATTEMPT_FAILS and not is_blameless:
        if is_attempt_live(store, slot):
            fail_attempt(store, context.config, queue, task, result.detail)
        release_slot(store, queue, slot)
        return
    is_host_broken = slot.stage == "preparing" and len(queue.hosts) > 1 and is_persistent(errors)
    if is_host_broken and (worker := store.sessions.get(slot.worker_id)):
        # This suspends the host, and another takes the task.
        why = f"its worktree cannot be prepared. {result.detail.removesuffix('.')}"
        failed = events.run_failed(Failure("workers", detail=why), owes_a_run=False)
        state_changes.apply_events(store, context.config, worker, failed)
        release_slot(store, queue, slot)
        return
    since = slot.problem_since if slot.problem else store.stamp
    halted = evolve(slot, job_id="", errors=errors, problem_since=since)
    store.slots.save(slot, evolve(halted, problem=f"{result.detail} moot tries again."))
    store.timers.set("job-retry", retry_key(slot), infrastructure_delay(errors))


def _retire_unsaved_slot(
    store: Store, context: Context, queue: Queue, slot: Slot, result: JobResult
) -> None:
    """Take a slot out of use, because the files in it could not be saved."""
    send_system_message(store, OPERATOR, result.detail)
    task = store.tasks.get(slot.task_id)
    if task and is_attempt_live(store, slot):
        if slot.stage == "preparing":  # those files are not this task's
            take_from_holder(store, task.id, "no-worktree", "Its worktree could not be used.")
        else:
            give_up(store, context.config, _store_output(store, task, result), result.detail)
    release_slot(store, queue, slot, "kept")


def _store_output(store: Store, task: Task, result: JobResult) -> Task:
    """Store what a failed job printed with its task, where no viewer or alert gets it."""
    if result.output:
        store.tasks.save(task, task := evolve(task, work=evolve(task.work, output=result.output)))
    return task
