"""The search index as an FTS5 table."""

from collections.abc import Sequence

import apsw
from attrs import frozen

from ..database import Bindings, Database, as_json, spaced


@frozen
class FullTextTable:
    """The search index on SQLite, which is an FTS5 table."""

    _db: Database
    _connection: apsw.Connection

    def add(self, entry: int, text: str) -> None:
        self._db.run("INSERT INTO words (rowid, body) VALUES (?, ?)", (entry, text))

    def add_messages(self, source: str, bindings: Bindings) -> None:
        sql = f"""INSERT INTO words (rowid, body)
            SELECT serial, iif(length(body) = octet_length(body), body, spaced(body))
            FROM {source}"""
        self._db.run(sql, bindings)

    def merge_some(self, pages: int) -> bool:
        before = self._connection.total_changes()
        self._db.run("INSERT INTO words (words, rank) VALUES ('merge', ?)", (pages,))
        return self._connection.total_changes() - before > 1

    def newest(self, phrases: Sequence[str], since: int, before: int, limit: int) -> list[int]:
        sql = f"""SELECT rowid FROM words WHERE words MATCH ? AND rowid < ? AND rowid >= ?
            ORDER BY rowid DESC LIMIT {limit}"""
        return self._db.values(sql, (" ".join(map(_quoted, phrases)) or '""', before, since))

    def in_pieces(self, phrases: Sequence[str]) -> list[int]:
        sql = """SELECT serial FROM json_each(?1) AS phrase
            CROSS JOIN words ON words MATCH phrase.value AND words.rowid < 0
            CROSS JOIN pieces ON pieces.id = -words.rowid
            GROUP BY serial HAVING count(DISTINCT phrase.key) = json_array_length(?1)"""
        return self._db.values(sql, (as_json(list(map(_quoted, phrases))),))


def _quoted(phrase: str) -> str:
    """Quote a phrase, so that nothing in it has a meaning in FTS5's query language."""
    return '"' + spaced(phrase).replace('"', '""') + '"'
