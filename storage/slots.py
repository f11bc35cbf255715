"""The worktrees of coding queues, each with the stage that its task has reached."""

from typing import Literal

from attrs import frozen

from .record_table import Queries, table_of

_WorkStage = Literal["opening", "preparing", "working", "answered", "saving"]
_CheckStage = Literal["queued", "applying", "checking", "passed", "rejected"]
Stage = Literal["free", "kept", _WorkStage, _CheckStage, "landing", "blocked", "reopening"]
Rejection = Literal["", "failed", "conflict", "markers", "unchanged"]


@frozen
class Candidate:
    """A task's change on top of `parent`, which is the branch's tip or the candidate ahead of it.

    If it was rejected, `detail` says why, and `paths` are the files with conflicts.
    """

    parent: str = ""
    commit: str = ""
    parent_has_landed: bool = False
    rejection: Rejection = ""
    detail: str = ""
    paths: tuple[str, ...] = ()
    output: str = ""


@frozen
class Slot:
    """One worktree of a queue. A task keeps it from the start of an attempt until it has landed."""

    queue: str
    number: int
    machine: str
    host: str
    stage: Stage = "free"
    task_id: str = ""
    worker_id: str = ""
    job_id: str = ""  # the job that is under way for it
    landing_order: int = 0  # its order in the line for landing, while it is in that line
    conflicts: int = 0  # how often its worker has been given a conflict to resolve
    candidate: Candidate = Candidate()
    errors: int = 0  # how often in a row its job has failed
    problem: str = ""  # why it cannot go on, for a person
    problem_since: str = ""
    briefing: str = ""  # what follows the Page in its worker's prompt

    @property
    def is_busy(self) -> bool:
        return self.stage not in ("free", "kept")


class Slots(Queries):
    """The queries on the slots of coding queues."""

    _table = table_of("slots", Slot)

    def add(self, slot: Slot) -> None:
        self._table.insert(slot)

    def get(self, queue: str, number: int) -> Slot | None:
        return self._table.first("queue = ? AND number = ?", (queue, number))

    def of_queue(self, queue: str) -> list[Slot]:
        return self._table.where("queue = ? ORDER BY number", (queue,))

    def of_worker(self, session_id: str) -> Slot | None:
        return self._table.first("worker_id = ? AND worker_id != ''", (session_id,))

    def with_job(self, job_id: str) -> Slot | None:
        return self._table.first("job_id = ? AND job_id != ''", (job_id,))

    def with_problems(self) -> list[Slot]:
        """Return the slots that cannot go on without a person."""
        return self._table.where("problem != '' ORDER BY queue, number")

    def save(self, before: Slot, after: Slot) -> None:
        """Store a slot's changes, and notify its queue, and its worker if work begins."""
        self._table.save(before, after, "queue = ? AND number = ?", before.queue, before.number)
        self._db.changes.queues.add(before.queue)
        if after.stage == "working" != before.stage:
            self._db.changes.sessions.add(after.worker_id)  # the worker may run now
