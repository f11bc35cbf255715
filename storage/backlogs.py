"""A session's unread mail, over its inbox and all its rooms at once.

Each query is one statement, however many rooms there are. `hidden` is the mail that has been
claimed already: it is in a run's prompt, or on its way to a reader.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .addresses import INBOX, OPERATOR, ROOM, message_id
from .database import as_json, by_engine, each_of, join_in_index_order, number_at
from .read_positions import IN_RANGE, WITH_RANGES, is_unread, spared, unread_count, unread_seqs
from .record_table import Queries
from .records import Chain, Mark, Revision

_BY_ROOM = by_engine(sqlite="", postgres="ORDER BY room")
_SOURCES = f"""WITH sources AS MATERIALIZED (
    SELECT id, name, last_seq, pruned_seq, 'all' AS notify FROM streams
    WHERE name = '{INBOX}' || :reader AND :with_inbox
    UNION ALL SELECT id, name, last_seq, pruned_seq, notify
    FROM (SELECT room, notify FROM members WHERE session_id = :reader {_BY_ROOM}) AS joined
    {join_in_index_order("streams", f"name = '{ROOM}' || room", "name")})"""
_EACH_SOURCE = "sources AS streams"  # the name by which the SQL about read positions knows them
_ONE_SOURCE = "(SELECT 1) AS one"  # in a subquery, which is about its outer query's source

_IS_DELIVERABLE = f"""(direct OR sender != :reader)
    AND streams.name || ' ' || messages.seq NOT IN {each_of(":hidden")}"""
_UNSEEN_REVISIONS = f"""revisions WHERE revisions.room = members.room AND author != :reader
    AND revision > max(seen_revision, coalesce((
        SELECT {number_at("value", 1)} FROM json_each(:revisions)
        WHERE value ->> 0 = '{ROOM}' || members.room), 0))"""


def _unread_sql(sources: str, index: str, condition: str = "true") -> str:
    on = f"messages.stream_id = streams.id AND messages.seq {IN_RANGE} AND {condition}"
    messages = join_in_index_order("messages", on, "seq", index)
    return f"{sources} {WITH_RANGES} {messages} WHERE {_IS_DELIVERABLE}"


def _unread_in(table: str, sources: str) -> str:
    """Return the SQL for the reader's unread rows of `mentions` or `authors`."""
    on = f"{table}.stream_id = streams.id AND session_id = :reader AND {table}.seq {IN_RANGE}"
    return f"{sources} {WITH_RANGES} {join_in_index_order(table, on, 'seq')}"


def _waking_sql(sources: str) -> str:
    return _unread_sql(sources, "messages_that_wake", "wakes")


def _mentioning_sql(sources: str) -> str:
    on = "messages.stream_id = streams.id AND messages.seq = mentions.seq"
    return f"""{_unread_in("mentions", sources)} {join_in_index_order("messages", on, "seq")}
        WHERE {_IS_DELIVERABLE} AND wakes"""


# A LIMIT here has no ORDER BY, which would sort all that is unread. The joins keep their
# order and walk their indexes, so the rows come source by source, oldest first.
_OLDEST_WAKING = f"""{_SOURCES}
SELECT min(serial) FROM (
    SELECT CASE notify
        WHEN 'all' THEN (SELECT serial FROM {_waking_sql(_ONE_SOURCE)} AND serial > :after LIMIT 1)
        WHEN 'mentions' THEN (
            SELECT serial FROM {_mentioning_sql(_ONE_SOURCE)} AND serial > :after LIMIT 1)
        END AS serial
    FROM {_EACH_SOURCE}
    UNION ALL SELECT (
        SELECT serial FROM {_UNSEEN_REVISIONS} AND wakes AND serial > :after
        ORDER BY revision LIMIT 1)
    FROM members WHERE session_id = :reader AND notify = 'all') AS reasons"""

_TALLIES = f"""{_SOURCES}
SELECT * FROM (
    SELECT name, pruned_seq,
        {unread_count()} - (SELECT count(*) FROM {_unread_in("authors", _ONE_SOURCE)}) AS unread,
        iif(pruned_seq > 0, {unread_seqs("0", "pruned_seq")} - {spared(is_unread())}, 0) AS missed
    FROM {_EACH_SOURCE}) AS tallies
WHERE unread != 0 OR missed != 0"""

_BY_URGENCY = (
    (0, _unread_sql(_EACH_SOURCE, "messages_of_requests", "request_id != ''")),
    (1, f"{_waking_sql(_EACH_SOURCE)} AND notify = 'all'"),
    (1, f"{_mentioning_sql(_EACH_SOURCE)} AND notify = 'mentions'"),
    (2, _unread_sql(_EACH_SOURCE, "messages_in_order")),
)
_CANDIDATES = " UNION ALL ".join(
    f"SELECT * FROM (SELECT {rank} AS rank, name, serial FROM {source} LIMIT :limit) AS ranked"
    for rank, source in _BY_URGENCY
)
_MOST_URGENT = f"""{_SOURCES}
SELECT serial FROM ({_CANDIDATES}) AS candidates
GROUP BY serial ORDER BY min(rank), min(name), serial LIMIT :limit"""

