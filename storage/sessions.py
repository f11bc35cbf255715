"""Sessions, their tree, their live runs, and the watches on them."""

from collections.abc import Collection

from .database import as_list, each_of, join_in_index_order
from .errors import MootError
from .project_names import in_text, local
from .record_table import KeyedQueries, Queries, table_of
from .records import Environment, Run, Session, SessionSnapshot
from .usage import SOME_BUDGET_IS_SET

_CACHED_SESSIONS = 256  # building a record costs more than reading its row
_DESCENDANTS = """WITH RECURSIVE below (id) AS (
    SELECT id FROM sessions WHERE parent_id = ?1
    UNION SELECT sessions.id FROM sessions JOIN below ON parent_id = below.id)
SELECT id FROM below"""
_WITH_SESSIONS = join_in_index_order("sessions", "sessions.id = session_id", "id")
RUNNING_CHILDREN = f"SELECT session_id FROM runs {_WITH_SESSIONS} WHERE parent_id = ?1 AND spawned"
_GUESS = "coalesce((taken + free) / 2, taken * 2)"
_GUESS_IS_TAKEN = f"""(EXISTS (SELECT 1 FROM sessions WHERE name = ?2 || '-' || {_GUESS})
    OR EXISTS (SELECT 1 FROM sessions WHERE id = ?4 || '-' || {_GUESS}))"""


def run_tokens_key(session_id: str) -> str:
    """Return the key that stands for the tokens of a session's runs in a revocation."""
    return f"\0runs {session_id}"


