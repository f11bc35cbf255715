"""Notices from untrusted authors, kept apart from every stream until they are released."""

from collections.abc import Collection

from .addresses import OPERATOR
from .database import as_json, each_of
from .errors import MootError
from .project_names import project_in_sql
from .record_table import KeyedQueries, table_of
from .records import Jailed


class Jail(KeyedQueries[Jailed]):
    _table = table_of("jail", Jailed)

    def new_id(self) -> str:
        return f"jail_{self._db.take_serials(1):016x}"

    def add(self, jailed: Jailed, body: str) -> None:
        self._table.insert(jailed, body=body)
        self._db.changes.sessions.add(jailed.target_id)

    def body(self, jailed: Jailed) -> str:
        return self._db.value("SELECT body FROM jail WHERE id = ?", (jailed.id,))

    def newest(
        self,
        limit: int,
        *,
        released: bool,
        targets: Collection[str] | None,
        project: str | None = None,
    ) -> list[Jailed]:
        """Return the newest released or unreleased notices. A filter that is None matches all."""
        state = "released_at != ''" if released else "released_at = ''"
        whose = "?1 = 'null'" if targets is None else f"target_id IN {each_of('?1')}"
        return self._table.where(
            f"""{state} AND {whose} AND (
                    ?3 IS NULL OR target_id = '{OPERATOR}' OR {project_in_sql("target_name")} = ?3)
                ORDER BY id DESC LIMIT ?2""",
            (as_json(None if targets is None else list(targets)), limit, project),
        )

    def unreleased_from(self, author: str, limit: int) -> list[Jailed]:
        """Return an author's unreleased notices, oldest first."""
        condition = "released_at = '' AND lower(author) = lower(?) ORDER BY id LIMIT ?"
        return self._table.where(condition, (author, limit))

    def release(self, jailed: Jailed) -> None:
        changes = {"released_at": self._db.stamp}
        if not self._table.update(changes, "id = ? AND released_at = ''", jailed.id):
            raise _already_released(jailed)

    def reject(self, jailed: Jailed) -> None:
        if not self._db.change("DELETE FROM jail WHERE id = ? AND released_at = ''", (jailed.id,)):
            raise _already_released(jailed)
        self._db.changes.sessions.add(jailed.target_id)

    def drop_for(self, target_id: str) -> None:
        """Delete all notices for a session."""
        self._db.change("DELETE FROM jail WHERE target_id = ?", (target_id,))


def _already_released(jailed: Jailed) -> MootError:
    return MootError("already-released", f"{jailed.id} was delivered at {jailed.released_at}.")
