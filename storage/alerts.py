"""Which entries each alert target has been sent, and which targets are failing.

A target is stored as a keyed hash, since its URL is a secret.
"""

from collections.abc import Collection

from attrs import frozen

from .database import Database, as_json, each_of
from .record_table import Table

# An entry may vanish for a moment, during a retry, and is not sent again when it returns.
_REMEMBERED_SECONDS = 86400


@frozen
class Failure:
    """An alert target that cannot be reached, with its latest error."""

    target: str
    label: str
    error: str
    since: str


class Alerts:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._failures = Table(database, "alert_failures", Failure)

    def sent_to(self, target: str) -> set[str]:
        return set(self._db.values("SELECT entry FROM alerts WHERE target = ?", (target,)))

    def note_sent(self, target: str, entries: Collection[str], current: Collection[str]) -> None:
        """Record that entries were sent, and forget old ones that are no longer `current`."""
        self._db.change(
            f"DELETE FROM alerts WHERE target = ? AND sent_at < ? AND entry NOT IN {each_of('?')}",
            (target, self._db.now - _REMEMBERED_SECONDS, as_json(list(current))),
        )
        self._db.change(
            """INSERT INTO alerts SELECT ?, value, ? FROM json_each(?)
               WHERE true ON CONFLICT DO NOTHING""",
            (target, self._db.now, as_json(list(entries))),
        )
        self.note_success(target)

    def note_success(self, target: str) -> None:
        self._db.change("DELETE FROM alert_failures WHERE target = ?", (target,))

    def note_failure(self, target: str, label: str, error: str) -> None:
        self._db.change(
            """INSERT INTO alert_failures VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (target) DO UPDATE SET label = ?2, error = ?3""",
            (target, label, error, self._db.stamp),
        )

    def failures(self) -> list[Failure]:
        return self._failures.where("true ORDER BY label")

    def keep_only(self, targets: Collection[str]) -> None:
        """Forget all targets but these."""
        for table in ("alerts", "alert_failures"):
            sql = f"DELETE FROM {table} WHERE target NOT IN {each_of('?')}"
            self._db.change(sql, (as_json(list(targets)),))