class Sessions(KeyedQueries[Session]):
    """The queries on sessions and their ancestry."""

    _table = table_of("sessions", Session, cached=_CACHED_SESSIONS)
    _runs = table_of("runs", Run)

    def add(self, session: Session) -> None:
        if not self._table.insert(session):
            raise MootError(
                "name-taken",
                f"There is already a session named {in_text(session.name)}. Choose another name, "
                "or remove that one with `moot session delete`.",
            )
        if session.parent_id:
            inherit = """UPDATE sessions SET may_have_a_budget = true WHERE id = ?
                AND EXISTS (SELECT 1 FROM sessions WHERE id = ? AND may_have_a_budget)"""
            self._db.change(inherit, (session.id, session.parent_id))
        self._db.changes.sessions.add(session.id)
        self._db.changes.machines.add(session.machine)

    def mark_as_budgeted(self, id: str) -> None:
        """Mark a session and its descendants, since only a marked one's wake looks for budgets."""
        sql = f"""UPDATE sessions SET may_have_a_budget = true
            WHERE id IN (SELECT ?1 UNION SELECT id FROM ({_DESCENDANTS}) AS covered)"""
        self._db.change(sql, (id,))

    def renew_token(self, id: str) -> None:
        sql = "UPDATE sessions SET token_generation = token_generation + 1 WHERE id = ?"
        self._db.change(sql, (id,))
        self._db.changes.revoked.update((id, run_tokens_key(id)))

    def revoke_runs(self, id: str, through: int) -> None:
        """Revoke the tokens of a session's runs up to the number `through`."""
        self._table.update({"revoked_up_to_run": through}, "id = ?", id)
        self._db.changes.revoked.add(run_tokens_key(id))

    def revoked_up_to_run(self, id: str) -> int:
        """Return the number up to which the tokens of a session's runs are revoked."""
        return self._db.value("SELECT revoked_up_to_run FROM sessions WHERE id = ?", (id,), 0)

    def get_all(self, ids: Collection[str]) -> dict[str, Session]:
        found = self._table.where_in("id", ids) if ids else ()
        return {session.id: session for session in found}

    def snapshot(self, id: str) -> SessionSnapshot | None:
        """Return a snapshot of a session and its live run, read in one statement."""
        sessions, runs = self._table, self._runs
        sql = f"""SELECT {sessions.columns}, {runs.columns},
                EXISTS (SELECT 1 FROM requests WHERE asker_id = ?1 AND status = 'pending'),
                EXISTS (SELECT 1 FROM requests WHERE target_id = ?1 AND status = 'pending'),
                EXISTS (SELECT 1 FROM members WHERE members.session_id = ?1),
                may_have_a_budget OR ({SOME_BUDGET_IS_SET} AND (works_for != '[]'
                    OR EXISTS (SELECT 1 FROM takers WHERE takers.session_id = ?1)))
            FROM sessions LEFT JOIN runs ON runs.session_id = sessions.id
            WHERE sessions.id = ?1"""
        rows = self._db.rows(sql, (id,))
        if not rows:
            return None
        session, run = sessions.load(rows[0]), rows[0][sessions.width :]
        flags = map(bool, run[runs.width :])
        return SessionSnapshot(session, runs.load(run) if run[0] else None, *flags)

    def named(self, name: str) -> Session | None:
        return self._table.first("name = ?", (name,))

    def with_id_or_name(self, id: str, name: str) -> Session | None:
        return self._table.first("id = ?1 OR name = ?2 ORDER BY id != ?1", (id, name))

    def with_ids_or_names(self, ids: Collection[str], names: Collection[str]) -> list[Session]:
        condition = f"id IN {each_of('?')} OR name IN {each_of('?')}"
        return self._table.where(condition, (as_list(ids), as_list(names)))

    def enrolled_with(self, token_name: str, conversation: str) -> Session | None:
        """Return the session that a named token registered for a conversation, or None."""
        condition = "enrolled_by = ? AND enrolled_by != '' AND conversation = ? ORDER BY id"
        return self._table.first(condition, (token_name, conversation))

    def with_id_prefix(self, prefix: str, limit: int) -> list[Session]:
        condition = "id >= ?1 AND id < ?1 || char(0x10ffff) ORDER BY id LIMIT ?2"
        return self._table.where(condition, (prefix, limit))

    def names_near(self, name: str, count: int) -> list[str]:
        return self._table.names_near("name", name, count)

    def free_name(self, wanted: str, stem: str) -> str:
        """Return `wanted` if no session has it as name or id, or else a free STEM-2, STEM-3...

        The search doubles the number until one is free, and then bisects, so it may skip a gap.
        """
        sql = f"""WITH RECURSIVE tried (taken, free) AS (
                SELECT 1, nullif(1, 1) UNION ALL
                SELECT iif({_GUESS_IS_TAKEN}, {_GUESS}, taken),
                    iif({_GUESS_IS_TAKEN}, free, {_GUESS})
                FROM tried WHERE free IS NULL OR free > taken + 1)
            SELECT iif(EXISTS (SELECT 1 FROM sessions WHERE name = ?1 OR id = ?3),
                ?2 || '-' || (SELECT min(free) FROM tried), ?1)"""
        return self._db.value(sql, (wanted, stem, local(wanted), local(stem)))

    def list_oldest_first(
        self, limit: int, after: int = 0, project: str | None = None, state: str = ""
    ) -> dict[int, Session]:
        """Return a page of sessions, oldest first, keyed by the position that `after` refers to."""
        in_state = "rowid IN (SELECT rowid FROM sessions WHERE state = ?)" if state else "? = ''"
        sql = f"""SELECT {self._table.columns}, rowid FROM sessions
            WHERE {"? IS NULL" if project is None else "project = ?"} AND rowid > ?
            AND {in_state} ORDER BY rowid LIMIT ?"""
        rows = self._db.rows(sql, (project, after, state, limit))
        return {row[-1]: self._table.load(row) for row in rows}

    def get_oldest_first(self, ids: Collection[str]) -> list[Session]:
        """Return the sessions with these ids, oldest first."""
        return self._table.where_in("id", ids, "ORDER BY rowid")

    def ids(self) -> list[str]:
        return self._db.values("SELECT id FROM sessions")

    def alive_after(self, id: str, limit: int) -> list[str]:
        """Return a page of the ids of sessions that have not ended."""
        sql = "SELECT id FROM sessions WHERE id > ? AND state != 'ended' ORDER BY id LIMIT ?"
        return self._db.values(sql, (id, limit))

    def descendants(self, id: str) -> list[Session]:
        return self._table.where(f"id IN ({_DESCENDANTS}) ORDER BY rowid", (id,))

    def descendant_ids(self, id: str) -> list[str]:
        return self._db.values(_DESCENDANTS, (id,))

    def filter_descendants(self, top: str, ids: Collection[str]) -> set[str]:
        """Return those of `ids` that are `top` or descend from it. Only ancestors are read."""
        sql = f"""WITH RECURSIVE above (id, parent_id) AS (
                SELECT id, parent_id FROM sessions WHERE id IN {each_of("?2")} AND id != ?1
                UNION SELECT sessions.id, sessions.parent_id FROM above CROSS JOIN sessions
                ON sessions.id = above.parent_id WHERE above.parent_id != ?1)
            SELECT parent_id, id FROM above"""
        children = self._db.grouped(sql, (top, as_list(ids)))
        below = [top]
        for id in below:
            below += children[id]
        return set(below).intersection(ids)

    def lineage(self, id: str) -> list[str]:
        """Return the ids of a session and its ancestors."""
        sql = """WITH RECURSIVE above (id) AS (
                SELECT ? UNION SELECT parent_id FROM sessions JOIN above USING (id))
            SELECT id FROM above WHERE id != ''"""
        return self._db.values(sql, (id,))

    def count_running_children(self, parent_id: str, apart_from: Collection[str]) -> int:
        """Count a session's running children, leaving out those that the operator made."""
        sql = f"""SELECT count(*) FROM ({RUNNING_CHILDREN}) AS children
            WHERE session_id NOT IN {each_of("?2")}"""
        return self._db.value(sql, (parent_id, as_list(apart_from)))

    def count_running_or_starting_children(self, parent_id: str) -> int:
        """Like `count_running_children`, with those that are owed a run."""
        sql = f"""SELECT count(*) FROM ({RUNNING_CHILDREN} UNION
            SELECT id FROM sessions INDEXED BY sessions_owed_a_run
            WHERE parent_id = ?1 AND must_run AND spawned AND over_budget = '') AS children"""
        return self._db.value(sql, (parent_id,))

    def save(self, before: Session, after: Session) -> None:
        if after != before:
            self._table.save(before, after, "id = ?", before.id)
            self._db.changes.sessions.add(before.id)
        if (after.pid, after.machine) != (before.pid, before.machine):
            self._db.changes.machines.update((before.machine, after.machine))

    def environments(self) -> list[Environment]:
        return self._table.distinct("environment", Environment)

    def remove(self, session: Session) -> None:
        """Delete a session. Its children pass to its parent."""
        self._table.update({"parent_id": session.parent_id}, "parent_id = ?", session.id)
        self._db.change("DELETE FROM sessions WHERE id = ?", (session.id,))
        self._db.changes.sessions.add(session.id)
        self._db.changes.deleted.add(session.id)


