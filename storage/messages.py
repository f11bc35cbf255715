"""Messages: appending them to streams, and reading them back in order."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import orjson
from attrs import frozen

from .addresses import INBOX, OPERATOR, ROOM, SYSTEM, inbox_of, message_id, serial_of
from .database import Database, Row, as_json, as_list, each_number_of, each_of, join_in_index_order
from .errors import StorageError
from .read_positions import ENDLESS, WITH_LATER_RANGES, is_unread, spared, unread_seqs
from .records import Batch, Draft, Message, Receipt, Selection, Stream
from .streams import Growth, Streams

HEAD_COLUMNS = f"""
    printf('msg_%016x', serial), seq, streams.name,
    iif(sender = '{OPERATOR}', 'pid:' || sender_pid, sender), sender_name, thread_id, reply_to,
    created_at, no_reply, request_id, kind, meta"""
WITH_STREAMS = join_in_index_order("streams", "streams.id = stream_id", "id")
SELECT_MESSAGES = f"SELECT {HEAD_COLUMNS}, body FROM messages {WITH_STREAMS}"

_INSERT = """INSERT INTO messages (
    serial, seq, body, stream_id, created_at, sender, sender_name, sender_pid, thread_id, reply_to,
    no_reply, kind, request_id, direct, wakes, hops, origin, meta)"""
_OTHER_VALUES = ", ".join("?" * 15)

_RECENT = 10_000
_ZEROS = "\0" * 8

_IN_THREAD = """seq IN (
    SELECT seq FROM messages
    WHERE stream_id = :id AND thread_id = :thread_id AND thread_id != '' AND seq > :after
    UNION SELECT seq FROM messages WHERE serial = :root AND stream_id = :id)"""


def message_from(row: Row) -> Message:
    """Build a message from `HEAD_COLUMNS` and a body."""
    id, seq, stream, sender, name, thread, reply_to, at, no_reply, request, kind, meta, body = row
    if "\0" in meta or body.endswith(_ZEROS):  # a page of zeros passes SQLite's checksum
        raise StorageError("storage-damaged", f"{id} ends in zeros on the disk. Run `moot doctor`.")
    failed = kind == "failure"
    return Message(
        id, seq, stream, body, sender, name, thread, reply_to, at,
        bool(no_reply), sender == SYSTEM, request, "answer" if failed else kind,
        orjson.loads(meta), failed,
    )  # fmt: skip


def _columns_of(draft: Draft) -> Row:
    """Return a message's values for the columns of `_INSERT` from `sender` on."""
    sender, chain = draft.sender, draft.chain
    return (
        sender.id, sender.name, sender.pid, draft.thread_id, draft.reply_to, draft.no_reply,
        draft.kind, draft.request_id, draft.stream.startswith(INBOX), draft.wakes,
        chain.hops, chain.origin, as_json(draft.meta) if draft.meta else "{}",
    )  # fmt: skip


