"""Finds the prune candidates: what `moot prune` may remove.

Each search covers everything, or only the names in `among`, so that the transaction that removes
something can check that it is still unused.
"""

from collections.abc import Collection
from typing import NamedTuple

from .addresses import INBOX, OPERATOR, ROOM, SYSTEM_TOPICS
from .database import as_list, each_of, first_serial_at, timestamp
from .record_table import Queries
from .usage import HAS_A_BUDGET

Among = Collection[str] | None

_IS_IDLE = "latest_serial <= :serial AND latest_at <= :stamp"
_IS_OF_A_SESSION = f"""name = '{INBOX}{OPERATOR}' OR EXISTS (
    SELECT 1 FROM sessions WHERE sessions.id = substr(streams.name, {len(INBOX) + 1}))"""
_IS_OF_A_ROOM = f"""EXISTS (
    SELECT 1 FROM rooms WHERE rooms.name = substr(streams.name, {len(ROOM) + 1}))"""
# A session with a budget stays while it has children, or they would escape that budget.
_IS_AN_OLD_SESSION = f"""sessions.state = 'ended' AND sessions.changed_at <= :wall_time
    AND NOT EXISTS (SELECT 1 FROM runs WHERE session_id = sessions.id)
    AND NOT EXISTS (SELECT 1 FROM streams
        WHERE streams.name = '{INBOX}' || sessions.id AND NOT ({_IS_IDLE}))
    AND sessions.id NOT IN (SELECT sender_id FROM scheduled UNION SELECT target_id FROM scheduled)
    AND NOT EXISTS (SELECT 1 FROM tasks WHERE asker_id = sessions.id AND settled_at = '')
    AND sessions.id NOT IN (SELECT owner_id FROM queues WHERE waiting + held + checking > 0)
    AND NOT EXISTS (SELECT 1 FROM meters
        CROSS JOIN sessions AS children ON children.parent_id = sessions.id
        WHERE meters.id = 'session ' || sessions.name AND {HAS_A_BUDGET})
    AND NOT EXISTS (SELECT 1 FROM jail WHERE target_id = sessions.id AND jail.created_at > :stamp)
    AND NOT EXISTS (SELECT 1 FROM requests WHERE asker_id = sessions.id AND status = 'pending')
    AND NOT EXISTS (SELECT 1 FROM requests WHERE target_id = sessions.id AND status = 'pending')"""


class Cutoff(NamedTuple):
    """One moment on each clock. A thing is old only if both agree, since either may have jumped."""

    serial: int
    wall_time: float
    stamp: str


