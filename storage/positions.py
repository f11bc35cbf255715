"""What each subscriber has read: a watermark, and the acked seqs above it."""

from collections.abc import Collection

from .database import Database
from .errors import MootError
from .records import Stream
from .streams import Streams


class Positions:
    def __init__(self, database: Database, streams: Streams) -> None:
        self._db = database
        self._streams = streams

    def watermark(self, subscriber: str, stream: Stream) -> int:
        return self._db.value(
            "SELECT seq FROM watermarks WHERE subscriber = ? AND stream_id = ?",
            (subscriber, stream.id),
            default=0,
        )

    def count_acks(self, subscriber: str, stream: Stream, after: int, through: int) -> int:
        return self._db.value(
            """SELECT count(*) FROM acks
               WHERE subscriber = ? AND stream_id = ? AND seq > ? AND seq <= ?""",
            (subscriber, stream.id, after, through),
        )

    def ack(
        self,
        subscriber: str,
        name: str,
        seqs: Collection[int] = (),
        through: int = 0,
        *,
        told_of_gap: bool = True,
    ) -> None:
        stream = self._streams.get(name)
        highest = max([through, *seqs])
        if highest > stream.last_seq:
            raise MootError(
                "invalid", f"Cannot ack seq {highest}: {name} ends at {stream.last_seq}."
            )
        if not highest:
            return
        self._db.news.recounted.add(name)
        reader = (subscriber, stream.id)
        watermark = max(self.watermark(subscriber, stream), through)
        if told_of_gap and highest >= stream.pruned_seq:  # what retention took counts as read now
            watermark = max(watermark, stream.pruned_seq)
        above = set(seqs)
        while watermark + 1 in above or self.count_acks(
            subscriber, stream, watermark, watermark + 1
        ):
            watermark += 1
        self._db.change("INSERT OR REPLACE INTO watermarks VALUES (?, ?, ?)", (*reader, watermark))
        self._db.change(
            "DELETE FROM acks WHERE subscriber = ? AND stream_id = ? AND seq <= ?",
            (*reader, watermark),
        )
        self._db.change_many(
            "INSERT OR IGNORE INTO acks VALUES (?, ?, ?)",
            [(*reader, seq) for seq in sorted(above) if seq > watermark],
        )
