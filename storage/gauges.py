"""Figures about the whole fleet, for its metrics."""

from typing import NamedTuple

from .addresses import INBOX, OPERATOR
from .database import Database, time_of
from .positions import IN_RANGE, unread_count
from .queues import Queue
from .table import Table

_LIVE_SESSIONS = "SELECT id AS reader FROM sessions WHERE state != 'ended'"
_THE_OPERATOR = f"SELECT '{OPERATOR}' AS reader"


class UnreadMail(NamedTuple):
    messages: int
    oldest_seconds: float


class Gauges:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._queues = Table(database, "queues", Queue)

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
        inboxes = f"({readers}) AS readers JOIN streams ON name = '{INBOX}' || reader"
        messages = self._db.value(f"SELECT sum({unread_count('reader')}) FROM {inboxes}")
        oldest = self._db.value(
            f"""SELECT min((SELECT serial FROM messages
                    WHERE messages.stream_id = streams.id AND seq {IN_RANGE} ORDER BY seq LIMIT 1))
                FROM {inboxes}
                LEFT JOIN unread ON subscriber = reader AND unread.stream_id = streams.id"""
        )
        age = max(0, self._db.now - time_of(oldest)) if oldest else 0
        return UnreadMail(int(messages or 0), round(age, 3))
