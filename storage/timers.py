"""The one table of everything that is due later."""

from attrs import evolve

from .record_table import Queries, table_of
from .records import Timer, TimerKind

REPLACE_ON_CONFLICT = (
    "ON CONFLICT (kind, key) DO UPDATE SET due = excluded.due, detail = excluded.detail"
)
# The timers that count run time, and not the time for which moot was asleep.
RUN_TIME_KINDS = ("run-overdue", "worker-overdue", "task-overdue", "worker-lingers", "stall")
# A paused timer's `due` is this plus the seconds that it has left. No other is even half as late.
_PAUSED = 1e12
_IS_RUNNING = f"due < {_PAUSED / 2}"
_COUNTS_RUN_TIME = f"kind IN {RUN_TIME_KINDS} AND {_IS_RUNNING}"
_HELD_TASKS = "SELECT id FROM requests WHERE target_id = ?1 AND status = 'pending' AND delegated"
_TIMEOUTS_OF_SESSION = f"""(kind IN ('run-overdue', 'worker-overdue') AND key = ?1
    OR kind = 'task-overdue' AND key IN ({_HELD_TASKS}))"""


class Timers(Queries):
    """The queries on timers."""

    _table = table_of("timers", Timer)

    def set(self, kind: TimerKind, key: str, seconds: float = 0, detail: str = "") -> None:
        """Make a timer due in `seconds`, replacing any of this kind and key."""
        sql = f"INSERT INTO timers VALUES (?, ?, ?, ?) {REPLACE_ON_CONFLICT}"
        self._db.change(sql, (kind, key, self._db.now + seconds, detail))
        self._db.changes.timers = True

    def cancel(self, kind: TimerKind, key: str) -> None:
        self._db.change("DELETE FROM timers WHERE kind = ? AND key = ?", (kind, key))

    def get(self, kind: TimerKind, key: str) -> Timer | None:
        """Return a timer, or None. A paused one is due as if it were resumed now."""
        timer = self._table.first("kind = ? AND key = ?", (kind, key))
        if timer and timer.due >= _PAUSED / 2:
            return evolve(timer, due=timer.due - _PAUSED + self._db.now)
        return timer

    def has(self, kind: TimerKind, key: str) -> bool:
        return self.get(kind, key) is not None

    def has_timeouts(self, session_id: str) -> bool:
        """Return whether a session's run, or a task that it holds, has a timeout."""
        return self._table.first(_TIMEOUTS_OF_SESSION, (session_id,)) is not None

    def postpone_timeouts_of(self, session_id: str, seconds: float) -> None:
        self._move(seconds, f"{_TIMEOUTS_OF_SESSION} AND {_IS_RUNNING}", session_id)

    def pause_timeouts_of(self, session_id: str) -> None:
        self.postpone_timeouts_of(session_id, _PAUSED - self._db.now)

    def resume_timeouts_of(self, session_id: str) -> None:
        paused = f"{_TIMEOUTS_OF_SESSION} AND NOT {_IS_RUNNING}"
        self._move(self._db.now - _PAUSED, paused, session_id)

    def postpone_run_time(self, seconds: float) -> None:
        """Postpone every timer that counts run time, unless it is paused."""
        self._move(seconds, _COUNTS_RUN_TIME)

    def _move(self, seconds: float, condition: str, *values: str) -> None:
        sql = f"UPDATE timers SET due = due + ?{len(values) + 1} WHERE {condition}"
        if self._db.change(sql, (*values, seconds)):
            self._db.changes.timers = True

    def make_due(self, kind: TimerKind) -> None:
        self._db.change("UPDATE timers SET due = ? WHERE kind = ?", (self._db.now, kind))
        self._db.changes.timers = True

    def earliest(self, limit: int) -> list[Timer]:
        return self._table.where(f"{_IS_RUNNING} ORDER BY due, kind, key LIMIT ?", (limit,))

    def take_if_due(self, kind: TimerKind, key: str) -> Timer | None:
        """Remove and return a timer if it is due, or else return None."""
        sql = "DELETE FROM timers WHERE kind = ? AND key = ? AND due <= ? RETURNING *"
        return self._table.load_first(sql, (kind, key, self._db.now))