class PruneCandidates(Queries):
    """The queries that find what `moot prune` may remove."""

    def cutoff(self, seconds_ago: float) -> Cutoff:
        """Return the moment `seconds_ago` on each clock."""
        then = max(0, self._db.now - seconds_ago)
        wall_time = max(0, then - self._db.drift)
        serial = min(first_serial_at(then + 0.001) - 1, self._db.counter("serial"))
        return Cutoff(serial, wall_time, timestamp(wall_time))

    def sessions(self, cutoff: Cutoff, among: Among = None) -> list[str]:
        """Return the ids of sessions that ended long ago, got no mail since, and wait on nobody."""
        return self._find("id", f"sessions WHERE {_IS_AN_OLD_SESSION}", cutoff, among)

    def rooms(self, cutoff: Cutoff, among: Among = None) -> list[str]:
        """Return the names of rooms with no post or revision since the cutoff."""
        source = f"""rooms WHERE created_at <= :stamp
            AND NOT EXISTS (SELECT 1 FROM streams
                WHERE streams.name = '{ROOM}' || rooms.name AND NOT ({_IS_IDLE}))
            AND NOT EXISTS (SELECT 1 FROM revisions
                WHERE room = rooms.name AND revisions.revision = rooms.revision
                  AND (serial > :serial OR revisions.created_at > :stamp))"""
        return self._find("name", source, cutoff, among)

    def queues(self, cutoff: Cutoff, among: Among = None) -> list[str]:
        """Return the names of queues whose tasks have long been settled, and that nothing waits on.

        A queue with a budget stays for as long as any session that the budget covers.
        """
        source = f"""queues WHERE waiting + held + checking = 0 AND created_at <= :stamp
            AND changed_at <= :wall_time + {self._db.drift}
            AND NOT EXISTS (SELECT 1 FROM takers CROSS JOIN sessions ON id = session_id
                WHERE queue = queues.name AND state != 'ended')
            AND CASE WHEN EXISTS (SELECT 1 FROM meters
                WHERE meters.id = 'queue ' || queues.name AND {HAS_A_BUDGET})
            THEN name NOT IN (SELECT value FROM sessions, json_each(works_for) AS served
                WHERE works_for != '[]' AND NOT ({_IS_AN_OLD_SESSION})) ELSE true END
            AND name NOT IN (SELECT tasks.queue FROM dependencies
                CROSS JOIN tasks AS later ON later.id = task_id AND later.settled_at = ''
                CROSS JOIN tasks ON tasks.id = after_id)"""
        return self._find("name", source, cutoff, among)

    def streams(self, cutoff: Cutoff, among: Among = None) -> list[str]:
        """Return the names of idle topics, and of the streams of deleted sessions and rooms."""
        source = f"""streams WHERE latest_serial > 0 AND CASE
            WHEN name GLOB '{INBOX}*' THEN NOT ({_IS_OF_A_SESSION})
            WHEN name GLOB '{ROOM}*' THEN NOT {_IS_OF_A_ROOM}
            ELSE NOT name GLOB '{SYSTEM_TOPICS}*' AND {_IS_IDLE} END"""
        return self._find("name", source, cutoff, among, order="id")

    def mail_about_tasks(self, cutoff: Cutoff, doomed: Collection[str] = ()) -> list[int]:
        """Return the serials of the operator's old mail about tasks whose queues are gone.

        The `doomed` queues count as gone. A notice counts if no task or request has its id any
        more.
        """
        sql = f"""SELECT serial FROM streams CROSS JOIN messages ON stream_id = streams.id
            WHERE name = '{INBOX}{OPERATOR}' AND request_id != '' AND serial <= :serial
            AND messages.created_at <= :stamp AND coalesce(
                (SELECT queue IN {each_of(":doomed")} FROM tasks WHERE tasks.id = request_id),
                (SELECT queue != '' FROM requests WHERE requests.id = request_id),
                kind = 'notice')
            AND request_id NOT IN (SELECT after_id FROM dependencies
                CROSS JOIN tasks ON tasks.id = task_id AND settled_at = '')
            ORDER BY seq"""
        return self._db.values(sql, cutoff._asdict() | {"doomed": as_list(doomed)})

    def usage(self, cutoff: Cutoff) -> list[int]:
        """Return the rowids of the old records of runs whose session and queue are both gone."""
        sql = """SELECT run_usage.rowid FROM run_usage WHERE ended_at <= ?
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE sessions.id = session_id)
            AND NOT EXISTS (SELECT 1 FROM queues WHERE queues.name = run_usage.queue)"""
        return self._db.values(sql, (cutoff.wall_time,))

    def last_old_seq(self, stream: str, cutoff: Cutoff) -> int:
        sql = """SELECT coalesce(max(seq), 0) FROM streams CROSS JOIN messages ON stream_id = id
            WHERE name = ? AND serial <= ?"""
        return self._db.value(sql, (stream, cutoff.serial))

    def count_messages(self, streams: Collection[str], through: int = 2**63 - 1) -> int:
        sql = f"""SELECT count(*) FROM streams CROSS JOIN messages ON stream_id = id
            WHERE name IN {each_of("?")} AND serial <= ?"""
        return self._db.value(sql, (as_list(streams), through))

    def _find(
        self, column: str, source: str, cutoff: Cutoff, among: Among, order: str = "rowid"
    ) -> list[str]:
        """Return one column of the rows that `source`, a table with its WHERE clause, selects."""
        narrowed = "" if among is None else f"AND {column} IN {each_of(':among')}"
        sql = f"SELECT {column} FROM {source} {narrowed} ORDER BY {order}"
        return self._db.values(sql, cutoff._asdict() | {"among": as_list(among or ())})
