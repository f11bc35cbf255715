"""The baseline of a coding queue: a trial of its set-up and check before any task starts.

It runs when the queue is made or given a new check, and again whenever an idle queue gets tasks.
Otherwise every task would be blamed for a branch that already failed its check.
"""

from collections.abc import Callable

from attrs import evolve

from ...storage.jobs import JobResult
from ...storage.queues import Baseline, Queue
from ...storage.records import Clone
from ...storage.slots import Candidate, Slot
from ...storage.store import Store
from ..sessions.transaction_context import Context
from .slots import enter_stage, find_or_add_free_slot, release_slot
from .workers import find_worker_blocker, present_hosts

NEEDS_A_REMOTE = "Several hosts need a git remote on which to share the branch. Give --remote NAME."


def begin_baseline(store: Store, queue: Queue) -> Queue:
    """Schedule a new baseline if a coding queue that is about to get tasks is idle."""
    baseline = queue.baseline
    if baseline is None or baseline.state != "passed" or queue.waiting or queue.under_way:
        return queue
    again = Baseline(machine=baseline.machine, commit=baseline.commit, is_repeat=True)
    store.queues.save(queue, queue := evolve(queue, baseline=again))
    return queue


def record_landing(store: Store, queue: Queue, commit: str) -> None:
    """Record a landed commit as checked, so that the next baseline need not check it again."""
    assert queue.baseline
    store.queues.save(queue, evolve(queue, baseline=evolve(queue.baseline, commit=commit)))


def start_baseline_step(store: Store, context: Context, queue: Queue) -> Callable[[], None] | None:
    """Return the step that opens the repository, if that is due."""
    if queue.baseline is None or queue.baseline.is_over or queue.is_deleted:
        return None
    if any(slot.is_busy for slot in store.slots.of_queue(queue.name)):
        return None
    if find_worker_blocker(store, context, queue):
        return None

    def open_repository() -> None:
        slot = find_or_add_free_slot(store, context, queue, present_hosts(store, queue)[0])
        enter_stage(store, queue, slot, evolve(slot, stage="opening"))

    return open_repository


def continue_baseline(store: Store, queue: Queue, slot: Slot, result: JobResult) -> None:
    """Apply the result of one of the baseline's jobs."""
    assert queue.workspace
    assert queue.baseline
    if result.status == "no-repository" and queue.baseline.is_optional:
        store.queues.save(queue, evolve(queue, workspace=None, baseline=None))
        release_slot(store, queue, slot)
    elif result.status not in ("ok", "failed") and queue.baseline.is_repeat:
        # Each task will meet the same infrastructure failure, and wait until it is over.
        skipped = evolve(queue.baseline, state="passed", detail=result.detail)
        _end_baseline(store, queue, slot, skipped)
    elif result.status != "ok":
        _fail_baseline(store, queue, slot, result.detail, result.output)
    elif slot.stage == "opening" and len(queue.hosts) > 1 and not queue.workspace.remote:
        _fail_baseline(store, queue, slot, NEEDS_A_REMOTE)
    elif slot.stage == "opening":
        _after_open(store, queue, slot, result)
    elif slot.stage == "preparing" and queue.workspace.check:
        store.queues.save(queue, evolve(queue, baseline=evolve(queue.baseline, state="check")))
        checking = evolve(slot, stage="checking", candidate=Candidate(commit=result.commit))
        enter_stage(store, queue, slot, checking)
    else:
        passed = evolve(queue.baseline, state="passed", commit=slot.candidate.commit)
        _end_baseline(store, queue, slot, passed)


def _after_open(store: Store, queue: Queue, slot: Slot, result: JobResult) -> None:
    """Store what the `open` job found, and start the set-up unless no trial is needed."""
    assert queue.workspace
    assert queue.baseline
    workspace = queue.workspace
    baseline = evolve(queue.baseline, uncommitted=result.uncommitted, detail=result.detail)
    if baseline.is_repeat:
        needs_a_trial = bool(workspace.check) and result.commit != baseline.commit
    else:
        needs_a_trial = bool(workspace.setup or workspace.check)
        baseline = evolve(baseline, is_optional=False, machine=slot.machine)
        opened = Clone(slot.machine, result.repository)
        clones = (*(clone for clone in workspace.clones if clone != opened), opened)
        workspace = evolve(workspace, base=result.base, clones=clones)
        if workspace.folder or len(queue.hosts) < 2:  # otherwise each host has a folder of its own
            workspace = evolve(workspace, folder=result.folder, subfolder=result.subfolder)
            workspace = evolve(workspace, landmark=result.landmark)
    baseline = evolve(baseline, state="setup" if needs_a_trial else "passed")
    store.queues.save(queue, queue := evolve(queue, workspace=workspace, baseline=baseline))
    if needs_a_trial:
        enter_stage(store, queue, slot, evolve(slot, stage="preparing"))
    else:
        release_slot(store, queue, slot)


def _fail_baseline(store: Store, queue: Queue, slot: Slot, detail: str, output: str = "") -> None:
    assert queue.baseline
    failed = evolve(queue.baseline, state="failed", detail=detail, output=output)
    _end_baseline(store, queue, slot, evolve(failed, commit=slot.candidate.commit))


def _end_baseline(store: Store, queue: Queue, slot: Slot, baseline: Baseline) -> None:
    is_paused = queue.is_paused or baseline.state == "failed"
    store.queues.save(queue, evolve(queue, baseline=baseline, is_paused=is_paused))
    release_slot(store, queue, slot)


def without_pause(queue: Queue) -> Queue:
    """Return the queue without its pause. A repository that could not be opened is tried again."""
    baseline = queue.baseline
    if baseline and baseline.state == "failed":
        waived = Baseline("passed", machine=baseline.machine, commit=baseline.commit)
        baseline = waived if baseline.machine else Baseline(is_optional=baseline.is_optional)
    return evolve(queue, is_paused=False, baseline=baseline)