class Runs(Queries):
    """The live runs. A session has at most one."""

    _table = table_of("runs", Run)

    def open(self, run: Run) -> None:
        """Add a live run, or raise `already-running` if its session has one."""
        if not self._table.insert(run):
            raise MootError(
                "already-running",
                "That session has a live run. Send it a message, or `moot session stop` it first.",
            )
        self._record_change(run)

    def of_session(self, session_id: str) -> Run | None:
        return self._table.first("session_id = ?", (session_id,))

    def of_sessions(self, session_ids: Collection[str]) -> dict[str, Run]:
        """Return the live runs of these sessions, by the session's id."""
        found = self._table.where_in("session_id", session_ids) if session_ids else ()
        return {run.session_id: run for run in found}

    def all(self) -> list[Run]:
        return self._table.where("true ORDER BY rowid")

    def on_machine(self, machine: str) -> list[Run]:
        return self._table.where("machine = ? ORDER BY id", (machine,))

    def with_id(self, machine: str, id: str) -> Run | None:
        return self._table.first("machine = ? AND id = ?", (machine, id))

    def count_by_machine(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT machine, count(*) FROM runs GROUP BY machine"))

    def save(self, before: Run, after: Run) -> None:
        self._table.save(before, after, "session_id = ?", before.session_id)
        self._record_change(before)

    def close(self, run: Run) -> None:
        sql = "DELETE FROM runs WHERE session_id = ? AND number = ?"
        self._db.change(sql, (run.session_id, run.number))
        self._record_change(run)

    def _record_change(self, run: Run) -> None:
        self._db.changes.sessions.add(run.session_id)
        self._db.changes.machines.add(run.machine)


class Watches(Queries):
    """The sessions to notify when another next goes idle, needs input or ends."""

    def add(self, session_id: str, watcher_id: str) -> None:
        sql = "INSERT INTO watches VALUES (?, ?) ON CONFLICT DO NOTHING"
        self._db.run(sql, (session_id, watcher_id))

    def take(self, session_id: str) -> list[str]:
        """End the watches on a session, and return the ids of the watchers."""
        sql = "DELETE FROM watches WHERE session_id = ? RETURNING watcher_id"
        return sorted(self._db.values(sql, (session_id,)))

    def drop_by(self, watcher_id: str) -> None:
        """End all the watches that this watcher has set."""
        self._db.change("DELETE FROM watches WHERE watcher_id = ?", (watcher_id,))
