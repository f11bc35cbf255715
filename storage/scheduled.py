"""Messages that are stored now, and delivered when a timer with their id is due."""

from attrs import frozen

from .addresses import OPERATOR
from .record_table import KeyedQueries, table_of
from .records import Meta


@frozen
class Scheduled:
    id: str
    sender_id: str
    sender_name: str
    sender_pid: int
    target_id: str
    target_name: str
    created_at: str
    due_at: str
    thread_id: str
    reply_to: str
    no_reply: bool
    quiet: bool
    revive: bool
    hops: int
    origin: int
    may_wake: bool
    meta: Meta
    body: str


class Schedule(KeyedQueries[Scheduled]):
    """The queries on scheduled messages."""

    _table = table_of("scheduled", Scheduled)

    def new_id(self) -> str:
        return f"sched_{self._db.take_serials(1):016x}"

    def add(self, scheduled: Scheduled) -> None:
        self._table.insert(scheduled)
        self._db.changes.sessions.add(OPERATOR)  # the operator's views list all of these

    def remove(self, id: str) -> None:
        self._db.change("DELETE FROM scheduled WHERE id = ?", (id,))
        self._db.changes.sessions.add(OPERATOR)

    def sent_by(self, sender_id: str, after: str, limit: int) -> tuple[list[Scheduled], bool]:
        """Return a page of a sender's messages, or with "" everyone's, and whether more follow."""
        whose = "sender_id = ?2" if sender_id else "sender_id != ?2"
        sql = f"""SELECT {self._table.columns} FROM scheduled
            WHERE {whose} AND id > ?1 ORDER BY id"""
        return self._db.page(sql, (after, sender_id), limit, self._table.load)
