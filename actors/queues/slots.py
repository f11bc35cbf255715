"""Slots, which are a coding queue's worktrees, and the job that each of their stages starts."""

from attrs import evolve

from ...storage.jobs import Job, JobKind, JobSpec
from ...storage.queues import Queue
from ...storage.records import Environment
from ...storage.slots import Slot, Stage
from ...storage.store import Store
from ...storage.tasks import Task
from ..base.text import lines_of
from ..sessions.transaction_context import Context

_JOB_OF_STAGE: dict[Stage, JobKind] = {
    "opening": "open",
    "preparing": "prepare",
    "saving": "save",
    "applying": "apply",
    "checking": "check",
    "landing": "land",
    "blocked": "wait",
    "reopening": "reopen",
}


def find_or_add_free_slot(
    store: Store, context: Context, queue: Queue, host: str, preferred: int = 0
) -> Slot:
    """Return the `preferred` or the lowest free slot on a host, or with "" on this machine."""
    known = store.hosts.get(host) if host else None
    machine = known.machine if known else context.machine
    slots = store.slots.of_queue(queue.name)
    for slot in sorted(slots, key=lambda slot: slot.number != preferred):
        if (slot.stage, slot.machine) == ("free", machine):
            return slot
    store.slots.add(slot := Slot(queue.name, len(slots) + 1, machine, host))
    return slot


def enter_stage(store: Store, queue: Queue, before: Slot, after: Slot, machine: str = "") -> None:
    """Store a slot's new stage and replace its job, which runs on `machine` or the slot's own."""
    store.jobs.remove(before.job_id)
    if before.errors:
        store.timers.cancel("job-retry", retry_key(before))
    if after.stage != before.stage:
        after = evolve(after, errors=0)
    job_id = ""
    if after.stage in _JOB_OF_STAGE:
        job_id = add_job(store, queue, machine or after.machine, _job_spec(store, queue, after))
    store.slots.save(before, evolve(after, job_id=job_id))


def release_slot(store: Store, queue: Queue, slot: Slot, stage: Stage = "free") -> None:
    """Take a slot from its task. A `kept` one is never used again."""
    enter_stage(store, queue, slot, Slot(slot.queue, slot.number, slot.machine, slot.host, stage))


def retry_key(slot: Slot) -> str:
    """Return the key of the timer that repeats a slot's failed job."""
    return f"{slot.number} {slot.queue}"


def add_job(store: Store, queue: Queue, machine: str, spec: JobSpec) -> str:
    """Store a job with the environment of the queue's workers, and return its id."""
    template = store.queues.template(queue.name)
    environment, path = (template.environment, template.path) if template else (Environment(), "")
    store.jobs.add(job := Job(store.jobs.new_id(), machine, environment, path, spec))
    return job.id


def remove_worktrees(store: Store, queue: Queue) -> None:
    """Start the job that saves and removes a queue's worktrees, on each machine that has any."""
    if queue.workspace:
        for machine in sorted({slot.machine for slot in store.slots.of_queue(queue.name)}):
            add_job(store, queue, machine, JobSpec("remove", queue.workspace))


def is_present(store: Store, context: Context, machine: str) -> bool:
    """Return whether a job for this machine would be started now."""
    host = store.hosts.on_machine(machine)
    return context.is_local(machine) or bool(host and not host.is_away)


def any_present_machine(store: Store, context: Context, queue: Queue, preferred: str) -> str:
    """Return a machine that has the queue's repository and is present, or else nothing."""
    hosts = filter(None, map(store.hosts.get, queue.hosts))
    others = [host.machine for host in hosts] if queue.hosts else [context.machine]
    return next((id for id in [preferred, *others] if id and is_present(store, context, id)), "")


def _job_spec(store: Store, queue: Queue, slot: Slot) -> JobSpec:
    """Describe the job that a slot's stage needs."""
    assert queue.workspace
    assert queue.baseline
    kind, candidate = _JOB_OF_STAGE[slot.stage], slot.candidate
    task = store.tasks.get(slot.task_id)
    has_moved = queue.baseline.machine not in ("", slot.machine)
    needs_branch, number = has_moved and not queue.workspace.remote, task.number if task else 0
    spec = JobSpec(kind, queue.workspace, slot.number, number, needs_branch=needs_branch)
    match kind:
        case "open" | "prepare":
            others = (
                other for other in store.slots.of_queue(queue.name) if other.number != slot.number
            )
            is_quiet = all(other.stage in ("free", "kept", "preparing") for other in others)
            unfinished = task.work.saved if task and task.work.unfinished_in else ""
            return evolve(spec, may_restart=is_quiet, commit=unfinished)
        case "save" if task:
            return evolve(spec, message=_commit_message(store, task))
        case "apply" if task:
            message = _commit_message(store, task)
            return evolve(spec, commit=task.work.saved, onto=candidate.parent, message=message)
        case "check":
            return evolve(spec, commit=candidate.commit, onto=candidate.parent)
        case "land" if task:
            saved = task.work.saved
            return evolve(spec, commit=candidate.commit, onto=candidate.parent, saved=saved)
        case "reopen" if task:
            # A conflict is best resolved against the newest tip, and a failure where it was seen.
            onto = "" if candidate.rejection == "conflict" else candidate.parent
            return evolve(spec, commit=task.work.saved, onto=onto)
        case _:
            return spec


def _commit_message(store: Store, task: Task) -> str:
    subject = "".join(lines_of(store.tasks.body(task.id))[:1])
    answer = store.tasks.answer(task.id).strip() if task.state == "checking" else ""
    return "\n\n".join(filter(None, [subject, answer, f"Moot-Task: {task.id}"])) + "\n"
