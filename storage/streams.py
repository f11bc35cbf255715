"""Streams and their counters."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from attrs import asdict, frozen

from .addresses import INBOX, OPERATOR, ROOM, SYSTEM_TOPICS, inbox_of
from .database import as_json, as_list, each_of, number_at
from .project_names import project_in_sql, stored
from .read_positions import spared, unread_count
from .record_table import Queries
from .records import Stream, StreamSummary

_SUMMARIES = f"""
SELECT name, last_seq - pruned_seq + {spared()}, {unread_count()}, latest_at, latest_sender,
       printf('msg_%016x', latest_serial) AS latest_id
FROM streams"""

_OWNERS_PROJECT = f"""coalesce((
    SELECT project FROM sessions WHERE sessions.id = substr(streams.name, {len(INBOX) + 1})
), '')"""
_IS_LISTED = f"""CASE
    WHEN latest_serial = 0 OR name GLOB '{ROOM}*' THEN false
    WHEN name GLOB '{SYSTEM_TOPICS}*' THEN :system
    WHEN name GLOB '{INBOX}*' THEN :inboxes IN (name, '{INBOX}')
        AND (name = '{inbox_of(OPERATOR)}' OR :project IS NULL OR :project = {_OWNERS_PROJECT})
    ELSE :project IS NULL OR :project = {project_in_sql("name")} END"""
_HAS_PREFIX = "substr(name, instr(name, char(31)) + 1, length(:prefix)) = :prefix"
_IN_NAME_RANGE = "name >= max(:start, :after || char(1)) AND name < :start || char(0x10ffff)"

_EXTEND = """INSERT INTO streams (latest_at, name, last_seq, latest_serial, latest_sender) {}
    ON CONFLICT (name) DO UPDATE SET
        last_seq = streams.last_seq + excluded.last_seq, latest_serial = excluded.latest_serial,
        latest_at = excluded.latest_at, latest_sender = excluded.latest_sender
    RETURNING name, id, last_seq, pruned_seq"""
_EXTEND_ONE = _EXTEND.format("VALUES (?, ?, ?, ?, ?)")
# Without a WHERE, SQLite would take the ON for that of a join.
_EXTEND_EACH = _EXTEND.format(
    f"""SELECT ?, value ->> 0, {number_at("value", 1)}, {number_at("value", 2)}, value ->> 3
        FROM json_each(?) WHERE true"""
)


class Growth(NamedTuple):
    """How many messages a stream gains, and the serial and the sender of the last."""

    messages: int
    serial: int
    sender: str


@frozen
class Listing:
    """A filter for topics, and for the inboxes whose names start with `inboxes`.

    They come newest first, or with `after`, in the order of their names from that one on.
    """

    prefix: str
    system: bool
    inboxes: str
    after: str | None
    project: str | None  # None for all

    @property
    def start(self) -> str:
        """The prefix of every stored name that matches, so that the index can skip the others."""
        may_list_others = any(
            kind.startswith(self.prefix) or self.prefix.startswith(kind)
            for kind in (INBOX, SYSTEM_TOPICS)
        )
        if self.project is None or (self.project and may_list_others):
            return ""
        return stored(self.project, self.prefix)


class Streams(Queries):
    """The queries on streams and their counters."""

    def get(self, name: str) -> Stream:
        """Return a stream's counters. A stream that nobody has written to is empty, not missing."""
        rows = self._db.rows("SELECT id, last_seq, pruned_seq FROM streams WHERE name = ?", (name,))
        return Stream(*rows[0]) if rows else Stream()

    def has_prefix(self, prefix: str) -> bool:
        sql = "SELECT 1 FROM streams WHERE name >= ?1 AND name < ?1 || char(0x10ffff) LIMIT 1"
        return bool(self._db.value(sql, (prefix,)))

    def extend(self, growth: Mapping[str, Growth], stamp: str) -> dict[str, Stream]:
        """Reserve the next seqs of each named stream, and return the new counters."""
        if len(growth) == 1:  # as for most writes, which need no list
            [(name, only)] = growth.items()
            rows = self._db.rows(_EXTEND_ONE, (stamp, name, *only))
        else:
            each = [(name, *one) for name, one in growth.items()]
            rows = self._db.rows(_EXTEND_EACH, (stamp, as_json(each)))
        self._db.changes.streams.update(growth)
        return {name: Stream(*counters) for name, *counters in rows}

    def unlist(self, name: str) -> None:
        """Hide an emptied stream until its next message, which goes on with the next seq."""
        sql = """UPDATE streams SET latest_serial = 0, latest_at = '', latest_sender = ''
            WHERE name = ?"""
        self._db.change(sql, (name,))
        self._db.changes.recounted.add(name)

    def summary(self, name: str, reader: str) -> StreamSummary:
        return self.summaries_of([name], reader)[name]

    def summaries_of(self, names: Collection[str], reader: str) -> dict[str, StreamSummary]:
        """Return a summary for each name, which is empty if there is no such stream."""
        sql = f"{_SUMMARIES} WHERE name IN {each_of(':names')}"
        rows = self._db.rows(sql, {"names": as_list(names), "reader": reader})
        empty = {name: StreamSummary(name, 0, 0, "", "") for name in names}
        return empty | {row[0]: StreamSummary(*row) for row in rows}

    def unread_in_inboxes(self, owners: Collection[str]) -> dict[str, int]:
        sql = f"""SELECT owner.value, {unread_count("owner.value")}
            FROM json_each(?) AS owner CROSS JOIN streams ON name = '{INBOX}' || owner.value"""
        return dict.fromkeys(owners, 0) | dict(self._db.rows(sql, (as_list(owners),)))

    def summaries(
        self, reader: str, listing: Listing, limit: int
    ) -> tuple[list[StreamSummary], bool]:
        """Return a page of topics and inboxes, and whether more follow."""
        order = "latest_serial DESC" if listing.after is None else "name"
        bindings = asdict(listing) | {"start": listing.start, "after": listing.after or ""}
        sql = f"""{_SUMMARIES} WHERE id IN (
                SELECT id FROM streams WHERE {_IN_NAME_RANGE} AND {_HAS_PREFIX} AND {_IS_LISTED}
                ORDER BY {order} LIMIT :limit + 1)
            ORDER BY {order}"""
        bindings |= {"reader": reader, "limit": limit}
        return self._db.page(sql, bindings, limit, lambda row: StreamSummary(*row), "latest_id")
