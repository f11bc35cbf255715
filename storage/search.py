"""The full-text index. It is filled behind the commits, since a trigger would slow each write."""

from collections.abc import Collection

from attrs import frozen

from .addresses import INBOX, SYSTEM_TOPICS
from .database import Database, as_json
from .messages import HEAD_COLUMNS, WITH_STREAMS, message_from
from .records import Message

_STEP_BYTES = 128 << 10


@frozen
class Wanted:
    """With `parties`, only the direct messages that one of them sent or received."""

    words: str
    prefix: str
    sender: str
    since: str
    before: int
    parties: Collection[str] | None


class Search:
    def __init__(self, database: Database) -> None:
        self._db = database

    def is_behind(self, through: int = 2**63 - 1) -> bool:
        sql = "SELECT 1 FROM messages WHERE serial > ? AND serial <= ? LIMIT 1"
        return bool(self._db.value(sql, (self._indexed(), through)))

    def index_some(self, step: int) -> None:
        after = through = self._indexed()
        size = 0
        for serial, length in self._db.rows(
            """SELECT serial, octet_length(body) FROM messages
               WHERE serial > ? ORDER BY serial LIMIT ?""",
            (after, step),
        ):
            through, size = serial, size + length
            if size > _STEP_BYTES:
                break
        self._db.change(
            f"""INSERT INTO words (rowid, body) SELECT serial, body FROM messages {WITH_STREAMS}
                WHERE serial > ? AND serial <= ? AND name NOT GLOB '{SYSTEM_TOPICS}*'""",
            (after, through),
        )
        self._db.change("UPDATE counters SET value = ? WHERE name = 'indexed'", (through,))

    def find(self, wanted: Wanted, limit: int) -> tuple[list[Message], bool]:
        """Newest first. Each word is quoted, so none has a meaning in FTS5's query language."""
        query = " ".join('"' + word.replace('"', '""') + '"' for word in wanted.words.split())
        return self._db.page(
            f"""SELECT {HEAD_COLUMNS}, messages.body
                FROM words CROSS JOIN messages ON serial = words.rowid {WITH_STREAMS}
                WHERE words MATCH :query AND words.rowid < :before AND created_at >= :since
                  AND substr(name, 1, length(:prefix)) = :prefix AND :sender IN ('', sender)
                  AND (NOT direct OR :parties = 'null' OR EXISTS (
                      SELECT 1 FROM json_each(:parties)
                      WHERE value = sender OR name = '{INBOX}' || value))
                ORDER BY words.rowid DESC""",
            {
                "query": query or '""',
                "before": wanted.before or 2**63 - 1,
                "since": wanted.since,
                "prefix": wanted.prefix,
                "sender": wanted.sender,
                "parties": as_json(None if wanted.parties is None else list(wanted.parties)),
            },
            limit,
            message_from,
        )

    def _indexed(self) -> int:
        return self._db.value("SELECT value FROM counters WHERE name = 'indexed'")
