"""Copies every table's rows to another database of either engine, for `moot storage move`."""

from contextlib import closing
from typing import Any, NamedTuple

import apsw

from .addresses import SYSTEM_TOPICS
from .database import Database
from .schema import MIGRATIONS

# Each engine has a search index of its own, which the indexer fills anew. Unmoved variables must
# not reach PostgreSQL as plain text, even in its log.
_NOT_CARRIED = """name GLOB 'words*' OR name GLOB 'sqlite_*'
    OR name IN ('pieces', 'counters', 'unmoved_variables')"""
_COUNTERS_OF_THE_INDEX = ("indexed", "indexed_bytes")
_BATCH_CHARACTERS = 4 << 20


class _Layout(NamedTuple):
    """A table's columns and order. `counted` is the column that the engine numbers, if any."""

    name: str
    columns: list[str]
    order: str
    counted: str


class Tables:
    def __init__(self, database: Database) -> None:
        self._db = database

    def are_unused(self) -> bool:
        """Return whether the tables have nothing but a daemon's record of its starts and stops."""
        used = [table.name for table in _layouts() if table.name not in ("streams", "messages")]
        used.append(f"streams WHERE NOT (name GLOB '{SYSTEM_TOPICS}*')")
        return not any(self._db.rows(f"SELECT 1 FROM {rows} LIMIT 1") for rows in used)

    def fill_from(self, source: "Tables") -> dict[str, int]:
        """Replace all rows with those of `source`, and return how many each table has."""
        for name, value in source._db.rows("SELECT name, value FROM counters"):
            if name != "epoch":  # which counts the leaders of one database
                self._db.set_counter(name, 0 if name in _COUNTERS_OF_THE_INDEX else value)
        return {table.name: self._fill(table, source._db) for table in _layouts()}

    def _fill(self, table: _Layout, source: Database) -> int:
        columns, marks = ", ".join(table.columns), ", ".join("?" for _ in table.columns)
        insert = f"INSERT INTO {table.name} ({columns}) VALUES ({marks})"
        self._db.run(f"DELETE FROM {table.name}")
        flags, unsent = self._find_booleans(table), 0
        for row in source.scan(f"SELECT {columns} FROM {table.name} ORDER BY {table.order}"):
            values = [bool(v) if flag else v for v, flag in zip(row, flags, strict=True)]
            unsent += sum(len(value) for value in row if isinstance(value, str | bytes))
            if unsent < _BATCH_CHARACTERS:
                self._db.run(insert, values)
            else:
                self._db.change(insert, values)  # which sends all that was held back
                unsent = 0
        if table.counted and self._db.is_remote:
            counter = f"pg_get_serial_sequence('{table.name}', '{table.counted}')"
            self._db.run(f"SELECT setval({counter}, max({table.counted})) FROM {table.name}")
        return self._db.value(f"SELECT count(*) FROM {table.name}")

    def _find_booleans(self, table: _Layout) -> list[bool]:
        """Return, for each column, whether it is a boolean. SQLite stores those as numbers."""
        sql = """SELECT attname FROM pg_attribute
            WHERE attrelid = to_regclass(?) AND atttypid = to_regtype('boolean')"""
        booleans = self._db.values(sql, (table.name,)) if self._db.is_remote else []
        return [name in booleans for name in table.columns]


def _layouts() -> list[_Layout]:
    """Read the tables' layouts from the schema, so that a new column needs no change here."""
    with closing(apsw.Connection(":memory:")) as connection:
        model: Any = connection  # apsw types each value as a union; the query says which
        model.execute("".join(MIGRATIONS)).fetchall()
        tables = model.execute(
            f"SELECT name, wr FROM pragma_table_list WHERE NOT ({_NOT_CARRIED}) ORDER BY name"
        )
        return [_layout(model, name, not lacks_rowid) for name, lacks_rowid in tables.fetchall()]


def _layout(model: Any, table: str, has_rowid: bool) -> _Layout:
    columns = model.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,)).fetchall()
    key = [(name, kind) for name, kind, place in sorted(columns, key=lambda c: c[2]) if place]
    counted = key[0][0] if has_rowid and [kind for _, kind in key] == ["INTEGER"] else ""
    return _Layout(
        table,
        [name for name, *_ in columns],
        counted or ("rowid" if has_rowid else ", ".join(name for name, _ in key)),
        counted,
    )
