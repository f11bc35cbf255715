"""Who is to be told when a session next goes idle, needs input or ends."""

from .database import Database


class Watches:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, session_id: str, watcher_id: str) -> None:
        sql = "INSERT INTO watches VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.run(sql, (session_id, watcher_id))

    def take(self, session_id: str) -> list[str]:
        """Ends the watches on a session, and returns the ids of the watchers."""
        sql = "DELETE FROM watches WHERE session_id = ? RETURNING watcher_id"
        return sorted(self._db.values(sql, (session_id,)))

    def drop_by(self, watcher_id: str) -> None:
        self._db.change("DELETE FROM watches WHERE watcher_id = ?", (watcher_id,))
