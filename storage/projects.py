"""Projects: the folders whose sessions, topics and rooms have names of their own."""

from .addresses import OPERATOR
from .project_names import ANY_PROJECT
from .record_table import KeyedQueries, table_of
from .records import Project


class Projects(KeyedQueries[Project]):
    """The projects. A removed project keeps its row, with an empty root."""

    _table = table_of("projects", Project, key="name")

    def viewer_for_the_operator(self) -> str:
        """Return the project to format names for, in a text that the operator may read anywhere."""
        return ANY_PROJECT if self._table.first("true", ()) else ""

    def set_root(self, name: str, root: str) -> Project:
        """Set a project's root folder, creating the project if it is new, and return it."""
        sql = """INSERT INTO projects VALUES (?1, ?2, ?3)
            ON CONFLICT (name) DO UPDATE SET root = ?2 RETURNING *"""
        rows = self._db.rows(sql, (name, root, self._db.stamp))
        self._db.changes.sessions.add(OPERATOR)  # the operator's views list every project
        return self._table.load(rows[0])

    def count_sessions(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT project, count(*) FROM sessions GROUP BY project"))
