"""The one table of everything that is due later."""

from .database import Database
from .record_table import Table
from .records import Timer, TimerKind

REPLACE_ON_CONFLICT = (
    "ON CONFLICT (kind, key) DO UPDATE SET due = excluded.due, detail = excluded.detail"
)


class Timers:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "timers", Timer)

    def set(self, kind: TimerKind, key: str, seconds: float = 0, detail: str = "") -> None:
        """Make a timer due in `seconds`, replacing any of this kind and key."""
        self._db.change(
            f"INSERT INTO timers VALUES (?, ?, ?, ?) {REPLACE_ON_CONFLICT}",
            (kind, key, self._db.now + seconds, detail),
        )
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
        rows = self._db.rows(
            "DELETE FROM timers WHERE kind = ? AND key = ? AND due <= ? RETURNING *",
            (kind, key, self._db.now),
        )
        return self._table.load(rows[0]) if rows else None