@frozen
class Messages:
    """The queries that append and read the messages of all streams."""

    _db: Database
    _streams: Streams

    def append(self, draft: Draft) -> Receipt:
        return self.append_all([draft])[0]

    def append_all(self, drafts: Sequence[Draft]) -> list[Receipt]:
        """Append the drafts to their streams, and return their receipts in the same order."""
        if not drafts:
            return []
        stamp, changes = self._db.stamp, self._db.changes
        numbered = list(enumerate(drafts, start=self._db.take_serials(len(drafts))))
        left = Counter(draft.stream for draft in drafts)
        last = {draft.stream: (serial, draft.sender) for serial, draft in numbered}
        growth = {
            name: Growth(left[name], serial, by.marked_label) for name, (serial, by) in last.items()
        }
        streams = self._streams.extend(growth, stamp)
        rows: list[Row] = []
        authors: list[Row] = []
        receipts: list[Receipt] = []
        for serial, draft in numbered:
            name, stream = draft.stream, streams[draft.stream]
            left[name] -= 1
            seq = stream.last_seq - left[name]
            rows.append((serial, seq, draft.body, stream.id, stamp, *_columns_of(draft)))
            receipts.append(Receipt(message_id(serial), seq, name, stamp))
            if name.startswith(ROOM):
                authors.append((stream.id, draft.sender.id, seq))
            elif name.startswith(INBOX):
                recipients = changes.mailed if draft.is_inert else changes.sessions
                recipients.add(name.removeprefix(INBOX))
                changes.senders.add(draft.sender.id)
        self._db.change_many(f"{_INSERT} VALUES (?, ?, ?, {_OTHER_VALUES})", rows)
        self._db.change_many("INSERT INTO authors VALUES (?, ?, ?)", authors)
        return receipts

    def publish_many(self, draft: Draft, bodies: Sequence[str]) -> tuple[Receipt, Receipt]:
        """Append a copy of `draft` with each body to a topic. Return the first and last receipt."""
        stamp, more = self._db.stamp, len(bodies) - 1
        serial = self._db.take_serials(len(bodies))
        growth = Growth(len(bodies), serial + more, draft.sender.marked_label)
        stream = self._streams.extend({draft.stream: growth}, stamp)[draft.stream]
        seq = stream.last_seq - more
        sql = f"{_INSERT} SELECT ? + key, ? + key, value, {_OTHER_VALUES} FROM json_each(?)"
        self._db.run(sql, (serial, seq, stream.id, stamp, *_columns_of(draft), as_json(bodies)))
        first = Receipt(message_id(serial), seq, draft.stream, stamp)
        return first, Receipt(message_id(serial + more), seq + more, draft.stream, stamp)

    def get(self, id: str, clip: int = 0) -> Message | None:
        return self.get_all([id], clip).get(id)

    def get_all(self, ids: Collection[str], clip: int = 0) -> dict[str, Message]:
        """Return the messages that still exist, by id. `clip` limits each body's characters."""
        if not ids:
            return {}
        sql = f"""SELECT {HEAD_COLUMNS}, iif(?2 > 0, substr(body, 1, ?2), body)
            FROM messages {WITH_STREAMS} WHERE serial IN {each_number_of("?1")}"""
        rows = self._db.rows(sql, (as_list(map(serial_of, ids)), clip))
        return {row[0]: message_from(row) for row in rows}

    def sizes(self, ids: Collection[str]) -> dict[str, int]:
        """Return the size of each body in bytes, without reading any."""
        sql = f"""SELECT serial, octet_length(body) FROM messages
            WHERE serial IN {each_number_of("?")}"""
        rows = self._db.rows(sql, (as_list(map(serial_of, ids)),))
        return {message_id(serial): size for serial, size in rows}

    def unread_by_recipients(self, ids: Collection[str]) -> set[str]:
        """Return the ids of those direct messages that still exist and are unread."""
        if not ids:
            return set()
        recipient = f"substr(streams.name, {len(INBOX) + 1})"
        sql = f"""SELECT serial FROM messages {WITH_STREAMS}
            WHERE serial IN {each_number_of("?")} AND {is_unread(recipient)}"""
        serials = self._db.values(sql, (as_list(map(serial_of, ids)),))
        return set(map(message_id, serials))

    def read(self, selection: Selection, limit: int, clip: int = 0) -> Batch:
        """Return the oldest matches. `clip` limits each body's characters."""
        stream = self._streams.get(selection.stream)
        messages: list[Message] = []
        more = False
        if selection.after < stream.last_seq:
            source, order, bindings = _selection_sql(selection, stream)
            body = f"substr(body, 1, {clip}) AS body" if clip else "body"
            sql = f"SELECT {HEAD_COLUMNS}, {body} {source} ORDER BY {', '.join(order)}"
            messages, more = self._db.page(sql, bindings, limit, message_from)
        cursor = messages[-1].seq if more else max(selection.after, stream.last_seq)
        gap_end = min(stream.pruned_seq, cursor)
        missed = self._count_missed(selection, stream, gap_end)
        return Batch(tuple(messages), more, cursor, missed, gap_end if missed else 0)

    def read_newest(self, selection: Selection, limit: int, before: int = 0) -> Batch:
        """Return the newest matches below seq `before`, oldest first. `more` means older ones."""
        stream = self._streams.get(selection.stream)
        before = min(before or stream.last_seq + 1, stream.last_seq + 1)
        source, order, bindings = _selection_sql(selection, stream, before - 1)
        sql = f"SELECT {HEAD_COLUMNS}, body {source} ORDER BY {' DESC, '.join(order)} DESC"
        messages, more = self._db.page(sql, bindings, limit, message_from)
        return Batch(tuple(reversed(messages)), more, before - 1)

    def count(self, selection: Selection, up_to: int) -> int:
        """Count the selected messages, and stop at `up_to`."""
        source, _, bindings = _selection_sql(selection, self._streams.get(selection.stream))
        sql = f"SELECT count(*) FROM (SELECT 1 {source} LIMIT :up_to) AS some_of_them"
        return self._db.value(sql, bindings | {"up_to": up_to})

    def conversation(
        self, owner: str, before: str, limit: int, thread_id: str = "", after: str = ""
    ) -> tuple[list[Message], bool]:
        """Return a page of the direct messages from and to `owner`, and whether more follow.

        The newest come first, or with `after` the oldest.
        """
        in_thread = "AND (thread_id = :thread_id OR serial = :root)" if thread_id else ""
        wanted = f"direct AND serial < :before AND serial > :after {in_thread}"
        order = "ORDER BY serial" if after else "ORDER BY serial DESC"
        sql = f"""{SELECT_MESSAGES} WHERE serial IN (
                SELECT * FROM (
                    SELECT serial FROM messages
                    WHERE stream_id = :inbox AND {wanted} {order} LIMIT :limit + 1) AS received
                UNION SELECT * FROM (
                    SELECT serial FROM messages
                    WHERE sender = :owner AND {wanted} {order} LIMIT :limit + 1) AS sent)
            {order}"""
        bindings = {
            "inbox": self._streams.get(inbox_of(owner)).id,
            "owner": owner,
            "before": serial_of(before) or 2**63 - 1,
            "after": serial_of(after),
            "limit": limit,
            "thread_id": thread_id,
            "root": serial_of(thread_id),
        }
        return self._db.page(sql, bindings, limit, message_from)

    def recent_sender(self, id: str, name: str) -> str:
        """Return the id of a recent message's sender with this id or name, or ""."""
        sql = f"""SELECT sender FROM (
                SELECT sender, sender_name FROM messages ORDER BY serial DESC LIMIT {_RECENT}
            ) AS recent
            WHERE (sender = ? OR sender_name = nullif(?, '')) AND sender != '{SYSTEM}' LIMIT 1"""
        return self._db.value(sql, (id, name), "")

    def note_mentions(self, post: Receipt, session_ids: Collection[str]) -> None:
        if session_ids:
            stream = self._streams.get(post.stream)
            rows = [(stream.id, session_id, post.seq) for session_id in session_ids]
            self._db.change_many("INSERT INTO mentions VALUES (?, ?, ?)", rows)

    def _count_missed(self, selection: Selection, stream: Stream, through: int) -> int:
        """Count the selected messages up to `through` that were pruned before being read."""
        after = max(selection.after, selection.missed_after)
        if after >= through:
            return 0
        # Nobody reads under the empty name, so for a reader of everything all counts as unread.
        still_there = spared(f"seq > :after AND seq <= :through AND {is_unread()}")
        sql = f"""SELECT {unread_seqs(":after", ":through")} - {still_there}
            FROM streams WHERE id = :id"""
        bindings = {
            "id": stream.id,
            "reader": selection.unread_by,
            "after": after,
            "through": through,
        }
        return self._db.value(sql, bindings)


