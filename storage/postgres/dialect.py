"""Respells a statement, which is written in the SQL that SQLite reads, for PostgreSQL.

Only spellings change here. The functions that PostgreSQL lacks are in `migrations/2.sql`.
"""

import re
from functools import lru_cache
from itertools import accumulate
from types import NoneType
from typing import NamedTuple

_SPELLINGS = {
    r"/\*sqlite\*/.*?/\*postgres (.*?)\*/": r"\1",
    # These three steer SQLite's planner.
    r"\bCROSS JOIN\b": "JOIN",
    r" INDEXED BY \w+": "",
    r"(?<=\s)\+(?=[a-z])": "",
    r"\bGLOB '([^'*]*)\*'": r"^@ '\1'",
    r"\bchar\(0x10ffff\)": "chr(1114111)",
    r"\bchar\(": "chr(",
    r"\bAS INTEGER\)": "AS bigint)",
    r"\bAS REAL\)": "AS double precision)",
}
_IN_A_SUBQUERY = re.compile(r"(?<!NOT )\bIN\s+(?=\(\s*(SELECT|WITH)\b)")
_QUOTED_OR_PARAMETER = re.compile(r"'[^']*'|\?(\d*)|(?<!:):([a-z_]+)")


class Template(NamedTuple):
    """A parameter stands between each two `pieces`. It has a place in `keys`, which index the
    bindings.
    """

    pieces: tuple[str, ...]
    places: tuple[int, ...]
    keys: tuple[int | str, ...]

    def text(self, kinds: tuple[type, ...]) -> str:
        """The statement for values of these kinds, which are in the order of `keys`."""
        # NULL has no type to declare, so it is written out. Texts compare by bytes, as in SQLite.
        forms = {NoneType: "NULL", str: '(${} COLLATE "C")'}
        marks = [forms.get(kinds[place], "${}").format(place + 1) for place in self.places]
        return "".join(piece + mark for piece, mark in zip(self.pieces, [*marks, ""], strict=True))


def _in_brackets(text: str) -> str:
    """The start of a text, up to where its first bracket closes."""
    depths = accumulate((letter == "(") - (letter == ")") for letter in text)
    return text[: next(place for place, depth in enumerate(depths) if not depth) + 1]


def _respelled(sql: str) -> str:
    for pattern, replacement in _SPELLINGS.items():
        sql = re.sub(pattern, replacement, sql, flags=re.DOTALL)
    # SQLite makes such a list first, and looks its items up in an index. An array does that here.
    while found := _IN_A_SUBQUERY.search(sql):
        select = _in_brackets(rest := sql[found.end() :])
        sql = f"{sql[: found.start()]}= ANY(ARRAY{select}){rest.removeprefix(select)}"
    return sql


@lru_cache(maxsize=1024)
def template_of(sql: str) -> Template:
    sql = _respelled(sql)
    pieces: list[str] = []
    used: list[int | str] = []
    start = highest = 0
    for match in _QUOTED_OR_PARAMETER.finditer(sql):
        number, name = match.groups()
        if name:
            used.append(name)
        elif number is not None:
            position = int(number or highest + 1)
            highest = max(highest, position)
            used.append(position - 1)
        else:
            continue
        pieces.append(sql[start : match.start()])
        start = match.end()
    keys = tuple(dict.fromkeys(used))
    return Template((*pieces, sql[start:]), tuple(map(keys.index, used)), keys)
