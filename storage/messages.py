"""The log: appending messages, and reading them back in order."""

from collections.abc import Collection, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from .addresses import INBOX, OPERATOR, SYSTEM, inbox_of, message_id, serial_of
from .database import Database, Row, as_json
from .positions import Positions
from .records import Batch, Chain, Draft, Message, Receipt, Selection, Stream
from .streams import Streams

HEAD_COLUMNS = f"""
    printf('msg_%016x', serial), seq, streams.name,
    iif(sender = '{OPERATOR}', 'pid:' || sender_pid, sender), sender_name, thread_id, reply_to,
    created_at, no_reply, request_id, kind"""
WITH_STREAMS = "CROSS JOIN streams ON streams.id = stream_id"

_RECENT = 10_000

# Each field of a Selection that is set adds its condition.
_CONDITIONS = {
    "unread_by": """NOT EXISTS (SELECT 1 FROM acks
        WHERE subscriber = :unread_by AND acks.stream_id = :id AND acks.seq = messages.seq)""",
    "thread_id": """seq IN (
        SELECT seq FROM messages
        WHERE stream_id = :id AND thread_id = :thread_id AND thread_id != '' AND seq > :after
        UNION SELECT seq FROM messages WHERE serial = :root AND stream_id = :id)""",
    "senders": "sender IN (SELECT value FROM json_each(:senders))",
    "not_from": "sender != :not_from",
    "skip": "seq NOT IN (SELECT value FROM json_each(:skip))",
    "newer_than": "serial > :newer_than",
    "mentioning": """seq IN (SELECT seq FROM mentions
        WHERE stream_id = :id AND session_id = :mentioning AND seq > :after)""",
}
_SOURCES = {
    "": ("messages_in_order", "true"),
    "waking": ("messages_that_wake", "wakes"),
    "requests": ("messages_of_requests", "request_id != ''"),
}


def message_from(row: Row) -> Message:
    """Builds a message from `HEAD_COLUMNS` and a body."""
    id, seq, stream, sender, name, thread, reply_to, created_at, no_reply, request, kind, body = row
    return Message(
        id, seq, stream, body, sender, name, thread, reply_to, created_at,
        bool(no_reply), sender == SYSTEM, request, kind,
    )  # fmt: skip


