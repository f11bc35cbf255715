"""Sessions, their tree, and their live runs."""

from typing import Any

from attrs import evolve

from .database import Database
from .errors import MootError
from .records import Run, Session
from .table import Table

_DESCENDANTS = """
WITH RECURSIVE below (id) AS (
    SELECT id FROM sessions WHERE parent_id = ?
    UNION SELECT sessions.id FROM sessions JOIN below ON parent_id = below.id)
SELECT id FROM below
"""


class Sessions:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "sessions", Session)

    def add(self, session: Session) -> None:
        if not self._table.insert(session):
            raise MootError(
                "name-taken",
                f"There is already a session named {session.name}. Choose another name, "
                "or remove that one with `moot session delete`.",
            )
        self._db.news.sessions.add(session.id)

    def get(self, id: str) -> Session | None:
        return self._table.first("id = ?", (id,))

    def named(self, name: str) -> Session | None:
        return self._table.first("name = ?", (name,))

    def with_id_prefix(self, prefix: str, limit: int) -> list[Session]:
        return self._table.where(
            "id >= ?1 AND id < ?1 || char(0x10ffff) ORDER BY id LIMIT ?2", (prefix, limit)
        )

    def names(self) -> list[str]:
        return [name for (name,) in self._db.rows("SELECT name FROM sessions ORDER BY name")]

    def in_order_made(self, offset: int, limit: int) -> list[Session]:
        return self._table.where("true ORDER BY rowid LIMIT ? OFFSET ?", (limit, offset))

    def alive_after(self, id: str, limit: int) -> list[Session]:
        return self._table.where("id > ? AND state != 'ended' ORDER BY id LIMIT ?", (id, limit))

    def children(self, id: str) -> list[Session]:
        return self._table.where("parent_id = ? ORDER BY rowid", (id,))

    def descendants(self, id: str) -> list[Session]:
        return self._table.where(f"id IN ({_DESCENDANTS}) ORDER BY rowid", (id,))

    def descendant_ids(self, id: str) -> list[str]:
        return [descendant for (descendant,) in self._db.rows(_DESCENDANTS, (id,))]

    def lineage(self, id: str) -> list[str]:
        """The ids of a session and its ancestors."""
        rows = self._db.rows(
            """WITH RECURSIVE above (id) AS (
                   SELECT ? UNION SELECT parent_id FROM sessions JOIN above USING (id))
               SELECT id FROM above WHERE id != ''""",
            (id,),
        )
        return [ancestor for (ancestor,) in rows]

    def update(self, session: Session, **changes: Any) -> Session:
        changed = {name: new for name, new in changes.items() if getattr(session, name) != new}
        if changed:
            self._table.update(changed, "id = ?", session.id)
            self._db.news.sessions.add(session.id)
        return evolve(session, **changed)

    def remove(self, session: Session) -> None:
        """Its children pass to its parent."""
        self._table.update({"parent_id": session.parent_id}, "parent_id = ?", session.id)
        self._db.change("DELETE FROM sessions WHERE id = ?", (session.id,))
        self._db.change("DELETE FROM watermarks WHERE subscriber = ?", (session.id,))
        self._db.change("DELETE FROM acks WHERE subscriber = ?", (session.id,))
        self._db.news.sessions.add(session.id)


class Runs:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "runs", Run)

    def open(self, run: Run) -> None:
        if not self._table.insert(run):
            raise MootError(
                "already-running",
                "That session has a live run. Send it a message, or `moot session stop` it first.",
            )
        self._db.news.sessions.add(run.session_id)

    def of(self, session_id: str) -> Run | None:
        return self._table.first("session_id = ?", (session_id,))

    def all(self) -> list[Run]:
        return self._table.where("true")

    def update(self, run: Run, **changes: Any) -> None:
        self._table.update(changes, "session_id = ? AND number = ?", run.session_id, run.number)
        self._db.news.sessions.add(run.session_id)

    def close(self, run: Run) -> None:
        self._db.change(
            "DELETE FROM runs WHERE session_id = ? AND number = ?", (run.session_id, run.number)
        )
        self._db.news.sessions.add(run.session_id)
