"""The search index as an FTS5 table."""

from collections.abc import Sequence

import apsw

from ..database import Bindings, Database, as_json, spaced


class FullTextTable:
    def __init__(self, database: Database, connection: apsw.Connection) -> None:
        self._db = database
        self._connection = connection

    def add(self, entry: int, text: str) -> None:
        self._db.run("INSERT INTO words (rowid, body) VALUES (?, ?)", (entry, text))

    def add_messages(self, source: str, bindings: Bindings) -> None:
        self._db.run(
            f"""INSERT INTO words (rowid, body)
                SELECT serial, iif(length(body) = octet_length(body), body, spaced(body))
                FROM {source}""",
            bindings,
        )

    def remove(self, entries: str, bindings: Bindings) -> None:
        self._db.run(f"DELETE FROM words WHERE rowid IN ({entries})", bindings)

    def merge_some(self, pages: int) -> bool:
        before = self._connection.total_changes()
        self._db.run("INSERT INTO words (words, rank) VALUES ('merge', ?)", (pages,))
        return self._connection.total_changes() - before > 1

    def newest(self, phrases: Sequence[str], since: int, before: int, limit: int) -> list[int]:
        return self._db.values(
            f"""SELECT rowid FROM words WHERE words MATCH ? AND rowid < ? AND rowid >= ?
                ORDER BY rowid DESC LIMIT {limit}""",
            (" ".join(map(_quoted, phrases)) or '""', before, since),
        )

    def in_pieces(self, phrases: Sequence[str]) -> list[int]:
        return self._db.values(
            """SELECT serial FROM json_each(?1) AS phrase
               CROSS JOIN words ON words MATCH phrase.value AND words.rowid < 0
               CROSS JOIN pieces ON pieces.id = -words.rowid
               GROUP BY serial HAVING count(DISTINCT phrase.key) = json_array_length(?1)""",
            (as_json(list(map(_quoted, phrases))),),
        )

    def excerpt(self, serial: int, start: int, size: int) -> str:
        data: bytes = self._db.value(
            "SELECT substr(CAST(body AS BLOB), ?, ?) FROM messages WHERE serial = ?",
            (start + 1, size, serial),
        )
        return data.decode(errors="ignore")


def _quoted(phrase: str) -> str:
    """Quote a phrase, so that nothing in it has a meaning in FTS5's query language."""
    return '"' + spaced(phrase).replace('"', '""') + '"'
