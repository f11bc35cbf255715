"""Pruning, in steps small enough not to hold up other writes."""

from .database import Database, timestamp

_OLDEST = """
SELECT seq, created_at, EXISTS (
    SELECT 1 FROM requests
    WHERE id = messages.request_id AND status = 'pending' AND messages.kind = 'request')
FROM messages WHERE stream_id = ? ORDER BY seq LIMIT ?
"""


class Retention:
    def __init__(self, database: Database) -> None:
        self._db = database

    def overgrown(self, after: int, step: int, max_age: float, keep: int) -> tuple[list[int], int]:
        """Looks at `step` streams. Returns those with work, and where to go on (0 at the end)."""
        rows = self._db.rows(
            """SELECT id, (:keep AND last_seq - pruned_seq > :keep) OR :cutoff > (
                   SELECT created_at FROM messages
                   WHERE stream_id = streams.id AND seq = pruned_seq + 1)
               FROM streams WHERE id > :after ORDER BY id LIMIT :step""",
            {"keep": keep, "cutoff": self._cutoff(max_age), "after": after, "step": step},
        )
        return [id for id, due in rows if due], rows[-1][0] if len(rows) == step else 0

    def prune(self, stream_id: int, step: int, max_age: float, keep: int) -> bool:
        """Takes up to `step` of a stream's oldest messages, and says whether more may be due."""
        last_seq = self._db.value("SELECT last_seq FROM streams WHERE id = ?", (stream_id,), 0)
        cutoff = self._cutoff(max_age)
        taken = through = 0
        for seq, created_at, pending in self._db.rows(_OLDEST, (stream_id, step)):
            if pending or not (created_at < cutoff or (keep and seq <= last_seq - keep)):
                break
            taken, through = taken + 1, seq
        if taken:
            self._remove(stream_id, through)
        return taken == step

    def prune_jail(self, step: int, max_age: float) -> bool:
        return step == self._db.change(
            """DELETE FROM jail
               WHERE id IN (SELECT id FROM jail ORDER BY id LIMIT ?) AND created_at < ?""",
            (step, self._cutoff(max_age)),
        )

    def drop_stream(self, name: str) -> None:
        """Removes every message. The counter stays, so that no seq is ever used again."""
        for row in self._db.rows("SELECT id, last_seq FROM streams WHERE name = ?", (name,)):
            self._remove(*row)

    def _remove(self, stream_id: int, through: int) -> None:
        oldest = (stream_id, through)
        # A closed request lives as long as the message that closed it.
        self._db.change(
            """DELETE FROM requests WHERE status != 'pending' AND id IN (
                   SELECT request_id FROM messages
                   WHERE stream_id = ? AND seq <= ? AND request_id != ''
                     AND kind = (SELECT iif(status = 'answered', 'answer', 'request')
                                 FROM requests WHERE id = request_id))""",
            oldest,
        )
        self._db.change(
            """DELETE FROM words
               WHERE rowid IN (SELECT serial FROM messages WHERE stream_id = ? AND seq <= ?)""",
            oldest,
        )
        self._db.change("DELETE FROM messages WHERE stream_id = ? AND seq <= ?", oldest)
        self._db.change("DELETE FROM mentions WHERE stream_id = ? AND seq <= ?", oldest)
        sql = "UPDATE streams SET pruned_seq = ?2 WHERE id = ?1 RETURNING name"
        self._db.news.recounted.add(self._db.value(sql, oldest))

    def _cutoff(self, max_age: float) -> str:
        return timestamp(max(0, self._db.now - max_age)) if max_age else ""
