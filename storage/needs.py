"""Queries for what may need a person, each with an index of its own, and the dismissed needs."""

from collections.abc import Collection

from .database import Database, as_json, each_of
from .record_table import Table
from .records import Session, StoredBlocker
from .tasks import Task

# SQLite uses a partial index only for a query that repeats its condition.
_MAY_NEED_A_PERSON = """id IN (SELECT id FROM sessions WHERE state = 'needs-input'
    UNION SELECT id FROM sessions WHERE silent_since > 0
    UNION SELECT id FROM sessions INDEXED BY sessions_failing
    WHERE state != 'ended' AND ignored_hints + infrastructure_failures + provider_failures > 0)"""


class NeedQueries:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._sessions = Table(database, "sessions", Session)
        self._tasks = Table(database, "tasks", Task)
        self._blockers = Table(database, "blockers", StoredBlocker)

    def struggling_sessions(self) -> list[Session]:
        """Return the sessions that need input or have stalled, or whose latest wake failed."""
        return self._sessions.where(f"{_MAY_NEED_A_PERSON} ORDER BY id")

    def working_but_inactive_since(self, ids: Collection[str], moment: float) -> list[str]:
        """Return those of the sessions that work, with no stored activity since then."""
        return self._db.values(
            """SELECT sessions.id FROM json_each(?) CROSS JOIN sessions ON sessions.id = value
               WHERE state = 'working' AND NOT EXISTS (SELECT 1 FROM timers WHERE kind = 'stall'
                   AND timers.key = sessions.id AND CAST(nullif(detail, '') AS REAL) > ?)""",
            (as_json(list(ids)), moment),
        )

    def unreachable_with_work(self) -> list[Session]:
        """Return the unreachable sessions that have a run, are owed one, or owe an answer."""
        return self._sessions.where(
            """unreachable != '' AND (must_run
               OR EXISTS (SELECT 1 FROM runs WHERE session_id = sessions.id)
               OR EXISTS (SELECT 1 FROM requests
                   WHERE target_id = sessions.id AND status = 'pending')) ORDER BY id"""
        )

    def unreachable_on_hosts(self) -> list[Session]:
        return self._sessions.where("unreachable != '' AND host != '' ORDER BY id")

    def crashed_sessions(self) -> list[Session]:
        return self._sessions.where("reason = 'exited' AND NOT is_dismissed ORDER BY id")

    def failed_tasks(self, clip: int) -> list[tuple[Task, str]]:
        """Return the failed tasks that are not dismissed, each with the start of its body."""
        rows = self._db.rows(
            f"""SELECT {self._tasks.columns}, substr(body, 1, ?) FROM tasks INDEXED BY tasks_failed
                WHERE state = 'failed' AND NOT is_dismissed ORDER BY id""",
            (clip,),
        )
        return [(self._tasks.load(row), row[-1]) for row in rows]

    def blockers(self, reasons: Collection[str]) -> list[StoredBlocker]:
        return self._blockers.where(f"reason IN {each_of('?')}", (as_json(list(reasons)),))

    def dismissed(self) -> set[str]:
        return set(self._db.values("SELECT id FROM dismissals"))

    def dismiss(self, ids: Collection[str]) -> None:
        sql = "INSERT INTO dismissals VALUES (?) ON CONFLICT DO NOTHING"
        self._db.change_many(sql, [(id,) for id in ids])

    def forget_dismissals(self, ids: Collection[str]) -> None:
        self._db.change(f"DELETE FROM dismissals WHERE id IN {each_of('?')}", (as_json(list(ids)),))
