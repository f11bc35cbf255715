"""The search index as an array of words for each entry, under an inverted index.

SQLite's tokenizer splits and folds the words, so that both engines find the same messages.
"""

from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b

import apsw

from ..database import Bindings, as_json, spaced
from ..record_table import Queries

_LONGEST_WORD = 100  # an index has no room for a very long one, so its hash stands in


def _has(phrase: str) -> str:
    """Return the SQL condition that an entry has a phrase: all of its words, and in order."""
    return f"""terms @> string_to_array({phrase}, ' ') AND (strpos({phrase}, ' ') = 0
        OR strpos(' ' || array_to_string(terms, ' ') || ' ', ' ' || {phrase} || ' ') > 0)"""


class WordLists(Queries):
    """The `SearchIndex` of PostgreSQL."""

    def add(self, entry: int, text: str) -> None:
        sql = "INSERT INTO words VALUES (?, string_to_array(?, ' '))"
        self._db.run(sql, (entry, self._words_of(text)))

    def add_messages(self, source: str, bindings: Bindings) -> None:
        rows = self._db.rows(f"SELECT serial, body FROM {source}", bindings)
        sql = """INSERT INTO words
            SELECT CAST(value ->> 0 AS INTEGER), string_to_array(value ->> 1, ' ')
            FROM json_each(?)"""
        self._db.run(sql, (as_json([(serial, self._words_of(body)) for serial, body in rows]),))

    def merge_some(self, pages: int) -> bool:
        return False  # autovacuum does it

    def newest(self, phrases: Sequence[str], since: int, before: int, limit: int) -> list[int]:
        if not (wanted := [words for words in map(self._words_of, phrases) if words]):
            return []
        # A rare word is best found through the index, and a common one among the newest entries.
        self._db.run("SET LOCAL plan_cache_mode = force_custom_plan")
        has_all = " AND ".join(_has(f"?{number}") for number in range(3, len(wanted) + 3))
        sql = f"""SELECT entry FROM words WHERE entry >= ?1 AND entry < ?2 AND {has_all}
            ORDER BY entry DESC LIMIT {limit}"""
        return self._db.values(sql, (since, before, *wanted))

    def in_pieces(self, phrases: Sequence[str]) -> list[int]:
        if not (wanted := list(map(self._words_of, phrases))) or not all(wanted):
            return []
        self._db.run("SET LOCAL plan_cache_mode = force_custom_plan")
        each = (
            f"SELECT serial FROM words JOIN pieces ON id = -entry WHERE entry < 0 AND {_has(mark)}"
            for mark in (f"?{number}" for number in range(1, len(wanted) + 1))
        )
        sql = f"SELECT DISTINCT serial FROM ({' INTERSECT '.join(each)}) AS found"
        return self._db.values(sql, wanted)

    @cached_property
    def _tokenizer(self) -> apsw.FTS5Tokenizer:
        return apsw.Connection(":memory:").fts5_tokenizer("unicode61", ["remove_diacritics", "2"])

    def _words_of(self, text: str) -> str:
        """Return a text's folded words, separated by spaces."""
        data = (text if text.isascii() else spaced(text)).encode()
        tokens = self._tokenizer(data, apsw.FTS5_TOKENIZE_DOCUMENT, None, include_offsets=False)
        words = (str(token[0]) for token in tokens)
        return " ".join(
            word if len(word) <= _LONGEST_WORD else "#" + blake2b(word.encode()).hexdigest()[:32]
            for word in words
        )