class Messages:
    def __init__(self, database: Database, streams: Streams, positions: Positions) -> None:
        self._db = database
        self._streams = streams
        self._positions = positions

    def append(self, draft: Draft) -> Receipt:
        return self.append_all([draft])[0]

    def append_all(self, drafts: Sequence[Draft]) -> list[Receipt]:
        stamp = self._db.stamp
        serial = self._db.take_serials(len(drafts))
        rows: list[Row] = []
        receipts: list[Receipt] = []
        for name, neighbours in groupby(drafts, attrgetter("stream")):
            run = list(neighbours)
            last_serial = serial + len(run) - 1
            stream = self._streams.extend(name, len(run), last_serial, stamp, run[-1].sender.label)
            direct = name.startswith(INBOX)
            if direct:
                self._db.news.sessions.add(name.removeprefix(INBOX))
            for seq, draft in enumerate(run, start=stream.last_seq - len(run) + 1):
                sender, chain = draft.sender, draft.chain
                rows.append((
                    serial, stream.id, seq, stamp, sender.id, sender.name, sender.pid,
                    draft.thread_id, draft.reply_to, draft.no_reply, draft.kind, draft.request_id,
                    direct, draft.wakes, chain.hops, chain.origin, draft.body,
                ))  # fmt: skip
                receipts.append(Receipt(message_id(serial), seq, name, stamp))
                serial += 1
        self._db.change_many(f"INSERT INTO messages VALUES ({', '.join('?' * 17)})", rows)
        return receipts

    def get(self, id: str) -> Message | None:
        rows = self._db.rows(
            f"SELECT {HEAD_COLUMNS}, body FROM messages {WITH_STREAMS} WHERE serial = ?",
            (serial_of(id),),
        )
        return message_from(rows[0]) if rows else None

    def is_read(self, subscriber: str, id: str) -> bool:
        """A message that retention has taken counts as read."""
        return not self._db.value(
            """SELECT 1 FROM messages WHERE serial = ?2
               AND NOT EXISTS (SELECT 1 FROM watermarks WHERE subscriber = ?1
                   AND stream_id = messages.stream_id AND seq >= messages.seq)
               AND NOT EXISTS (SELECT 1 FROM acks WHERE subscriber = ?1
                   AND stream_id = messages.stream_id AND seq = messages.seq)""",
            (subscriber, serial_of(id)),
        )

    def read(self, selection: Selection, limit: int, clip: int = 0) -> Batch:
        """The oldest matches. With `clip`, only that many characters of each body."""
        stream = self._streams.get(selection.stream)
        start = self._start(selection, stream)
        messages: list[Message] = []
        more = False
        if start < stream.last_seq:
            source, bindings = _matching(selection, stream, start)
            body = f"substr(body, 1, {clip})" if clip else "body"
            sql = f"SELECT {HEAD_COLUMNS}, {body} {source} ORDER BY seq"
            messages, more = self._db.page(sql, bindings, limit, message_from)
        cursor = messages[-1].seq if more else max(start, stream.last_seq)
        missed = max(0, stream.pruned_seq - start)
        if missed and selection.unread_by:
            missed -= self._positions.count_acks(
                selection.unread_by, stream, start, stream.pruned_seq
            )
        return Batch(tuple(messages), more, cursor, missed, stream.pruned_seq if missed else 0)

    def read_newest(self, selection: Selection, limit: int, before: int = 0) -> Batch:
        """The newest matches below seq `before`, oldest first. With `more`, older ones exist."""
        stream = self._streams.get(selection.stream)
        source, bindings = _matching(selection, stream, self._start(selection, stream))
        sql = f"SELECT {HEAD_COLUMNS}, body {source} AND seq < :before ORDER BY seq DESC"
        before = min(before or stream.last_seq + 1, stream.last_seq + 1)
        messages, more = self._db.page(sql, bindings | {"before": before}, limit, message_from)
        return Batch(tuple(reversed(messages)), more, before - 1)

    def count(self, selection: Selection, up_to: int) -> int:
        stream = self._streams.get(selection.stream)
        source, bindings = _matching(selection, stream, self._start(selection, stream))
        return self._db.value(
            f"SELECT count(*) FROM (SELECT 1 {source} LIMIT :up_to)", bindings | {"up_to": up_to}
        )

    def conversation(self, owner: str, before: str, limit: int) -> tuple[list[Message], bool]:
        """The direct messages that `owner` received and sent, newest first."""
        return self._db.page(
            f"""SELECT {HEAD_COLUMNS}, body FROM messages {WITH_STREAMS} WHERE serial IN (
                    SELECT * FROM (
                        SELECT serial FROM messages
                        WHERE stream_id = :inbox AND direct AND serial < :before
                        ORDER BY serial DESC LIMIT :limit + 1)
                    UNION SELECT * FROM (
                        SELECT serial FROM messages
                        WHERE sender = :owner AND direct AND serial < :before
                        ORDER BY serial DESC LIMIT :limit + 1))
                ORDER BY serial DESC""",
            {
                "inbox": self._streams.get(inbox_of(owner)).id,
                "owner": owner,
                "before": serial_of(before) or 2**63 - 1,
                "limit": limit,
            },
            limit,
            message_from,
        )

    def longest_chain(self, reader_id: str, name: str, seqs: Collection[int]) -> Chain | None:
        """The chain of the most-travelled waking message in `seqs`. The operator's outranks it."""
        rows = self._db.rows(
            f"""SELECT hops, iif(origin, origin, serial) FROM messages
               WHERE stream_id = ? AND seq IN (SELECT value FROM json_each(?))
                 AND wakes AND sender != ?
               ORDER BY sender = '{OPERATOR}' DESC, 1 DESC, 2 DESC LIMIT 1""",
            (self._streams.get(name).id, as_json(list(seqs)), reader_id),
        )
        return Chain(*rows[0]) if rows else None

    def recent_sender(self, id_or_name: str) -> str:
        """The id of whoever wrote one of the latest messages under this id or name, if anyone."""
        return self._db.value(
            f"""SELECT sender FROM (
                    SELECT sender, sender_name FROM messages ORDER BY serial DESC LIMIT {_RECENT})
                WHERE ? IN (sender, nullif(sender_name, '')) AND sender != '{SYSTEM}' LIMIT 1""",
            (id_or_name,),
            "",
        )

    def note_mentions(self, post: Receipt, session_ids: Collection[str]) -> None:
        if session_ids:
            stream = self._streams.get(post.stream)
            self._db.change_many(
                "INSERT INTO mentions VALUES (?, ?, ?)",
                [(stream.id, session_id, post.seq) for session_id in session_ids],
            )

    def _start(self, selection: Selection, stream: Stream) -> int:
        if not selection.unread_by:
            return selection.after
        return max(selection.after, self._positions.watermark(selection.unread_by, stream))


def _matching(selection: Selection, stream: Stream, after: int) -> tuple[str, dict[str, Any]]:
    index, indexed = _SOURCES[selection.only]
    bindings: dict[str, Any] = {"id": stream.id, "after": after}
    conditions = ["stream_id = :id", "seq > :after", indexed]
    for field, condition in _CONDITIONS.items():
        if value := getattr(selection, field):
            conditions.append(condition)
            bindings[field] = value if isinstance(value, str | int) else as_json(value)
    if selection.thread_id:
        bindings["root"] = serial_of(selection.thread_id)
    where = " AND ".join(conditions)
    return f"FROM messages INDEXED BY {index} {WITH_STREAMS} WHERE {where}", bindings
