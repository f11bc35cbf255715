"""The one table of everything that is due later."""

from .record_table import Queries, table_of
from .records import Timer, TimerKind

REPLACE_ON_CONFLICT = (
    "ON CONFLICT (kind, key) DO UPDATE SET due = excluded.due, detail = excluded.detail"
)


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

    def has(self, kind: TimerKind, key: str) -> bool:
        return self._table.first("kind = ? AND key = ?", (kind, key)) is not None

    def make_due(self, kind: TimerKind) -> None:
        self._db.change("UPDATE timers SET due = ? WHERE kind = ?", (self._db.now, kind))
        self._db.changes.timers = True

    def earliest(self, limit: int) -> list[Timer]:
        return self._table.where("true ORDER BY due, kind, key LIMIT ?", (limit,))

    def take_if_due(self, kind: TimerKind, key: str) -> Timer | None:
        """Remove and return a timer if it is due, or else return None."""
        sql = "DELETE FROM timers WHERE kind = ? AND key = ? AND due <= ? RETURNING *"
        return self._table.load_first(sql, (kind, key, self._db.now))
