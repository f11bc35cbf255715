"""Read-only queries about the whole fleet, for its status report and its metrics."""

from collections.abc import Collection
from typing import NamedTuple

from .addresses import INBOX, OPERATOR
from .database import as_list, each_of, time_of
from .queues import Queue
from .read_positions import IN_RANGE, unread_count
from .record_table import Queries, table_of
from .records import Session

_LIVE_SESSIONS = "SELECT id AS reader FROM sessions WHERE state != 'ended'"
_THE_OPERATOR = f"SELECT '{OPERATOR}' AS reader"


class Activity(Queries):
    """What sessions and queues are doing and have done, for the report that a person reads."""

    _sessions = table_of("sessions", Session)
    _queues = table_of("queues", Queue)

    def busy(self, limit: int) -> list[Session]:
        """Return the sessions that work, need input or wait for an answer, the longest first."""
        condition = """id IN (SELECT id FROM sessions WHERE state IN ('working', 'needs-input')
                UNION SELECT asker_id FROM requests WHERE status = 'pending')
            AND +state != 'ended' ORDER BY changed_at, id LIMIT ?"""
        return self._sessions.where(condition, (limit,))

    def idle_or_ended_since(self, wall_time: float, limit: int) -> list[Session]:
        """Return the sessions that have ended, or are idle after a run, the latest first.

        Crashed sessions are reported as needs instead, and a queue's workers under their queue.
        """
        condition = """state IN ('awaiting', 'ended') AND changed_at >= ?
            AND reason != 'exited' AND NOT is_dismissed AND (state = 'ended' OR runs > 0
                AND NOT EXISTS (SELECT 1 FROM slots
                    WHERE worker_id = sessions.id AND worker_id != '')
                AND retry_at = 0 AND failure = '' AND NOT EXISTS (
                    SELECT 1 FROM requests WHERE asker_id = sessions.id AND status = 'pending'))
            ORDER BY changed_at DESC, id LIMIT ?"""
        return self._sessions.where(condition, (wall_time, limit))

    def tasks_settled_since(self, stamp: str) -> dict[tuple[str, str], int]:
        """Count the tasks that were settled since then, by queue and state."""
        sql = """SELECT queue, state, count(*) FROM tasks INDEXED BY tasks_settled
            WHERE settled_at != '' AND settled_at >= ? GROUP BY queue, state ORDER BY 1, 2"""
        return {(queue, state): count for queue, state, count in self._db.rows(sql, (stamp,))}

    def tasks_landed_since(self, stamp: str) -> dict[str, int]:
        """Count the tasks that have landed since then, by queue."""
        sql = """SELECT queue, count(*) FROM tasks INDEXED BY tasks_landed
            WHERE commit_id != '' AND settled_at >= ? GROUP BY queue"""
        return dict(self._db.rows(sql, (stamp,)))

    def queues_at_work_or_among(self, names: Collection[str], limit: int) -> list[Queue]:
        condition = f"""NOT is_deleted AND (waiting + held + checking > 0 OR name IN {each_of("?")})
            ORDER BY changed_at DESC, name LIMIT ?"""
        return self._queues.where(condition, (as_list(names), limit))

    def oldest_questions_to(self, ids: Collection[str], clip: int) -> dict[str, str]:
        """Return, for each session, the start of the oldest request that it has to answer."""
        sql = """SELECT substr(body, 1, ?2) FROM requests CROSS JOIN messages
            ON serial = serial_of(message_id)
            WHERE target_id = value AND status = 'pending' ORDER BY id LIMIT 1"""
        return self._texts(sql, ids, clip)

    def latest_messages_of(self, ids: Collection[str], clip: int) -> dict[str, str]:
        """Return, for each session, the start of its latest direct message or answer."""
        sql = """SELECT substr(body, 1, ?2) FROM messages
            WHERE sender = value AND direct ORDER BY serial DESC LIMIT 1"""
        return self._texts(sql, ids, clip)

    def _texts(self, select: str, ids: Collection[str], clip: int) -> dict[str, str]:
        """Run `select` for each id, which it knows as `value`, and return the results by id."""
        sql = f"SELECT value, coalesce(({select}), '') FROM json_each(?1)"
        return dict(self._db.rows(sql, (as_list(ids), clip)))


class UnreadMail(NamedTuple):
    messages: int
    oldest_seconds: float


class Gauges(Queries):
    """Counts for the metrics."""

    _queues = table_of("queues", Queue)

    def sessions_by_state(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT state, count(*) FROM sessions GROUP BY state"))

    def live_runs(self) -> int:
        return self._db.value("SELECT count(*) FROM runs")

    def pending_requests(self) -> int:
        return self._db.value("SELECT count(*) FROM requests WHERE status = 'pending'")

    def queues_by_depth(self) -> list[Queue]:
        return self._queues.where("NOT is_deleted ORDER BY waiting + held + checking DESC, name")

    def mail_of_live_sessions(self) -> UnreadMail:
        return self._unread_by(_LIVE_SESSIONS)

    def mail_of_the_operator(self) -> UnreadMail:
        return self._unread_by(_THE_OPERATOR)

    def _unread_by(self, readers: str) -> UnreadMail:
        """Sum up the unread mail in the inboxes of `readers`, an SQL query for their ids."""
        inboxes = f"({readers}) AS readers JOIN streams ON name = '{INBOX}' || reader"
        messages = self._db.value(f"SELECT sum({unread_count('reader')}) FROM {inboxes}")
        sql = f"""SELECT min((SELECT serial FROM messages
                WHERE messages.stream_id = streams.id AND seq {IN_RANGE} ORDER BY seq LIMIT 1))
            FROM {inboxes}
            LEFT JOIN unread ON subscriber = reader AND unread.stream_id = streams.id"""
        oldest = self._db.value(sql)
        age = max(0, self._db.now - time_of(oldest)) if oldest else 0
        return UnreadMail(int(messages or 0), round(age, 3))