_MARKED = f"""json_each(:marks) AS mark CROSS JOIN streams ON name = mark.value ->> 0
    CROSS JOIN messages ON stream_id = streams.id AND seq = {number_at("mark.value", 1)}"""


class Tally(NamedTuple):
    """A stream's unread count. `missed` counts the unread messages pruned, up to `pruned_seq`."""

    stream: str
    pruned_seq: int
    unread: int
    missed: int


class Backlogs(Queries):
    """The queries on a session's unread mail, across its inbox and rooms."""

    def oldest_waking_serial(
        self, reader: str, hidden: Sequence[Mark], after: int = 0, *, with_inbox: bool = True
    ) -> int:
        """Return the serial of the oldest waking message or revision after `after`, or 0."""
        bindings = _bindings(reader, hidden) | {"after": after, "with_inbox": with_inbox}
        return self._db.value(_OLDEST_WAKING, bindings) or 0

    def tallies(self, reader: str) -> list[Tally]:
        """Return a tally for each stream with unread or missed messages, ignoring own posts."""
        return [Tally(*row) for row in self._db.rows(_TALLIES, _bindings(reader, ()))]

    def count_hidden(self, reader: str, hidden: Sequence[Mark]) -> int:
        """Count the messages in the tallies that are hidden."""
        if not (marks := _stream_and_seq_pairs(hidden)):
            return 0
        sql = f"""SELECT count(*) FROM {_MARKED} WHERE {is_unread()} AND (direct OR (
            sender != :reader AND EXISTS (SELECT 1 FROM members
                WHERE room = substr(name, {len(ROOM) + 1}) AND session_id = :reader)))"""
        return self._db.value(sql, {"reader": reader, "marks": as_json(marks)})

    def most_urgent(self, reader: str, hidden: Sequence[Mark], limit: int) -> list[str]:
        """Return ids of unread messages: first those about requests, then those that wake."""
        bindings = _bindings(reader, hidden) | {"limit": limit}
        return list(map(message_id, self._db.values(_MOST_URGENT, bindings)))

    def own_posts(self, reader: str, limit: int) -> list[Mark]:
        """Return some of the reader's own unread room posts."""
        sql = f"{_SOURCES} SELECT name, seq FROM {_unread_in('authors', _EACH_SOURCE)} LIMIT :limit"
        rows = self._db.rows(sql, _bindings(reader, ()) | {"limit": limit})
        return [Mark(stream, (seq,)) for stream, seq in rows]

    def unseen_revisions(self, reader: str, hidden: Sequence[Mark]) -> dict[str, Revision]:
        """Return the newest unseen revision by someone else of each room's context."""
        sql = f"""SELECT members.room, newest.revision, author_id, author_name, created_at
            FROM members CROSS JOIN revisions AS newest
            ON newest.room = members.room AND newest.revision = (
                SELECT revision FROM {_UNSEEN_REVISIONS} ORDER BY revision DESC LIMIT 1)
            WHERE session_id = :reader ORDER BY members.room"""
        rows = self._db.rows(sql, _bindings(reader, hidden))
        return {room: Revision(*revision) for room, *revision in rows}

    def longest_chain(self, reader: str, marks: Sequence[Mark]) -> Chain | None:
        """Return the chain with the most hops among the waking mail in `marks`.

        Within a stream, a message from the operator outranks all others.
        """
        pairs = _stream_and_seq_pairs([mark for mark in marks if not mark.awaited])
        revisions = {m.stream.removeprefix(ROOM): m.revision for m in marks if m.revision}
        if not (pairs or revisions):
            return None
        rows = self._db.rows(
            f"""SELECT hops, origin FROM (
                    SELECT hops, iif(origin > 0, origin, serial) AS origin, rank() OVER (
                        PARTITION BY stream_id ORDER BY sender = '{OPERATOR}' DESC) AS priority
                    FROM {_MARKED} WHERE wakes AND (sender != :reader OR kind = 'request')
                ) AS marked WHERE priority = 1
                UNION ALL SELECT hops, iif(origin > 0, origin, serial)
                FROM json_each(:revisions) CROSS JOIN revisions
                ON room = value ->> 0 AND revision = {number_at("value", 1)}
                ORDER BY 1 DESC, 2 DESC LIMIT 1""",
            {"reader": reader, "marks": as_json(pairs), "revisions": as_json([*revisions.items()])},
        )
        return Chain(*rows[0]) if rows else None


def _stream_and_seq_pairs(marks: Sequence[Mark]) -> list[tuple[str, int]]:
    return sorted({(mark.stream, seq) for mark in marks for seq in mark.seqs})


def _bindings(reader: str, hidden: Sequence[Mark]) -> dict[str, Any]:
    by_revision = sorted(hidden, key=lambda mark: mark.revision)
    return {
        "reader": reader,
        "with_inbox": True,
        "hidden": as_json([f"{stream} {seq}" for stream, seq in _stream_and_seq_pairs(hidden)]),
        "revisions": as_json([*{mark.stream: mark.revision for mark in by_revision}.items()]),
    }
