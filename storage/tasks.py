"""Tasks, the lists in which they arrive, and what they come after.

A task has a row in `requests` only once it has a holder. So however many wait, nothing that
goes through open requests is any slower.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from attrs import field, frozen

from .database import Database, Row, as_json, each_of
from .record_table import Table
from .records import Meta, Request

TaskState = Literal["waiting", "held", "checking", "done", "failed", "cancelled"]
# What failed a task: a request that it comes after, its holder by giving up, or else moot.
FailedBy = Literal["", "dependency", "holder"]

_IS_DUE = "queue = ? AND state = 'waiting' AND is_delayed = false"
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
class Work:
    """What a task's workers have produced so far.

    `saved` is the commit that holds the latest change, in the repository on `machine`. `ignored`
    has the new files that git left out of it, and `output` is the end of its failed check's.
    """

    saved: str = ""
    machine: str = ""
    size: Size = Size()
    ignored: tuple[str, ...] = ()
    output: str = ""
    refused: tuple[RefusedCall, ...] = ()  # in the latest try, like the next field
    has_edited: bool = False
    answer_meta: Meta = field(factory=Meta, hash=False)


@frozen
class Task:
    """It has the id of its request. `holder` is the latest, and `tries` what became of others."""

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
    number: int = 0  # its place in its queue, from 1
    commit_id: str = ""  # the commit with which it landed
    work: Work = Work()
    failed_by: FailedBy = ""

    @property
    def is_open(self) -> bool:
        return self.state in ("waiting", "held", "checking")


@frozen
class TaskList:
    """Tasks that are stored, but have no rows of their own yet. Their ids follow from `serial`,
    and their numbers from `number`.
    """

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


class Tasks:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "tasks", Task)
        self._lists = Table(database, "task_lists", TaskList)

    def reserve(self, queue: str, count: int) -> int:
        """Counts new tasks as waiting, and returns the serial of the first."""
        self._count(queue, f"waiting = waiting + {count}")
        return self._db.take_serials(count)

    def keep_lists(self, lists: Sequence[TaskList]) -> None:
        self._lists.insert_all(lists)

    def has_lists(self, queue: str, through: int = 1 << 62) -> bool:
        sql = "SELECT 1 FROM task_lists WHERE queue = ? AND serial <= ? LIMIT 1"
        return bool(self._db.value(sql, (queue, through)))

    def take_list(self, queue: str) -> TaskList:
        [first] = self._lists.where("queue = ? ORDER BY serial LIMIT 1", (queue,))
        self._db.change("DELETE FROM task_lists WHERE serial = ?", (first.serial,))
        return first

    def unpack(self, listed: TaskList) -> list[str]:
        """Gives each task its row, and returns their ids."""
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
        sql = "UPDATE tasks SET is_delayed = false WHERE id BETWEEN ? AND ? RETURNING queue"
        self._db.changes.queues.update(self._db.values(sql, (first_id, last_id)))

    def get(self, id: str) -> Task | None:
        return self._table.first("id = ?", (id,))

    def get_all(self, ids: Collection[str]) -> dict[str, Task]:
        found = self._table.where(f"id IN {each_of('?')} ORDER BY id", (as_json(list(ids)),))
        return {task.id: task for task in found}

    def numbered(self, queue: str, number: int) -> Task | None:
        return self._table.first("queue = ? AND number = ?", (queue, number))

    def answer(self, id: str) -> str:
        return self._db.value("SELECT answer FROM tasks WHERE id = ?", (id,))

    def body(self, id: str) -> str:
        return self._db.value("SELECT body FROM tasks WHERE id = ?", (id,))

    def answers(self, ids: Collection[str], clip: int) -> dict[str, str]:
        """Returns `clip` characters of each request's answer, if that is still stored."""
        sql = f"SELECT value, substr({_ANSWER}, 1, ?2) FROM json_each(?1)"
        rows = self._db.rows(sql, (as_json(list(ids)), clip))
        return {id: answer for id, answer in rows if answer is not None}

    def answer_sizes(self, ids: Collection[str]) -> list[int]:
        """Returns the sizes in bytes of these requests' answers."""
        sql = f"SELECT coalesce(octet_length({_ANSWER}), 0) FROM json_each(?)"
        return self._db.values(sql, (as_json(list(ids)),))

    def holds_a_dependant(self, holder_id: str, after_id: str) -> bool:
        """Whether a session holds a task that comes after this request."""
        sql = """SELECT 1 FROM requests CROSS JOIN dependencies ON task_id = requests.id
            WHERE target_id = ? AND status = 'pending' AND after_id = ? LIMIT 1"""
        return bool(self._db.value(sql, (holder_id, after_id)))

    def next_ready(self, queue: str) -> Task | None:
        return self._table.first(f"{_IS_DUE} AND is_blocked = false ORDER BY id", (queue,))

    def first_blocked(self, queue: str) -> Task | None:
        return self._table.first(f"{_IS_DUE} AND is_blocked = true ORDER BY id", (queue,))

    def held(self, queue: str) -> list[Task]:
        return self._table.where("queue = ? AND state = 'held' ORDER BY holder_id", (queue,))

    def next_dropped(self, queue: str) -> Task | None:
        """A worker's task stays out until its run is over, so that no two ever work on it."""
        return self._table.first(
            """queue = ?1 AND dropped_for != '' AND NOT EXISTS (SELECT 1 FROM takers
                   WHERE takers.queue = ?1 AND session_id = holder_id AND role = 'worker')
               ORDER BY id""",
            (queue,),
        )

    def open_from(self, asker_id: str, limit: int, queue: str | None = None) -> list[Task]:
        where = "" if queue is None else "AND queue = :queue"
        return self._table.where(  # with a bound limit, SQLite would plan it anew each time
            f"asker_id = :asker {where} AND {_OPEN} ORDER BY queue, id LIMIT {limit}",
            {"asker": asker_id, "queue": queue},
        )

    def expects_answers(self, asker_id: str) -> bool:
        """Whether it has open tasks in a queue that does not count on it as a member."""
        return bool(
            self._db.value(
                f"""WITH RECURSIVE asked (queue) AS (
                        SELECT ?2 UNION SELECT (SELECT min(queue) FROM tasks
                            WHERE asker_id = ?1 AND queue > asked.queue AND {_OPEN}) FROM asked)
                    SELECT 1 FROM asked WHERE queue != '' AND queue NOT IN (
                        SELECT queue FROM takers WHERE session_id = ?1 AND role = 'member')""",
                (asker_id, ""),
            )
        )

    def first_of_each_untold_asker(self, queue: str, cause: str, limit: int) -> list[str]:
        """The id of one waiting task for each asker who has no blocker with this cause."""
        return self._db.values(
            """WITH RECURSIVE askers (asker) AS (
                   SELECT ?4 UNION SELECT (SELECT min(asker_id) FROM tasks
                       WHERE asker_id > asker AND settled_at = '') FROM askers),
               firsts (first) AS MATERIALIZED (
                   SELECT (SELECT id FROM tasks INDEXED BY tasks_open WHERE asker_id = asker
                       AND queue = ?1 AND settled_at = '' AND state = 'waiting'
                       ORDER BY id LIMIT 1)
                   FROM askers WHERE asker NOT IN (
                       SELECT asker_id FROM blockers CROSS JOIN tasks ON id = request_id
                       WHERE blockers.cause = ?2 AND blockers.cause != ''))
               SELECT first FROM firsts WHERE first IS NOT NULL LIMIT ?3""",
            (queue, cause, limit, ""),
        )

    def oldest(self, queue: str, limit: int) -> list[Task]:
        return self._table.where("queue = ? ORDER BY id LIMIT ?", (queue, limit))

    def page(
        self, queue: str, state: TaskState | None, after: str, since: str, limit: int, clip: int
    ) -> tuple[list[tuple[Task, Texts]], bool]:
        """Returns tasks in their order, with `clip` characters of each body, and whether more
        follow. It leaves out those that were settled before `since`.
        """

        def load(row: Row) -> tuple[Task, Texts]:
            return self._table.load(row), Texts(*row[-2:])

        # With `queue = ?`, PostgreSQL may walk through the other queues' tasks by their ids.
        return self._db.page(
            f"""SELECT {self._table.columns}, substr(body, 1, ?), answer
                FROM tasks INDEXED BY tasks_in_order
                WHERE (queue, id) > (?, ?) AND queue <= ? AND (? IS NULL OR state = ?)
                    AND (settled_at = '' OR settled_at >= ?) ORDER BY queue, id""",
            (clip, queue, after, queue, state, state, since),
            limit,
            load,
            "answer",
        )

    def save(self, before: Task, after: Task, **texts: str) -> None:
        self._table.save(before, after, "id = ?", before.id, **texts)
        if (old := before.state) != (new := after.state):
            landed = ", landed = landed + 1" if after.commit_id else ""
            self._count(before.queue, f"{old} = {old} - 1, {new} = {new} + 1{landed}")
        self._db.changes.queues.add(before.queue)

    def drop(self, held: Sequence[Request], reason: str, detail: str) -> None:
        """Takes tasks from their holders, who can then answer no more. Their queues do the rest."""
        for request in held:
            self._table.update({"dropped_for": reason, "cause": detail}, "id = ?", request.id)
            self.withdraw_request(request)

    def withdraw_request(self, request: Request) -> None:
        """Removes the request to a task's holder. For its asker, the task is still pending."""
        self._db.change("DELETE FROM requests WHERE id = ?", (request.id,))
        self.clear_blockers(request.id)
        self._db.changes.queues.add(request.queue)
        self._db.changes.sessions.update((request.asker_id, request.target_id))

    def clear_blockers(self, id: str) -> None:
        self._db.change(
            "DELETE FROM blockers WHERE request_id = ?1 OR (cause = ?1 AND cause != '')", (id,)
        )

    def remove(self, tasks: Sequence[Task]) -> None:
        """For a queue that goes, so its counts are left as they are."""
        ids = (as_json([task.id for task in tasks]),)
        self._db.change(f"DELETE FROM dependencies WHERE task_id IN {each_of('?')}", ids)
        self._db.change(f"DELETE FROM tasks WHERE id IN {each_of('?')}", ids)

    def comes_after(self, id: str) -> list[str]:
        sql = "SELECT after_id FROM dependencies WHERE task_id = ? ORDER BY after_id"
        return self._db.values(sql, (id,))

    def dependants(self, after_id: str, beyond: str, limit: int) -> list[str]:
        """The ids of the tasks that have not had this request's answer yet."""
        return self._db.values(
            f"""SELECT task_id FROM dependencies
                WHERE after_id = ? AND task_id > ? AND NOT is_met ORDER BY task_id LIMIT {limit}""",
            (after_id, beyond),
        )

    def unmet(self, ids: Collection[str]) -> dict[str, list[str]]:
        """For each task, the requests whose answers it has not had yet."""
        unmet: defaultdict[str, list[str]] = defaultdict(list)
        for id, after_id in self._db.rows(
            f"""SELECT task_id, after_id FROM dependencies
                WHERE task_id IN {each_of("?")} AND NOT is_met ORDER BY task_id, after_id""",
            (as_json(list(ids)),),
        ):
            unmet[id].append(after_id)
        return unmet

    def meet(self, ids: Collection[str], answered: Collection[str]) -> None:
        self._db.change(
            f"""UPDATE dependencies SET is_met = true
                WHERE task_id IN {each_of("?")} AND after_id IN {each_of("?")}""",
            (as_json(list(ids)), as_json(list(answered))),
        )

    def _count(self, queue: str, assignments: str) -> None:
        sql = f"UPDATE queues SET {assignments}, changed_at = ? WHERE name = ?"
        self._db.change(sql, (self._db.now, queue))
        self._db.changes.queues.add(queue)
