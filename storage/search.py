"""Full-text search. The index is filled after the commits, since a trigger would slow writes."""

from collections.abc import Collection, Sequence

from attrs import frozen

from .addresses import INBOX, OPERATOR, ROOM, SYSTEM, SYSTEM_TOPICS, inbox_of
from .database import as_json, by_engine, each_number_of, each_of, first_serial_at, spaced
from .messages import SELECT_MESSAGES, WITH_STREAMS, message_from
from .project_names import project_in_sql
from .record_table import Queries
from .records import Message

_STEP_BYTES = 64 << 10
_PIECE_BYTES = 32 << 10  # a longer body would hold up other writes, so it is indexed in pieces
_OVERLAP_BYTES = 2048  # more than the longest search, so no phrase is lost between two pieces
_ROWS_PER_MERGED_PAGE = 5
_HITS_PER_STEP = 128
_BYTES_OF_BODY = by_engine(
    sqlite="CAST(body AS BLOB), ?, ?",
    postgres="convert_to(body, 'UTF8'), CAST(? AS int4), CAST(? AS int4)",
)
_PARTIES = each_of(":parties")
_ROOM_OR_TOPIC = f"substr(name, iif(name GLOB '{ROOM}*', {len(ROOM) + 1}, 1))"
_LOCAL_NAME = f"""iif(instr(name, char(31)) > 0,
    iif(name GLOB '{ROOM}*', '{ROOM}', '') || substr(name, instr(name, char(31)) + 1), name)"""
# A direct message belongs to the projects of the sessions at both of its ends.
_IS_IN_PROJECT = f"""CASE
    WHEN NOT direct THEN {project_in_sql(_ROOM_OR_TOPIC)} = :project
    WHEN sender NOT IN ('{OPERATOR}', '{SYSTEM}') AND {project_in_sql("sender_name")} = :project
        THEN true
    WHEN name = '{inbox_of(OPERATOR)}' THEN sender IN ('{OPERATOR}', '{SYSTEM}')
    ELSE :project = (
        SELECT project FROM sessions WHERE sessions.id = substr(streams.name, {len(INBOX) + 1}))
    END"""


@frozen
class SearchQuery:
    """A search. With `parties`, it finds only the direct messages from or to one of them."""

    words: str
    prefix: str
    sender: str
    since: float
    parties: Collection[str] | None
    project: str | None  # None for all


class Search(Queries):
    """The queries that fill and search the full-text index."""

    def oldest_unindexed(self) -> int:
        """Return the serial of the oldest message that is not indexed, or 0."""
        sql = """SELECT serial FROM messages
            WHERE serial > (SELECT value FROM counters WHERE name = 'indexed')
            ORDER BY serial LIMIT 1"""
        return self._db.value(sql, default=0)

    def is_behind(self, through: int = 2**63 - 1) -> bool:
        """Return whether a message up to the serial `through` is not indexed yet."""
        return 0 < self.oldest_unindexed() <= through

    def index_some(self, step: int) -> None:
        """Index up to `step` short messages, or one piece of a long one."""
        after = through = self._db.counter("indexed")
        size = 0
        sql = """SELECT serial, octet_length(body) FROM messages
            WHERE serial > ? ORDER BY serial LIMIT ?"""
        for serial, length in self._db.rows(sql, (after, step)):
            if length > _PIECE_BYTES and not size:
                self._index_a_piece(serial, length)
                return
            if length > _PIECE_BYTES or size > _STEP_BYTES:
                break
            through, size = serial, size + length
        source = f"""messages {WITH_STREAMS}
            WHERE serial > ? AND serial <= ? AND NOT name GLOB '{SYSTEM_TOPICS}*'"""
        self._db.words.add_messages(source, (after, through))
        self.merge_some(max(step // _ROWS_PER_MERGED_PAGE, size >> 10))
        self._db.set_counter("indexed", through)

    def merge_some(self, pages: int) -> bool:
        return self._db.words.merge_some(pages)

    def long_hits(self, wanted: SearchQuery) -> list[int]:
        """Return the serials of the long messages that have every word, each in any piece."""
        phrases = [word for word in wanted.words.split() if any(map(str.isalnum, word))]
        return self._db.words.in_pieces(phrases)

    def filter_hits(
        self, wanted: SearchQuery, before: int, long_hits: Sequence[int]
    ) -> tuple[list[int], int]:
        """Filter a bounded number of hits below the serial `before`, newest first.

        Return the serials of the wanted ones, and the next `before`, which is 0 at the end.
        """
        since = max(1, first_serial_at(wanted.since))
        hits = self._db.words.newest(wanted.words.split(), since, before, _HITS_PER_STEP)
        next_before = hits[-1] if len(hits) == _HITS_PER_STEP else 0
        hits += [serial for serial in long_hits if max(next_before, since) <= serial < before]
        sql = f"""SELECT serial FROM messages {WITH_STREAMS}
            WHERE serial IN {each_number_of(":hits")}
                AND substr({_LOCAL_NAME}, 1, length(:prefix)) = :prefix
                AND :sender IN ('', sender) AND (:project IS NULL OR {_IS_IN_PROJECT})
                AND (NOT direct OR :parties = 'null' OR sender IN {_PARTIES}
                     OR substr(name, {len(INBOX) + 1}) IN {_PARTIES})
            ORDER BY serial DESC"""
        bindings = {
            "hits": as_json(hits),
            "prefix": wanted.prefix,
            "project": wanted.project,
            "sender": wanted.sender,
            "parties": as_json(None if wanted.parties is None else list(wanted.parties)),
        }
        return self._db.values(sql, bindings), next_before

    def fetch(self, serials: Sequence[int], limit: int) -> tuple[list[Message], bool]:
        """Return a page of the messages with these serials, and whether more follow."""
        sql = f"{SELECT_MESSAGES} WHERE serial IN {each_number_of('?')} ORDER BY serial DESC"
        return self._db.page(sql, (as_json(serials[: limit + 1]),), limit, message_from)

    def _index_a_piece(self, serial: int, length: int) -> None:
        """Index the next piece of a long message, and store how far indexing has come."""
        # The count is stale if retention took a message that was indexed in part.
        is_begun = self._db.value("SELECT 1 FROM pieces WHERE serial = ? LIMIT 1", (serial,))
        start = self._db.counter("indexed_bytes") if is_begun else 0
        end = start + _PIECE_BYTES
        is_last = end + _OVERLAP_BYTES >= length
        sql = f"SELECT substr({_BYTES_OF_BODY}) FROM messages WHERE serial = ?"
        piece: bytes = self._db.value(sql, (start + 1, _PIECE_BYTES + _OVERLAP_BYTES, serial))
        # A word that is cut in two must not be found by its half. The overlap has it whole.
        text = spaced(piece.decode(errors="ignore"))
        text = text[_first_word_length(text) if start else 0 :]
        text = text if is_last else text[: len(text) - _first_word_length(text[::-1])]
        id = self._db.value("INSERT INTO pieces (serial) VALUES (?) RETURNING id", (serial,))
        self._db.words.add(-id, text)
        self.merge_some(_PIECE_BYTES >> 10)
        self._db.set_counter(*(("indexed", serial) if is_last else ("indexed_bytes", end)))


def _first_word_length(text: str) -> int:
    """Return the length of the word that `text` starts with."""
    return next((index for index, char in enumerate(text) if not char.isalnum()), len(text))