def _selection_sql(
    selection: Selection, stream: Stream, through: int = ENDLESS
) -> tuple[str, tuple[str, ...], dict[str, Any]]:
    """Return a selection's FROM and WHERE, the columns that order it, and its bindings."""
    ranges, order, span = "", ("seq",), "seq > :after AND seq <= :through"
    conditions = ["streams.id = :id"]
    if selection.thread_id:
        conditions += [_IN_THREAD, is_unread()] if selection.unread_by else [_IN_THREAD]
    elif selection.unread_by:
        ranges, order = WITH_LATER_RANGES, ("last", "seq")
        span = """seq BETWEEN max(:after + 1, coalesce(first, 1))
            AND min(:through, coalesce(last, :through))"""
    if selection.senders:
        conditions.append(f"sender IN {each_of(':senders')}")
    source = f"""FROM streams {ranges} CROSS JOIN messages INDEXED BY messages_in_order
        ON messages.stream_id = streams.id AND {span} WHERE {" AND ".join(conditions)}"""
    bindings = {
        "id": stream.id,
        "reader": selection.unread_by,
        "after": selection.after,
        "through": through,
        "thread_id": selection.thread_id,
        "root": serial_of(selection.thread_id),
        "senders": as_json(selection.senders),
    }
    return source, order, bindings
