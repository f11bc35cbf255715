"""Translates statements from SQLite's dialect to PostgreSQL's.

Only the syntax changes here. `migrations/2.sql` defines the functions that PostgreSQL lacks.
"""

import re
from functools import lru_cache
from itertools import accumulate
from types import NoneType
from typing import NamedTuple

_TRANSLATIONS = {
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
    """A translated statement, split at its parameters.

    `keys` are the indexes or names of the bindings that it uses. One parameter stands between each
    two `pieces`, and `positions` has the position of each in `keys`.
    """

    pieces: tuple[str, ...]
    positions: tuple[int, ...]
    keys: tuple[int | str, ...]

    def text(self, kinds: tuple[type, ...]) -> str:
        """Return the SQL for values of these types, which are in the order of `keys`."""
        # NULL has no type to declare, so it is written out. Texts compare by bytes, as in SQLite.
        forms = {NoneType: "NULL", str: '(${} COLLATE "C")'}
        marks = [
            forms.get(kinds[position], "${}").format(position + 1) for position in self.positions
        ]
        return "".join(piece + mark for piece, mark in zip(self.pieces, [*marks, ""], strict=True))


def _in_brackets(text: str) -> str:
    """Return the start of a text, up to where its first bracket closes."""
    depths = accumulate((char == "(") - (char == ")") for char in text)
    return text[: next(position for position, depth in enumerate(depths) if not depth) + 1]


def _translate(sql: str) -> str:
    """Rewrite SQLite's dialect as PostgreSQL's, except for the parameters."""
    for pattern, replacement in _TRANSLATIONS.items():
        sql = re.sub(pattern, replacement, sql, flags=re.DOTALL)
    # SQLite makes such a list first, and looks its items up in an index. An array does that here.
    while found := _IN_A_SUBQUERY.search(sql):
        select = _in_brackets(rest := sql[found.end() :])
        sql = f"{sql[: found.start()]}= ANY(ARRAY{select}){rest.removeprefix(select)}"
    return sql


@lru_cache(maxsize=1024)
def template_of(sql: str) -> Template:
    """Translate a statement, and split it at its parameters."""
    sql = _translate(sql)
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
