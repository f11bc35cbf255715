"""What may need a person, which needs were dismissed, and the alerts sent about them."""

from collections.abc import Collection

from attrs import frozen

from .database import as_list, each_of
from .record_table import Queries, table_of
from .records import Session, StoredBlocker
from .tasks import Task

# An entry may vanish for a moment, during a retry, and is not sent again when it returns.
_REMEMBERED_SECONDS = 86400
# SQLite uses a partial index only for a query that repeats its condition.
_MAY_NEED_A_PERSON = """id IN (SELECT id FROM sessions WHERE state = 'needs-input'
    UNION SELECT id FROM sessions WHERE silent_since > 0
    UNION SELECT id FROM sessions INDEXED BY sessions_failing
    WHERE state != 'ended' AND ignored_hints + infrastructure_failures + failed_runs > 0)"""


class NeedQueries(Queries):
    """The queries for what may need a person. Each has an index of its own."""

    _sessions = table_of("sessions", Session)
    _tasks = table_of("tasks", Task)
    _blockers = table_of("blockers", StoredBlocker)

    def struggling_sessions(self) -> list[Session]:
        """Return the sessions that need input or have stalled, or whose latest wake failed."""
        return self._sessions.where(f"{_MAY_NEED_A_PERSON} ORDER BY id")

    def working_but_inactive_since(self, ids: Collection[str], moment: float) -> list[str]:
        """Return those of the sessions that work, with no stored activity since then."""
        sql = """SELECT sessions.id FROM json_each(?) CROSS JOIN sessions ON sessions.id = value
            WHERE state = 'working' AND NOT EXISTS (SELECT 1 FROM timers WHERE kind = 'stall'
                AND timers.key = sessions.id AND CAST(nullif(detail, '') AS REAL) > ?)"""
        return self._db.values(sql, (as_list(ids), moment))

    def unreachable_with_work(self) -> list[Session]:
        """Return the unreachable sessions that have a run, are owed one, or owe an answer."""
        condition = """unreachable != '' AND (must_run
            OR EXISTS (SELECT 1 FROM runs WHERE session_id = sessions.id)
            OR EXISTS (SELECT 1 FROM requests
                WHERE target_id = sessions.id AND status = 'pending')) ORDER BY id"""
        return self._sessions.where(condition)

    def unreachable_on_hosts(self) -> list[Session]:
        return self._sessions.where("unreachable != '' AND host != '' ORDER BY id")

    def crashed_sessions(self) -> list[Session]:
        return self._sessions.where("reason = 'exited' AND NOT is_dismissed ORDER BY id")

    def failed_tasks(self, clip: int) -> list[tuple[Task, str]]:
        """Return the failed tasks that are not dismissed, each with the start of its body."""
        sql = f"""SELECT {self._tasks.columns}, substr(body, 1, ?) FROM tasks
            INDEXED BY tasks_failed WHERE state = 'failed' AND NOT is_dismissed ORDER BY id"""
        return [(self._tasks.load(row), row[-1]) for row in self._db.rows(sql, (clip,))]

    def blockers(self, reasons: Collection[str]) -> list[StoredBlocker]:
        return self._blockers.where_in("reason", reasons)

    def dismissed(self) -> set[str]:
        return set(self._db.values("SELECT id FROM dismissals"))

    def dismiss(self, ids: Collection[str]) -> None:
        sql = "INSERT INTO dismissals VALUES (?) ON CONFLICT DO NOTHING"
        self._db.change_many(sql, [(id,) for id in ids])

    def forget_dismissals(self, ids: Collection[str]) -> None:
        self._db.change(f"DELETE FROM dismissals WHERE id IN {each_of('?')}", (as_list(ids),))


@frozen
class Failure:
    """An alert target that cannot be reached, with its latest error."""

    target: str
    label: str
    error: str
    since: str


class Alerts(Queries):
    """What each alert target has been sent. A target is a keyed hash, since its URL is a secret."""

    _failures = table_of("alert_failures", Failure)

    def sent_to(self, target: str) -> set[str]:
        return set(self._db.values("SELECT entry FROM alerts WHERE target = ?", (target,)))

    def note_sent(self, target: str, entries: Collection[str], current: Collection[str]) -> None:
        """Record that entries were sent, and forget old ones that are no longer `current`."""
        sql = f"DELETE FROM alerts WHERE target = ? AND sent_at < ? AND entry NOT IN {each_of('?')}"
        self._db.change(sql, (target, self._db.now - _REMEMBERED_SECONDS, as_list(current)))
        sql = """INSERT INTO alerts SELECT ?, value, ? FROM json_each(?)
            WHERE true ON CONFLICT DO NOTHING"""
        self._db.change(sql, (target, self._db.now, as_list(entries)))
        self.note_success(target)

    def note_success(self, target: str) -> None:
        self._db.change("DELETE FROM alert_failures WHERE target = ?", (target,))

    def note_failure(self, target: str, label: str, error: str) -> None:
        sql = """INSERT INTO alert_failures VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (target) DO UPDATE SET label = ?2, error = ?3"""
        self._db.change(sql, (target, label, error, self._db.stamp))

    def failures(self) -> list[Failure]:
        return self._failures.where("true ORDER BY label")

    def keep_only(self, targets: Collection[str]) -> None:
        """Forget all targets but these."""
        for table in ("alerts", "alert_failures", "owed_results"):
            sql = f"DELETE FROM {table} WHERE target NOT IN {each_of('?')}"
            self._db.change(sql, (as_list(targets),))
