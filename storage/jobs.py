"""Jobs: the git work that a machine has to do for a coding queue or a session's worktree.

A job is stored until its result is, so it may be run more than once. Each is safe to repeat.
"""

from typing import Literal

from attrs import Factory, field, frozen

from .record_table import KeyedQueries, table_of
from .records import Environment, Workspace
from .tasks import Size

JobKind = Literal[
    "open", "prepare", "save", "apply", "check", "land", "wait", "reopen", "diff", "remove",
    "verify", "locate", "resolve",
]  # fmt: skip
JobStatus = Literal[
    "ok",
    "error",
    "no-repository",
    "no-checkout",  # it was there when the queue was made
    "no-set-up",  # the set-up fails, and no task's change is the cause
    "failed",
    "conflict",
    "markers",
    "unchanged",
    "moved",
    "checked-out",
    "kept",
]


@frozen
class JobSpec:
    """What a job is to do. Each kind uses only some of the fields.

    `commit` is a task's saved work, or for `check` and `land` its candidate. `onto` is the commit
    to put that on, or is empty for the branch's tip. `task` is the task's number.
    """

    kind: JobKind
    workspace: Workspace
    slot: int = 0
    task: int = 0
    commit: str = ""
    onto: str = ""
    saved: str = ""  # for `land`: the saved work, whose ref is no longer needed afterwards
    message: str = ""
    may_restart: bool = False  # no other task is under way, so a merged branch may start again
    needs_branch: bool = False  # the queue began on another machine, so its branch has to be here
    summary_only: bool = False
    moved_from: str = ""  # for `locate`, whose workspace has the new folder
    landed: dict[str, str] = field(factory=dict[str, str], hash=False)  # commits, by task id


@frozen
class JobResult:
    """How a job ended. `detail` is a sentence for a person, and `output` is a command's own."""

    status: JobStatus = "ok"
    detail: str = ""
    output: str = ""
    commit: str = ""
    parent: str = ""
    size: Size = Factory(Size)
    paths: tuple[str, ...] = ()
    folder: str = ""
    subfolder: str = ""
    base: str = ""
    repository: str = ""
    landmark: str = ""
    uncommitted: int = 0
    check: str = ""  # as it is run in that worktree, where its paths may differ
    holders: dict[str, str] = field(factory=dict[str, str], hash=False)  # `landed`, as it is now


@frozen
class Job:
    """A job for one machine. It runs with the variables and the PATH of whoever made its queue."""

    id: str
    machine: str
    environment: Environment
    path: str
    spec: JobSpec


class Jobs(KeyedQueries[Job]):
    """The queries on the jobs that have no result yet."""

    _table = table_of("jobs", Job)

    def new_id(self) -> str:
        """Return the id for a new job. Later jobs have greater ids."""
        return f"job_{self._db.take_serials(1):016x}"

    def add(self, job: Job) -> None:
        self._table.insert(job)
        self._record_change(job.machine)

    def ids_on(self, machine: str) -> list[str]:
        return self._db.values("SELECT id FROM jobs WHERE machine = ? ORDER BY id", (machine,))

    def remove(self, id: str) -> None:
        """Remove a job. Its machine stops it if it is still running."""
        for machine in self._db.values("DELETE FROM jobs WHERE id = ? RETURNING machine", (id,)):
            self._record_change(machine)

    def environments(self) -> list[Environment]:
        return self._table.distinct("environment", Environment)

    def _record_change(self, machine: str) -> None:
        self._db.changes.machines.add(machine)
        self._db.changes.jobs = True
