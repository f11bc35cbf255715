"""Notices from untrusted authors, kept apart from every stream until they are released."""

from collections.abc import Collection

from .database import Database, as_json
from .errors import MootError
from .records import Jailed
from .table import Table


class Jail:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._table = Table(database, "jail", Jailed)

    def add(self, target_id: str, target_name: str, source: str, author: str, body: str) -> Jailed:
        id = f"jail_{self._db.take_serials(1):016x}"
        jailed = Jailed(id, target_id, target_name, source, author, self._db.stamp)
        self._table.insert(jailed, body=body)
        return jailed

    def get(self, id: str) -> Jailed | None:
        return self._table.first("id = ?", (id,))

    def body(self, jailed: Jailed) -> str:
        return self._db.value("SELECT body FROM jail WHERE id = ?", (jailed.id,))

    def newest(
        self, limit: int, *, released: bool, targets: Collection[str] | None
    ) -> list[Jailed]:
        return self._table.where(
            """(released_at != '') = ?1
               AND (?2 = 'null' OR target_id IN (SELECT value FROM json_each(?2)))
               ORDER BY id DESC LIMIT ?3""",
            (released, as_json(None if targets is None else list(targets)), limit),
        )

    def held_from(self, author: str) -> list[Jailed]:
        return self._table.where(
            "released_at = '' AND author = ? COLLATE NOCASE ORDER BY id", (author,)
        )

    def release(self, jailed: Jailed) -> None:
        changes = {"released_at": self._db.stamp}
        if not self._table.update(changes, "id = ? AND released_at = ''", jailed.id):
            raise MootError(
                "already-released", f"{jailed.id} was delivered at {jailed.released_at}."
            )

    def drop_for(self, target_id: str) -> None:
        self._db.change("DELETE FROM jail WHERE target_id = ?", (target_id,))
