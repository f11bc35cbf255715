"""Queues, and the sessions to which they hand their tasks."""

from collections.abc import Collection
from typing import Literal

import cattrs
import orjson
from attrs import frozen

from .database import as_json, as_list, each_of
from .errors import MootError
from .project_names import in_text, project_in_sql
from .record_table import KeyedQueries, table_of
from .records import BudgetStop, Environment, Session, StoredFailure, Unreported, Workspace

Role = Literal["member", "worker"]

_TAKER = "queue = ? AND session_id = ?"
_TAKERS = "takers LEFT JOIN sessions ON sessions.id = session_id"
_HOLDS_A_TASK = """EXISTS (
    SELECT 1 FROM takers AS roles CROSS JOIN tasks
    ON tasks.queue = roles.queue AND holder_id = roles.session_id AND tasks.state = 'held'
    WHERE roles.session_id = takers.session_id AND dropped_for = '')"""
_HAS_A_RUN = "EXISTS (SELECT 1 FROM runs WHERE runs.session_id = takers.session_id)"
_IS_AVAILABLE_MEMBER = """role = 'member' AND state != 'ended' AND changed_at != stopped_at
    AND over_budget = '' AND unreachable = ''"""


@frozen
class Baseline:
    """What a coding queue found when it opened its repository and tried its check there.

    The queue starts no task until the state is `passed`. Resuming the queue waives a failure.
    """

    state: Literal["opening", "setup", "check", "passed", "failed"] = "opening"
    is_optional: bool = False  # outside a repository, the queue does without worktrees
    machine: str = ""  # where the repository was opened, once it has been
    uncommitted: int = 0
    detail: str = ""
    output: str = ""
    commit: str = ""  # the newest tip of the branch on which the check has run
    is_repeat: bool = False  # it is tried again because tasks were added to an idle queue

    @property
    def is_over(self) -> bool:
        return self.state in ("passed", "failed")


@frozen
class Agent:
    """A profile that a queue's workers may run, and the model that it is given, if any."""

    name: str
    model: str = ""


@frozen
class Suspension:
    """The failures in a row of a queue's workers that run one agent on one host.

    While it has a `retry_at`, they get no task. With no `failures`, it only lists the tasks of
    their sudden exits, which are too few so far to show that the workers are broken.
    """

    agent: Agent
    host: str
    since: str
    kind: StoredFailure = "workers"
    failures: int = 0
    error: str = ""
    cause: str = ""
    last_words: str = ""
    retry_at: float = 0  # on the wall clock, for people: a timer ends the wait
    retried_at: float = 0  # on the steady clock
    needs_person: bool = False
    id: str = ""  # unlike `since`, this stays when the kind changes
    task_ids: tuple[str, ...] = ()  # one for each failed worker, the latest last
    charged_ids: tuple[str, ...] = ()  # one for each attempt that a sudden exit has used so far

    @property
    def is_in_force(self) -> bool:
        return bool(self.retry_at or self.needs_person)


@frozen
class Queue:
    """A queue's settings, state, and count of tasks in each state. `workers` may be 0.

    A coding queue, whose workers use worktrees, has a `workspace` and a `baseline`.
    """

    name: str
    owner_id: str
    created_at: str
    changed_at: float  # on the steady clock
    workers: int
    attempts: int
    run_timeout: float
    is_paused: bool = False
    is_deleted: bool = False  # it is being emptied, and will then be removed
    over_budget: str = ""  # with `unreported`, the `BudgetStop` that keeps tasks from starting
    unreported: Unreported = ""
    workers_started: int = 0
    waiting: int = 0
    held: int = 0
    done: int = 0
    failed: int = 0
    cancelled: int = 0
    hosts: tuple[str, ...] = ()  # where its workers run, if not on the daemon's machine
    checking: int = 0
    landed: int = 0  # those of the `done` that have a commit
    fingerprint: str = ""  # of the call that made it, so that a repeat is recognised
    workspace: Workspace | None = None
    baseline: Baseline | None = None
    fallbacks: tuple[Agent, ...] = ()  # they take over, in this order, from its template's agent
    suspensions: tuple[Suspension, ...] = ()
    resumed_at: str = ""  # the failure of a worker that is older than this suspends nothing

    @property
    def budget_stop(self) -> BudgetStop | None:
        return BudgetStop(self.over_budget, self.unreported) if self.over_budget else None

    @property
    def under_way(self) -> int:
        return self.held + self.checking

    @property
    def may_start_tasks(self) -> bool:
        is_stopped = self.is_paused or self.is_deleted or self.over_budget
        return not is_stopped and (self.baseline is None or self.baseline.is_over)

    @property
    def total(self) -> int:
        return self.waiting + self.under_way + self.settled

    @property
    def settled(self) -> int:
        return self.done + self.failed + self.cancelled


