"""What each subscriber has read, kept as the ranges of seqs that it has not.

So a reader goes straight to its unread messages, however many read ones lie between them.
A subscriber with no range in a stream has read nothing of it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .database import as_json, each_of, join_in_index_order, number_at
from .errors import MootError
from .record_table import Queries
from .records import Stream

ENDLESS = 1 << 62

# These pieces of SQL refer to the subscriber `:reader` and to a row of `streams`.
_OF_READER = "subscriber = :reader AND unread.stream_id = streams.id"
WITH_RANGES = join_in_index_order("unread", _OF_READER, "last", or_none=True)
WITH_LATER_RANGES = join_in_index_order(
    "unread", f"{_OF_READER} AND last > :after", "last", or_none=True
)
IN_RANGE = f"BETWEEN coalesce(first, 1) AND coalesce(last, {ENDLESS})"


def is_unread(reader: str = ":reader") -> str:
    """Return the SQL condition that a row of `messages` is unread."""
    return f"""messages.seq >= coalesce((
        SELECT first FROM unread
        WHERE subscriber = {reader} AND stream_id = messages.stream_id AND last >= messages.seq
        ORDER BY last LIMIT 1), 1)"""


def unread_seqs(after: str, through: str, reader: str = ":reader") -> str:
    """Return the SQL that counts the unread seqs in a span, including pruned ones."""
    return f"""coalesce((
        SELECT sum(max(0, min(last, {through}) - max(first - 1, {after}))) FROM unread
        WHERE subscriber = {reader} AND stream_id = streams.id), max(0, {through} - {after}))"""


def spared(condition: str = "true") -> str:
    """Return the SQL that counts the messages which retention has kept below `pruned_seq`."""
    return f"""(SELECT count(*) FROM messages
        WHERE stream_id = streams.id AND seq <= pruned_seq AND {condition})"""


def unread_count(reader: str = ":reader") -> str:
    """Return the SQL that counts a stream's unread messages."""
    return f"{unread_seqs('pruned_seq', 'last_seq', reader)} + {spared(is_unread(reader))}"


class Span(NamedTuple):
    """The seqs from `first` to `last`, inclusive."""

    first: int
    last: int


class Ack(NamedTuple):
    """An acknowledgement of `seqs`, and of everything up to `through`.

    If the reader was `told_of_gap` and has got past it, the pruned messages count as read too.
    """

    stream: str
    seqs: Collection[int] = ()
    through: int = 0
    told_of_gap: bool = True

    @property
    def highest(self) -> int:
        return max([self.through, *self.seqs])


class Positions(Queries):
    """The queries that change what each subscriber has read."""

    def ack(self, reader: str, acks: Sequence[Ack]) -> None:
        """Mark messages as read, by cutting them out of the reader's unread ranges."""
        if not (acks := [ack for ack in acks if ack.highest]):
            return
        read = self._spans_of(acks)
        ranges = self._ranges_touching(reader, read)
        for stream_id, spans in read.items():
            before = ranges.get(stream_id, set())
            after = set(_subtract_spans(sorted(before) or [Span(1, ENDLESS)], spans))
            kept_ends = {span.last for span in after}
            self._db.change_many(
                "DELETE FROM unread WHERE subscriber = ? AND stream_id = ? AND last = ?",
                [(reader, stream_id, s.last) for s in sorted(before) if s.last not in kept_ends],
            )
            self._db.change_many(
                """INSERT INTO unread VALUES (?, ?, ?, ?) ON CONFLICT (subscriber, stream_id, last)
                   DO UPDATE SET first = excluded.first""",
                [(reader, stream_id, *span) for span in sorted(after - before)],
            )

    def forget(self, reader: str) -> None:
        self._db.change("DELETE FROM unread WHERE subscriber = ?", (reader,))

    def _spans_of(self, acks: Sequence[Ack]) -> dict[int, list[Span]]:
        """Return the spans that the acks mark read, by the id of the stream."""
        sql = f"""SELECT name, id, last_seq, pruned_seq, (
                SELECT string_agg(CAST(seq AS TEXT), ' ') FROM messages
                WHERE stream_id = streams.id AND seq <= pruned_seq)
            FROM streams WHERE name IN {each_of("?")}"""
        rows = self._db.rows(sql, (as_json([ack.stream for ack in acks]),))
        streams = {name: (Stream(*counters), seqs) for name, *counters, seqs in rows}
        spans: defaultdict[int, list[Span]] = defaultdict(list)
        for ack in acks:
            stream, spared_seqs = streams.get(ack.stream, (Stream(), None))
            if ack.highest > stream.last_seq:
                ends = f"{ack.stream} ends at {stream.last_seq}"
                raise MootError("invalid", f"Cannot ack seq {ack.highest}: {ends}.")
            self._db.changes.recounted.add(ack.stream)
            spans[stream.id] += [Span(1, ack.through), *(Span(seq, seq) for seq in ack.seqs)]
            if ack.told_of_gap and ack.highest >= stream.pruned_seq > 0:
                seqs = map(int, (spared_seqs or "").split())
                still_there = _merge_spans(Span(seq, seq) for seq in seqs)
                spans[stream.id] += _subtract_spans([Span(1, stream.pruned_seq)], still_there)
        return {stream_id: _merge_spans(of_stream) for stream_id, of_stream in spans.items()}

    def _ranges_touching(self, reader: str, read: dict[int, list[Span]]) -> dict[int, set[Span]]:
        """Return the reader's unread ranges that the spans may overlap, by stream id.

        Each span finds at least one range, unless the reader has none in its stream.
        """
        stream, start, end = (number_at("span.value", index) for index in range(3))
        sql = f"""SELECT stream_id, first, last FROM json_each(?2) AS span CROSS JOIN unread
            ON subscriber = ?1 AND stream_id = {stream} AND last BETWEEN {start} AND (
                SELECT min(last) FROM unread
                WHERE subscriber = ?1 AND stream_id = {stream} AND last >= {end})"""
        bindings = (reader, as_json([(id, *span) for id, spans in read.items() for span in spans]))
        rows = self._db.rows(sql, bindings)
        ranges: defaultdict[int, set[Span]] = defaultdict(set)
        for stream_id, first, last in rows:
            ranges[stream_id].add(Span(first, last))
        return ranges


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Merge spans into a sorted list in which none is empty or touches another."""
    joined: list[Span] = []
    for span in sorted(span for span in spans if span.first <= span.last):
        if joined and span.first <= joined[-1].last + 1:
            joined[-1] = Span(joined[-1].first, max(joined[-1].last, span.last))
        else:
            joined.append(span)
    return joined


def _subtract_spans(ranges: Sequence[Span], cuts: Sequence[Span]) -> list[Span]:
    """Subtract `cuts` from `ranges`. Both lists must be sorted, and not overlap themselves."""
    left: list[Span] = []
    pending = list(reversed(cuts))
    for first, last in ranges:
        while pending and pending[-1].first <= last:
            cut = pending[-1]
            if cut.first > first:
                left.append(Span(first, cut.first - 1))
            first = max(first, cut.last + 1)
            if cut.last > last:  # it reaches into the next range
                break
            pending.pop()
        if first <= last:
            left.append(Span(first, last))
    return left
