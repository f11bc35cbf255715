"""Pruning, in steps small enough not to hold up other writes."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from .addresses import ROOM
from .database import as_json, by_engine, each_number_of, each_of, time_of, timestamp
from .read_positions import Ack, Positions
from .record_table import Queries

_BYTES_DROPPED_AT_ONCE = 4 << 20
_INDEX_ENTRY = by_engine(sqlite="rowid", postgres="entry")

# The question of an open request is spared, and retention goes on past it.
_OLDEST = """FROM messages WHERE stream_id = streams.id AND NOT (kind = 'request' AND EXISTS (
    SELECT 1 FROM requests WHERE id = request_id AND status = 'pending'))"""


class Limits(NamedTuple):
    """The retention settings. 0 means no limit."""

    max_age: float
    max_per_stream: int


class DueStreams(NamedTuple):
    """The streams to prune in one page. The next page begins after `cursor`, which is 0 at the end.

    `next_expiry` is when the oldest message in these streams expires.
    """

    stream_ids: list[int]
    cursor: int
    next_expiry: float


class Dropped(NamedTuple):
    messages: int
    has_left_some: bool


class Retention(Queries):
    """The queries that remove old messages and give the free space back."""

    def find_due_streams(self, after: int, step: int, limits: Limits) -> DueStreams:
        """Find those of the next `step` streams that have something to prune."""
        sql = f"""SELECT id, last_seq - seq, serial, created_at FROM streams LEFT JOIN messages
            ON serial = (SELECT serial {_OLDEST} ORDER BY seq LIMIT 1)
            WHERE id > ? ORDER BY id LIMIT ?"""
        rows = self._db.rows(sql, (after, step))
        oldest = [row for row in rows if row[2]]
        earliest = min((time_of(serial) for _, _, serial, _ in oldest), default=math.inf)
        return DueStreams(
            [id for id, *message in oldest if self._is_due(limits, *message)],
            rows[-1][0] if len(rows) == step else 0,
            earliest + (limits.max_age or math.inf),
        )

    def prune(self, stream_id: int, step: int, limits: Limits) -> bool:
        """Remove up to `step` of a stream's oldest messages, and return whether more may be due."""
        sql = f"""SELECT last_seq - seq, serial, created_at FROM streams CROSS JOIN messages
            ON serial IN (SELECT serial {_OLDEST} ORDER BY seq LIMIT ?)
            WHERE id = ? ORDER BY serial"""
        rows = self._db.rows(sql, (step, stream_id))
        due: list[int] = []
        for newer, serial, created_at in rows:
            if not self._is_due(limits, newer, serial, created_at):
                break
            due.append(serial)
        self._remove(stream_id, due)
        return len(due) == step

    def oldest_jailed(self) -> float:
        """Return when the oldest notice in the jail came, or infinity."""
        id: str | None = self._db.value("SELECT min(id) FROM jail")
        return time_of(_serial_of_jailed(id)) if id else math.inf

    def prune_jail(self, step: int, max_age: float) -> bool:
        """Remove up to `step` old notices, and return whether more may be due."""
        rows = self._db.rows("SELECT id, created_at FROM jail ORDER BY id LIMIT ?", (step,))
        due = [id for id, stamp in rows if self._is_old(max_age, _serial_of_jailed(id), stamp)]
        self._db.change(f"DELETE FROM jail WHERE id IN {each_of('?')}", (as_json(due),))
        return len(due) == step

    def drop_some(self, name: str, through: int, step: int) -> Dropped:
        """Remove up to `step` of the oldest messages, up to the seq `through`.

        The stream's counter stays, so that no seq is ever used again.
        """
        sql = """SELECT id, serial, octet_length(body) FROM streams CROSS JOIN messages
            ON stream_id = id AND seq <= ? WHERE name = ? ORDER BY seq LIMIT ? + 1"""
        rows = self._db.rows(sql, (through, name, step))
        sizes = list(accumulate(size for _, _, size in rows))
        taken = min(step, bisect(sizes, _BYTES_DROPPED_AT_ONCE) + 1)
        if rows:
            self._remove(rows[0][0], [serial for _, serial, _ in rows[:taken]])
        return Dropped(min(len(rows), taken), len(rows) > taken)

    def drop_these(self, name: str, serials: Sequence[int], reader: str) -> int:
        """Remove some messages from among a stream's others, and return how many there were.

        They count as read, so that `reader` is not told of mail that it has missed.
        """
        sql = f"SELECT stream_id, serial, seq FROM messages WHERE serial IN {each_number_of('?')}"
        rows = self._db.rows(sql, (as_json(serials),))
        if rows:
            seqs = [seq for _, _, seq in rows]
            Positions(self._db).ack(reader, [Ack(name, seqs, told_of_gap=False)])
            self._remove(rows[0][0], [serial for _, serial, _ in rows])
        return len(rows)

    def size(self) -> int:
        return self._db.size()

    def free_pages(self) -> int:
        return self._db.free_pages()

    def shrink(self, pages: int) -> bool:
        """Give some free pages back to the file system, and return whether more are left."""
        return self._db.shrink(pages)

    def _is_due(self, limits: Limits, newer: int, serial: int, created_at: str) -> bool:
        is_surplus = 0 < limits.max_per_stream <= newer
        return is_surplus or self._is_old(limits.max_age, serial, created_at)

    def _is_old(self, max_age: float, serial: int, created_at: str) -> bool:
        """Return whether both the serial and the timestamp say that a write is too old.

        The serial alone could be wrong, if the clock was set far ahead while the daemon was down.
        """
        now, wall = self._db.now, self._db.wall_time
        if not max_age or time_of(serial) >= now - max_age:
            return False
        return not timestamp(max(0, wall - max_age)) <= created_at <= timestamp(wall)

    def _remove(self, stream_id: int, serials: Sequence[int]) -> None:
        """Delete messages of one stream, with their closed requests and index entries."""
        if not serials:
            return
        these, bindings = each_number_of("?1"), (as_json(serials),)
        # A closed request lives as long as the message that closed it, or else as its question.
        sql = f"""DELETE FROM requests WHERE status != 'pending'
            AND id IN (SELECT request_id FROM messages WHERE serial IN {these})
            AND serial_of(iif(answer_id = '', message_id, answer_id)) IN {these}"""
        self._db.change(sql, bindings)
        sql = f"""DELETE FROM words WHERE {_INDEX_ENTRY} IN (SELECT * FROM {these} AS whole
            UNION ALL SELECT -id FROM pieces WHERE serial IN {these})"""
        self._db.run(sql, bindings)
        self._db.change(f"DELETE FROM pieces WHERE serial IN {these}", bindings)
        sql = f"DELETE FROM messages WHERE serial IN {these} RETURNING sender, seq"
        removed = self._db.rows(sql, bindings)
        through = max(seq for _, seq in removed)
        sql = "UPDATE streams SET pruned_seq = max(pruned_seq, ?) WHERE id = ? RETURNING name"
        name: str = self._db.value(sql, (through, stream_id))
        if name.startswith(ROOM):
            sql = "DELETE FROM mentions WHERE stream_id = ? AND seq <= ?"
            self._db.change(sql, (stream_id, through))
            sql = "DELETE FROM authors WHERE stream_id = ? AND session_id = ? AND seq = ?"
            self._db.change_many(sql, [(stream_id, *post) for post in removed])
        self._db.changes.recounted.add(name)


def _serial_of_jailed(id: str) -> int:
    return int(id.removeprefix("jail_"), 16)