@frozen
class Taker:
    """A member, who has joined a queue, or a worker, whom the queue started for one task."""

    queue: str
    session_id: str
    role: Role
    task_id: str = ""  # the last one that it was handed
    stopped_at: float = 0  # while this is its session's `changed_at`, it has not worked since


class Queues(KeyedQueries[Queue]):
    """The queries on queues and their takers."""

    _table = table_of("queues", Queue, key="name")
    _takers = table_of("takers", Taker)

    def add(self, queue: Queue, template: Session | None) -> None:
        """Store a new queue. Each of its workers will be a copy of `template`."""
        if not self._table.insert(queue, template=as_json(cattrs.unstructure(template))):
            raise MootError(
                "name-taken",
                f"There is already a queue named {in_text(queue.name)}. Add to it, "
                "choose another name, or remove it with `moot queue delete`.",
            )
        self._db.changes.queues.add(queue.name)

    def replace(self, before: Queue, after: Queue, template: Session | None) -> None:
        """Give a queue other settings, and forget its slots, of which none may be in use."""
        self._db.change("DELETE FROM slots WHERE queue = ?", (before.name,))
        self.set_template(after.name, template)
        self.save(before, after)

    def set_template(self, name: str, template: Session | None) -> None:
        self._table.update({"template": template}, "name = ?", name)

    def template(self, name: str) -> Session | None:
        """Return the session that a queue's workers are copied from, or None."""
        fields = orjson.loads(self._db.value("SELECT template FROM queues WHERE name = ?", (name,)))
        return fields and cattrs.structure(fields, Session)

    def environments(self) -> list[Environment]:
        texts = self._db.values("SELECT template FROM queues WHERE workers > 0")
        return [cattrs.structure(orjson.loads(text)["environment"], Environment) for text in texts]

    def list_after(self, name: str, project: str | None, limit: int) -> list[Queue]:
        """Return a page of queues, in the order of their names."""
        in_project = f"(?2 IS NULL OR {project_in_sql('name')} = ?2)"
        condition = f"name > ?1 AND {in_project} AND NOT is_deleted ORDER BY name LIMIT ?3"
        return self._table.where(condition, (name, project, limit))

    def with_hosts(self) -> list[Queue]:
        return self._table.where("hosts != '[]' AND NOT is_deleted ORDER BY name")

    def with_suspensions(self) -> list[Queue]:
        return self._table.where("suspensions != '[]' AND NOT is_deleted ORDER BY name")

    def workers_by_host(self, queue: str) -> dict[str, int]:
        sql = f"SELECT host, count(*) FROM {_TAKERS} WHERE queue = ? AND role = 'worker' GROUP BY 1"
        return dict(self._db.rows(sql, (queue,)))

    def budget_stops(self, names: Collection[str]) -> dict[str, BudgetStop]:
        """Return those of the named queues that a budget has stopped, each with its stop."""
        sql = f"""SELECT name, over_budget, unreported FROM queues
            WHERE name IN {each_of("?")} AND over_budget != ''"""
        return {name: BudgetStop(*stop) for name, *stop in self._db.rows(sql, (as_list(names),))}

    def notify_stopped_by(self, meter_id: str) -> None:
        """Add the queues that this meter has stopped to the change set."""
        sql = "SELECT name FROM queues WHERE over_budget = ? AND over_budget != ''"
        self._db.changes.queues.update(self._db.values(sql, (meter_id,)))

    def served_by(self, session_id: str) -> str:
        """Return the name of the queue whose task this session holds, or ""."""
        sql = """SELECT takers.queue FROM takers CROSS JOIN tasks ON tasks.id = task_id
            WHERE session_id = ?1 AND holder_id = ?1 AND state = 'held'"""
        return self._db.value(sql, (session_id,), default="")

    def names_near(self, name: str, count: int) -> list[str]:
        return self._table.names_near("name", name, count)

    def names_in_use(self) -> list[str]:
        """Return the names of the queues that may have something to do."""
        sql = """SELECT name FROM queues WHERE waiting + held + checking > 0 OR is_deleted
            UNION SELECT queue FROM slots WHERE task_id != '' OR job_id != ''
            UNION SELECT queue FROM slots WHERE problem != ''
            UNION SELECT queue FROM takers WHERE role = 'worker'"""
        return self._db.values(sql)

    def save(self, before: Queue, after: Queue) -> None:
        self._table.save(before, after, "name = ?", before.name)
        self._db.changes.queues.add(before.name)

    def mark_deleted(self, name: str) -> None:
        """Mark a queue for its actor to empty, a batch at a time, and then remove."""
        self._table.update({"is_deleted": True}, "name = ?", name)
        self._db.changes.queues.add(name)

    def remove(self, name: str) -> None:
        """Delete a queue with its takers and slots, but not its tasks."""
        self._db.change("DELETE FROM takers WHERE queue = ?", (name,))
        self._db.change("DELETE FROM slots WHERE queue = ?", (name,))
        self._db.change("DELETE FROM tallies WHERE queue = ?", (name,))
        self._db.change("DELETE FROM queues WHERE name = ?", (name,))
        self._db.changes.queues.add(name)

    def add_taker(self, taker: Taker) -> None:
        """Store a taker, replacing any with the same queue and session."""
        self.remove_taker(taker.queue, taker.session_id)
        self._takers.insert(taker)

    def remove_taker(self, queue: str, session_id: str) -> None:
        self._db.change(f"DELETE FROM takers WHERE {_TAKER}", (queue, session_id))
        self._db.changes.queues.add(queue)

    def leave_all(self, session_id: str) -> None:
        left = "DELETE FROM takers WHERE session_id = ? RETURNING queue"
        self._db.changes.queues.update(self._db.values(left, (session_id,)))

    def taker(self, queue: str, session_id: str) -> Taker | None:
        return self._takers.first(_TAKER, (queue, session_id))

    def roles_of(self, session_id: str) -> list[Taker]:
        """Return a session's records as a member or worker, one for each queue."""
        return self._takers.where("session_id = ? ORDER BY queue", (session_id,))

    def is_a_worker(self, session_id: str) -> bool:
        return any(taker.role == "worker" for taker in self.roles_of(session_id))

    def taker_ids(self, queue: str, role: Role | None = None) -> list[str]:
        sql = """SELECT session_id FROM takers WHERE queue = ? AND role = coalesce(?, role)
            ORDER BY session_id"""
        return self._db.values(sql, (queue, role))

    def available_members(self, queue: str) -> list[str]:
        """Return the names of the members that will take a task when they are idle."""
        sql = f"SELECT name FROM {_TAKERS} WHERE queue = ? AND {_IS_AVAILABLE_MEMBER} ORDER BY name"
        return self._db.values(sql, (queue,))

    def busy_takers(self, queue: str) -> list[str]:
        """Return the ids of a queue's workers and available members, and of its other holders."""
        sql = f"""SELECT session_id FROM {_TAKERS}
            WHERE queue = ?1 AND (role = 'worker' OR ({_IS_AVAILABLE_MEMBER}))
            UNION SELECT holder_id FROM tasks WHERE queue = ?1 AND state = 'held' ORDER BY 1"""
        return self._db.values(sql, (queue,))

    def idle_member(self, queue: str, last_resort: str) -> str | None:
        """Return the id of the member without a task that has been idle for longest, or None.

        The session `last_resort` is chosen only if there is no other.
        """
        sql = f"""SELECT session_id FROM {_TAKERS}
            WHERE queue = ? AND {_IS_AVAILABLE_MEMBER} AND state = 'awaiting' AND retry_at = 0
            AND NOT {_HOLDS_A_TASK} AND (mode = 'interactive' OR NOT {_HAS_A_RUN})
            ORDER BY session_id = ?, changed_at, session_id LIMIT 1"""
        return self._db.value(sql, (queue, last_resort))

    def find_finished_worker(self, queue: str) -> Taker | None:
        """Return a worker that no longer holds its task and can be ended, or None.

        A worker is left alone while its run is about to end by itself, or its task is being checked
        in a worktree.
        """
        sql = f"""SELECT {self._takers.columns} FROM {_TAKERS}
            WHERE queue = ? AND role = 'worker' AND NOT {_HOLDS_A_TASK}
            AND NOT ({_HAS_A_RUN} AND (state = 'ended' OR EXISTS (
                SELECT 1 FROM tasks WHERE tasks.id = task_id
                AND tasks.state IN ('checking', 'done', 'failed'))))
            AND NOT EXISTS (SELECT 1 FROM slots CROSS JOIN tasks ON tasks.id = slots.task_id
                WHERE worker_id = session_id AND worker_id != '' AND tasks.state = 'checking')
            ORDER BY session_id LIMIT 1"""
        return self._takers.load_first(sql, (queue,))
