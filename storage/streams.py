"""Streams and their counters."""

from .addresses import INBOX, ROOM, SYSTEM_TOPICS
from .database import Database
from .records import Stream, StreamSummary

_SUMMARIES = """
SELECT name, last_seq - pruned_seq,
       last_seq - max(pruned_seq, coalesce(watermarks.seq, 0)) - (
           SELECT count(*) FROM acks
           WHERE subscriber = :subscriber AND stream_id = streams.id AND seq > pruned_seq),
       latest_at, latest_sender
FROM streams LEFT JOIN watermarks ON subscriber = :subscriber AND stream_id = streams.id
"""


class Streams:
    def __init__(self, database: Database) -> None:
        self._db = database

    def get(self, name: str) -> Stream:
        """A stream that nobody has written to is empty, not missing."""
        rows = self._db.rows("SELECT id, last_seq, pruned_seq FROM streams WHERE name = ?", (name,))
        return Stream(*rows[0]) if rows else Stream()

    def extend(self, name: str, count: int, serial: int, stamp: str, sender: str) -> Stream:
        """Reserves the next `count` seqs."""
        [row] = self._db.rows(
            """INSERT INTO streams (name, last_seq, latest_serial, latest_at, latest_sender)
               VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT (name) DO UPDATE SET
                   last_seq = last_seq + ?2, latest_serial = ?3, latest_at = ?4, latest_sender = ?5
               RETURNING id, last_seq, pruned_seq""",
            (name, count, serial, stamp, sender),
        )
        self._db.news.streams.add(name)
        return Stream(*row)

    def summary(self, name: str, subscriber: str) -> StreamSummary:
        rows = self._db.rows(
            _SUMMARIES + "WHERE name = :name", {"name": name, "subscriber": subscriber}
        )
        return StreamSummary(*rows[0]) if rows else StreamSummary(name, 0, 0, "", "")

    def summaries(
        self, subscriber: str, prefix: str, *, system: bool, inboxes: str, offset: int, limit: int
    ) -> tuple[list[StreamSummary], bool]:
        """Topics, newest first, with the inboxes whose names start with `inboxes`."""
        return self._db.page(
            f"""{_SUMMARIES}
                WHERE name >= :prefix AND name < :prefix || char(0x10ffff)
                  AND name NOT GLOB '{ROOM}*'
                  AND (:system OR name NOT GLOB '{SYSTEM_TOPICS}*')
                  AND (name NOT GLOB '{INBOX}*' OR :inboxes IN (name, '{INBOX}'))
                ORDER BY latest_serial DESC LIMIT :limit + 1 OFFSET :offset""",
            {
                "subscriber": subscriber,
                "prefix": prefix,
                "system": system,
                "inboxes": inboxes,
                "limit": limit,
                "offset": offset,
            },
            limit,
            lambda row: StreamSummary(*row),
        )
