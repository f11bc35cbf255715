"""Tasks, the lists in which they arrive, and their dependencies.

A task has a row in `requests` only once it has a holder, so waiting tasks do not slow any query
about open requests.
"""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from attrs import field, frozen

from .database import Row, as_json, as_list, each_of
from .queues import Agent
from .record_table import KeyedQueries, table_of
from .records import Meta, Request, StoredFailure
from .timers import Timers

TaskState = Literal["waiting", "held", "checking", "done", "failed", "cancelled"]
# Why a task failed: a dependency failed, or its holder gave up. It is empty if moot failed it.
FailedBy = Literal["", "dependency", "holder"]

SETTLING_SECONDS = 3  # the shortest time for which a queue has to stay settled to be reported

_IS_DUE = "queue = ? AND state = 'waiting' AND is_delayed = false"
_READY_IN_ORDER = f"{_IS_DUE} AND is_blocked = false ORDER BY id"
_OPEN = "settled_at = ''"
# The answer to the request whose id is `value`. A task keeps its own, whatever becomes of mail.
_ANSWER = """coalesce(
    (SELECT answer FROM tasks WHERE id = value AND state = 'done'),
    (SELECT body FROM requests CROSS JOIN messages ON serial = serial_of(answer_id)
     WHERE id = value))"""


@frozen
class RefusedCall:
    """A tool call that an agent was not permitted to make.

    `allow` is the value of `--allow` that would permit it, if there is one.
    """

    call: str
    allow: str = ""
    is_edit: bool = False


@frozen
class Size:
    """How many files a change touches, and how many lines it adds and removes."""

    files: int = 0
    insertions: int = 0
    deletions: int = 0


@frozen
class AgentOnHost:
    agent: Agent
    host: str


@frozen
class Excuse:
    """A suspension in which a task kept its attempts, after failures that it may have caused."""

    failure: StoredFailure
    of: AgentOnHost
    suspension_id: str


@frozen
class Landing:
    """The settings with which a task landed, which its queue may have changed since."""

    branch: str
    base: str
    remote: str
    machine: str  # on which the queue had opened its repository
    is_checked: bool


@frozen
class Work:
    """What a task's workers have produced so far.

    `saved` is the commit that holds the latest change, in the repository on `machine`. `ignored`
    has the new files that git left out of it, and `output` ends its failed check's output.
    """

    saved: str = ""
    machine: str = ""
    size: Size = Size()
    ignored: tuple[str, ...] = ()
    output: str = ""
    refused: tuple[RefusedCall, ...] = ()  # in the latest attempt, like `has_edited`
    has_edited: bool = False
    answer_meta: Meta = field(factory=Meta, hash=False)
    note: str = ""  # for its next holders, from whoever retried it
    last_words: str = ""  # of the worker that last lost it
    failure: StoredFailure = ""  # that worker's
    crash: AgentOnHost | None = None  # the latest worker that crashed or stalled
    excuses: tuple[Excuse, ...] = ()  # since it was added or retried
    unfinished_in: int = 0  # the slot of `saved`, if the next worker is to go on with it
    landing: Landing | None = None


@frozen
class Task:
    """A task, which has the id of its request.

    The holder is the latest one, and `tries` says how each earlier attempt ended.
    """

    id: str
    queue: str
    asker_id: str
    asker_name: str
    created_at: str
    hops: int
    origin: int
    state: TaskState = "waiting"
    is_delayed: bool = False
    is_blocked: bool = False  # it lacks an answer that it comes after
    attempts: int = 0
    holder_id: str = ""
    holder_name: str = ""
    message_id: str = ""  # the question in its holder's inbox
    started_at: str = ""
    dropped_for: str = ""  # why its holder has lost it, until its queue has taken it back
    tries: tuple[str, ...] = ()
    cause: str = ""
    settled_at: str = ""
    answer_id: str = ""
    is_dismissed: bool = False  # it has failed, and a person has seen that
    meta: Meta = field(factory=Meta, hash=False)
    number: int = 0  # its position in its queue, from 1
    commit_id: str = ""  # the commit with which it landed
    work: Work = Work()
    failed_by: FailedBy = ""

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "held", "checking")


