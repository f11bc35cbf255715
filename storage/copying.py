"""Copies every table's rows to another database of either engine, for `moot storage move`."""

from contextlib import closing
from typing import Any, NamedTuple

import apsw

from .addresses import SYSTEM_TOPICS
from .database import Database
from .record_table import Queries, insert_sql
from .schema import MIGRATIONS

# Each engine has a search index of its own, which the indexer fills anew. Unmoved variables must
# not reach PostgreSQL as plain text, even in its log.
_NOT_COPIED = """name GLOB 'words*' OR name GLOB 'sqlite_*'
    OR name IN ('pieces', 'counters', 'unmoved_variables')"""
_COUNTERS_OF_THE_INDEX = ("indexed", "indexed_bytes")
_BATCH_CHARACTERS = 4 << 20


class _Layout(NamedTuple):
    """A table's columns and order. `auto_column` is the column that the engine numbers, if any."""

    name: str
    columns: list[str]
    order: str
    auto_column: str


class Tables(Queries):
    """The queries that fill a database with the rows of another."""

    def are_unused(self) -> bool:
        """Return whether the tables have nothing but a daemon's record of its starts and stops."""
        used = [
            table.name for table in _read_layouts() if table.name not in ("streams", "messages")
        ]
        used.append(f"streams WHERE NOT (name GLOB '{SYSTEM_TOPICS}*')")
        return not any(self._db.rows(f"SELECT 1 FROM {rows} LIMIT 1") for rows in used)

    def fill_from(self, source: "Tables") -> dict[str, int]:
        """Replace all rows with those of `source`, and return how many each table has."""
        for name, value in source._db.rows("SELECT name, value FROM counters"):
            if name != "epoch":  # the epoch counts the leaders of one database
                self._db.set_counter(name, 0 if name in _COUNTERS_OF_THE_INDEX else value)
        return {table.name: self._copy_table(table, source._db) for table in _read_layouts()}

    def _copy_table(self, table: _Layout, source: Database) -> int:
        """Replace a table's rows with those in `source`, and return how many it then has."""
        columns, insert = ", ".join(table.columns), insert_sql(table.name, table.columns)
        self._db.run(f"DELETE FROM {table.name}")
        flags, unsent = self._find_booleans(table), 0
        for row in source.scan(f"SELECT {columns} FROM {table.name} ORDER BY {table.order}"):
            values = [bool(v) if flag else v for v, flag in zip(row, flags, strict=True)]
            unsent += sum(len(value) for value in row if isinstance(value, str | bytes))
            if unsent < _BATCH_CHARACTERS:
                self._db.run(insert, values)
            else:
                self._db.change(insert, values)  # this also sends the deferred rows
                unsent = 0
        if table.auto_column and self._db.is_remote:
            counter = f"pg_get_serial_sequence('{table.name}', '{table.auto_column}')"
            self._db.run(f"SELECT setval({counter}, max({table.auto_column})) FROM {table.name}")
        return self._db.value(f"SELECT count(*) FROM {table.name}")

    def _find_booleans(self, table: _Layout) -> list[bool]:
        """Return, for each column, whether it is a boolean. SQLite stores those as numbers."""
        sql = """SELECT attname FROM pg_attribute
            WHERE attrelid = to_regclass(?) AND atttypid = to_regtype('boolean')"""
        booleans = self._db.values(sql, (table.name,)) if self._db.is_remote else []
        return [name in booleans for name in table.columns]


def _read_layouts() -> list[_Layout]:
    """Read the tables' layouts from the schema, so that a new column needs no change here."""
    with closing(apsw.Connection(":memory:")) as connection:
        model: Any = connection  # apsw types each value as a union; the query says which
        model.execute("".join(MIGRATIONS)).fetchall()
        sql = f"SELECT name, NOT wr FROM pragma_table_list WHERE NOT ({_NOT_COPIED}) ORDER BY name"
        return [_read_columns_and_order(model, *table) for table in model.execute(sql).fetchall()]


def _read_columns_and_order(model: Any, table: str, has_rowid: bool) -> _Layout:
    columns = model.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,)).fetchall()
    key = [(name, kind) for name, kind, position in sorted(columns, key=lambda c: c[2]) if position]
    auto_column = key[0][0] if has_rowid and [kind for _, kind in key] == ["INTEGER"] else ""
    order = auto_column or ("rowid" if has_rowid else ", ".join(name for name, _ in key))
    return _Layout(table, [name for name, *_ in columns], order, auto_column)