@frozen
class TaskList:
    """A batch of tasks without rows of their own yet, counted up from `serial` and `number`."""

    serial: int
    number: int
    queue: str
    asker_id: str
    asker_name: str
    created_at: str
    hops: int
    origin: int
    due: float
    after: tuple[str, ...]
    meta: Meta
    bodies: str  # a JSON array


class Texts(NamedTuple):
    body: str
    answer: str


def task_id(serial: int) -> str:
    return f"req_{serial:016x}"


class Tasks(KeyedQueries[Task]):
    """The queries on tasks, their dependencies, and the lists that are yet to be unpacked."""

    _table = table_of("tasks", Task)
    _lists = table_of("task_lists", TaskList)

    def reserve(self, queue: str, count: int) -> int:
        """Count new tasks as waiting, and return the serial of the first."""
        self._update_counts(queue, f"waiting = waiting + {count}")
        return self._db.take_serials(count)

    def add_lists(self, lists: Sequence[TaskList]) -> None:
        self._lists.insert_all(lists)

    def has_lists(self, queue: str, through: int = 1 << 62) -> bool:
        """Return whether a queue has lists still to unpack, up to the serial `through`."""
        sql = "SELECT 1 FROM task_lists WHERE queue = ? AND serial <= ? LIMIT 1"
        return bool(self._db.value(sql, (queue, through)))

    def take_list(self, queue: str) -> TaskList:
        """Remove and return a queue's oldest list."""
        [first] = self._lists.where("queue = ? ORDER BY serial LIMIT 1", (queue,))
        self._db.change("DELETE FROM task_lists WHERE serial = ?", (first.serial,))
        return first

    def unpack(self, listed: TaskList) -> list[str]:
        """Give each task of a list its row, and return their ids."""
        ids = self._db.values(
            """INSERT INTO tasks (id, body, queue, asker_id, asker_name, created_at, hops, origin,
                   is_delayed, is_blocked, meta, number)
               SELECT printf('req_%016x', ? + key), value, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? + key
               FROM json_each(?) RETURNING id""",
            (
                listed.serial, listed.queue, listed.asker_id, listed.asker_name, listed.created_at,
                listed.hops, listed.origin, listed.due > self._db.now, bool(listed.after),
                as_json(listed.meta), listed.number, listed.bodies,
            ),
        )  # fmt: skip
        pairs = [(id, after_id) for id in ids for after_id in listed.after]
        self._db.change_many("INSERT INTO dependencies VALUES (?, ?, false)", pairs)
        self._db.changes.queues.add(listed.queue)
        return sorted(ids)

    def end_delay(self, first_id: str, last_id: str) -> None:
        """Let the delayed tasks with ids in this range start."""
        sql = "UPDATE tasks SET is_delayed = false WHERE id BETWEEN ? AND ? RETURNING queue"
        self._db.changes.queues.update(self._db.values(sql, (first_id, last_id)))

    def get_all(self, ids: Collection[str]) -> dict[str, Task]:
        found = self._table.where_in("id", ids, "ORDER BY id")
        return {task.id: task for task in found}

    def with_number(self, queue: str, number: int) -> Task | None:
        return self._table.first("queue = ? AND number = ?", (queue, number))

    def answer(self, id: str) -> str:
        return self._db.value("SELECT answer FROM tasks WHERE id = ?", (id,))

    def body(self, id: str) -> str:
        return self._db.value("SELECT body FROM tasks WHERE id = ?", (id,))

    def answers(self, ids: Collection[str], clip: int) -> dict[str, str]:
        """Return `clip` characters of each request's answer, if that is still stored."""
        sql = f"SELECT value, substr({_ANSWER}, 1, ?2) FROM json_each(?1)"
        rows = self._db.rows(sql, (as_list(ids), clip))
        return {id: answer for id, answer in rows if answer is not None}

    def answer_sizes(self, ids: Collection[str]) -> list[int]:
        """Return the sizes in bytes of these requests' answers."""
        sql = f"SELECT coalesce(octet_length({_ANSWER}), 0) FROM json_each(?)"
        return self._db.values(sql, (as_list(ids),))

    def holds_a_dependant(self, holder_id: str, after_id: str) -> bool:
        """Return whether a session holds a task that depends on the request `after_id`."""
        sql = """SELECT 1 FROM requests CROSS JOIN dependencies ON task_id = requests.id
            WHERE target_id = ? AND status = 'pending' AND after_id = ? LIMIT 1"""
        return bool(self._db.value(sql, (holder_id, after_id)))

    def next_ready(self, queue: str) -> Task | None:
        return self._table.first(_READY_IN_ORDER, (queue,))

    def first_ready(self, queue: str, limit: int) -> list[Task]:
        return self._table.where(f"{_READY_IN_ORDER} LIMIT ?", (queue, limit))

    def first_blocked(self, queue: str) -> Task | None:
        return self._table.first(f"{_IS_DUE} AND is_blocked = true ORDER BY id", (queue,))

    def list_held(self, queue: str) -> list[Task]:
        return self._table.where("queue = ? AND state = 'held' ORDER BY holder_id", (queue,))

    def next_dropped(self, queue: str) -> Task | None:
        """Return the oldest task that its holder has lost, for the queue to take back, or None.

        A worker's task is skipped until the worker has gone, so that no two ever work on it.
        """
        condition = """queue = ?1 AND dropped_for != '' AND NOT EXISTS (SELECT 1 FROM takers
                WHERE takers.queue = ?1 AND session_id = holder_id AND role = 'worker')
            ORDER BY id"""
        return self._table.first(condition, (queue,))

    def open_from(self, asker_id: str, limit: int, queue: str | None = None) -> list[Task]:
        """Return an asker's unsettled tasks, in one queue or in all."""
        where = "" if queue is None else "AND queue = :queue"
        return self._table.where(  # with a bound limit, SQLite would plan it anew each time
            f"asker_id = :asker {where} AND {_OPEN} ORDER BY queue, id LIMIT {limit}",
            {"asker": asker_id, "queue": queue},
        )

    def expects_answers(self, asker_id: str) -> bool:
        """Return whether a session has open tasks in a queue of which it is not a member."""
        sql = f"""WITH RECURSIVE asked (queue) AS (
                SELECT ?2 UNION SELECT (SELECT min(queue) FROM tasks
                    WHERE asker_id = ?1 AND queue > asked.queue AND {_OPEN}) FROM asked)
            SELECT 1 FROM asked WHERE queue != '' AND queue NOT IN (
                SELECT queue FROM takers WHERE session_id = ?1 AND role = 'member')"""
        return bool(self._db.value(sql, (asker_id, "")))

    def first_of_each_untold_asker(self, queue: str, cause: str, limit: int) -> list[str]:
        """Return the id of one waiting task for each asker who has no blocker with this cause."""
        sql = """WITH RECURSIVE askers (asker) AS (
                SELECT ?4 UNION SELECT (SELECT min(asker_id) FROM tasks
                    WHERE asker_id > asker AND settled_at = '') FROM askers),
            firsts (first) AS MATERIALIZED (
                SELECT (SELECT id FROM tasks INDEXED BY tasks_open WHERE asker_id = asker
                    AND queue = ?1 AND settled_at = '' AND state = 'waiting'
                    ORDER BY id LIMIT 1)
                FROM askers WHERE asker NOT IN (
                    SELECT asker_id FROM blockers CROSS JOIN tasks ON id = request_id
                    WHERE blockers.cause = ?2 AND blockers.cause != ''))
            SELECT first FROM firsts WHERE first IS NOT NULL LIMIT ?3"""
        return self._db.values(sql, (queue, cause, limit, ""))

    def failed_after(self, queue: str, cursor: str, limit: int) -> list[Task]:
        """Return a batch of a queue's failed tasks, in their order, after the id `cursor`."""
        condition = f"queue = ? AND state = 'failed' AND id > ? ORDER BY id LIMIT {limit}"
        return self._table.where(condition, (queue, cursor))

    def oldest(self, queue: str, limit: int) -> list[Task]:
        return self._table.where("queue = ? ORDER BY id LIMIT ?", (queue, limit))

    def page(
        self, queue: str, state: TaskState | None, after: str, since: str, limit: int, clip: int
    ) -> tuple[list[tuple[Task, Texts]], bool]:
        """Return a page of tasks with `clip` characters of each body, and whether more follow.

        Tasks that were settled before `since` are left out.
        """
        # With `queue = ?`, PostgreSQL may walk through the other queues' tasks by their ids.
        sql = f"""SELECT {self._table.columns}, substr(body, 1, ?), answer
            FROM tasks INDEXED BY tasks_in_order
            WHERE (queue, id) > (?, ?) AND queue <= ? AND (? IS NULL OR state = ?)
                AND (settled_at = '' OR settled_at >= ?) ORDER BY queue, id"""
        bindings = (clip, queue, after, queue, state, state, since)
        return self._db.page(sql, bindings, limit, self._load_with_texts, "answer")

    def save(self, before: Task, after: Task, **texts: str) -> None:
        """Store a task's changes and any `texts` columns, and update its queue's counts."""
        self._table.save(before, after, "id = ?", before.id, **texts)
        if (old := before.state) != (new := after.state):
            landed = ", landed = landed + 1" if after.commit_id else ""
            counts = f"{old} = {old} - 1, {new} = {new} + 1{landed}"
            self._update_counts(before.queue, counts, may_settle=not after.is_open)
        self._db.changes.queues.add(before.queue)

    def drop(self, held: Sequence[Request], reason: str, detail: str) -> None:
        """Take tasks from their holders, who can then no longer answer. Queues do the rest."""
        for request in held:
            self._table.update({"dropped_for": reason, "cause": detail}, "id = ?", request.id)
            self.withdraw_request(request)

    def withdraw_request(self, request: Request) -> None:
        """Remove the request to a task's holder. For its asker, the task is still pending."""
        self._db.change("DELETE FROM requests WHERE id = ?", (request.id,))
        self.clear_blockers(request.id)
        self._db.changes.queues.add(request.queue)
        self._db.changes.sessions.update((request.asker_id, request.target_id))

    def clear_blockers(self, id: str) -> None:
        """Delete a task's blockers, and those that it has caused."""
        sql = "DELETE FROM blockers WHERE request_id = ?1 OR (cause = ?1 AND cause != '')"
        self._db.change(sql, (id,))

    def remove(self, tasks: Sequence[Task]) -> None:
        """Delete the tasks of a queue that is being deleted, without updating its counts."""
        ids = (as_json([task.id for task in tasks]),)
        self._db.change(f"DELETE FROM dependencies WHERE task_id IN {each_of('?')}", ids)
        self._db.change(f"DELETE FROM tasks WHERE id IN {each_of('?')}", ids)

    def dependency_ids(self, id: str) -> list[str]:
        """Return the ids of the requests that a task depends on."""
        sql = "SELECT after_id FROM dependencies WHERE task_id = ? ORDER BY after_id"
        return self._db.values(sql, (id,))

    def dependants(self, after_id: str, beyond: str, limit: int) -> list[str]:
        """Return a page of the ids of the tasks that still wait for this request's answer."""
        sql = f"""SELECT task_id FROM dependencies
            WHERE after_id = ? AND task_id > ? AND NOT is_met ORDER BY task_id LIMIT {limit}"""
        return self._db.values(sql, (after_id, beyond))

    def unmet_dependencies(self, ids: Collection[str]) -> dict[str, list[str]]:
        """Return, for each task, the ids of the requests whose answers it still waits for."""
        sql = f"""SELECT task_id, after_id FROM dependencies
            WHERE task_id IN {each_of("?")} AND NOT is_met ORDER BY task_id, after_id"""
        return self._db.grouped(sql, (as_list(ids),))

    def mark_dependencies_met(self, ids: Collection[str], answered: Collection[str]) -> None:
        """Mark these tasks' dependencies on the `answered` requests as met."""
        sql = f"""UPDATE dependencies SET is_met = true
            WHERE task_id IN {each_of("?")} AND after_id IN {each_of("?")}"""
        self._db.change(sql, (as_list(ids), as_list(answered)))

    def _load_with_texts(self, row: Row) -> tuple[Task, Texts]:
        return self._table.load(row), Texts(*row[-2:])

    def _update_counts(self, queue: str, assignments: str, *, may_settle: bool = False) -> None:
        """Change a queue's counts, and set the timer for its result if no task is left open."""
        sql = f"UPDATE queues SET {assignments}, changed_at = ? WHERE name = ?"
        bindings = (self._db.now, queue)
        if not may_settle:
            self._db.change(sql, bindings)
        elif self._db.values(f"{sql} RETURNING waiting + held + checking", bindings) == [0]:
            Timers(self._db).set("queue-settled", queue, SETTLING_SECONDS)
        self._db.changes.queues.add(queue)
