"""Maps record classes onto tables, and has the base classes of the store's groups of queries."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from types import UnionType
from typing import Any, Generic, TypeVar, get_origin

import attrs
import cattrs
import orjson

from .database import Bindings, Database, Row, as_json, as_list, each_of

T = TypeVar("T", bound=attrs.AttrsInstance)
V = TypeVar("V")

_nested = cattrs.Converter()


def _column_loader(kind: Any) -> Callable[[Any], Any] | None:
    """Return the function that turns a stored value into this type, or None if it needs none."""
    if get_origin(kind) is tuple:
        return lambda text: () if text == "[]" else _nested.structure(orjson.loads(text), kind)
    if get_origin(kind) is UnionType:  # a record, or None
        return lambda text: None if text == "null" else _nested.structure(orjson.loads(text), kind)
    if attrs.has(kind) or get_origin(kind) is dict:
        return lambda text: _nested.structure(orjson.loads(text), kind)
    return bool if kind is bool else None


def _to_column(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else as_json(_nested.unstructure(value))


def insert_sql(table: str, columns: Collection[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


class Table(Generic[T]):
    """A table that has a column for each field of a record class, and perhaps more."""

    def __init__(
        self, database: Database, name: str, record: type[T], key: str, cached: int
    ) -> None:
        fields = attrs.fields(record)
        self._db = database
        self._name = name
        self.key = key
        self._record = record
        self._fields: list[str] = [field.name for field in fields]
        self.columns = ", ".join(f"{name}.{field}" for field in self._fields)
        self.width = len(fields)
        self._loaders = [
            (i, load) for i, f in enumerate(fields) if (load := _column_loader(f.type))
        ]
        self._built = lru_cache(cached)(self._build)

    def where(self, condition: str, bindings: Bindings = ()) -> list[T]:
        """Return the records that meet a condition, which may end in ORDER BY and LIMIT."""
        sql = f"SELECT {self.columns} FROM {self._name} WHERE {condition}"
        return [self.load(row) for row in self._db.rows(sql, bindings)]

    def where_in(self, column: str, values: Collection[str], order: str = "") -> list[T]:
        """Return the records whose `column` has one of the values."""
        return self.where(f"{column} IN {each_of('?')} {order}", (as_list(values),))

    def first(self, condition: str, bindings: Bindings) -> T | None:
        return next(iter(self.where(condition + " LIMIT 1", bindings)), None)

    def distinct(self, column: str, kind: type[V]) -> list[V]:
        """Return the different values of a column that has records of type `kind`, as JSON."""
        texts = self._db.values(f"SELECT DISTINCT {column} FROM {self._name}")
        return [_nested.structure(orjson.loads(text), kind) for text in texts]

    def names_near(self, column: str, value: str, count: int) -> list[str]:
        """Return a few names that a mistyped one may have meant: its neighbours, and the newest."""
        name = f"SELECT name FROM {self._name}"
        sql = f"""SELECT * FROM ({name} WHERE {column} < ?1 ORDER BY {column} DESC LIMIT ?2) AS a
            UNION SELECT * FROM ({name} WHERE {column} >= ?1 ORDER BY {column} LIMIT ?2) AS b
            UNION SELECT * FROM ({name} ORDER BY rowid DESC LIMIT ?2) AS c ORDER BY 1"""
        return self._db.values(sql, (value, count))

    def insert(self, record: T, **extra: Any) -> bool:
        """Insert a record with any `extra` columns. Return False if a unique key is taken."""
        values = {field: getattr(record, field) for field in self._fields} | extra
        sql = f"{insert_sql(self._name, values)} ON CONFLICT DO NOTHING"
        return bool(self._db.change(sql, [_to_column(value) for value in values.values()]))

    def insert_all(self, records: Iterable[T]) -> None:
        rows = [
            [_to_column(getattr(record, field)) for field in self._fields] for record in records
        ]
        self._db.change_many(insert_sql(self._name, self._fields), rows)

    def save(self, before: T, after: T, condition: str, *bindings: Any, **extra: Any) -> None:
        """Write the fields that differ, and any `extra` columns."""
        changes = {
            field: value
            for field in self._fields
            if (value := getattr(after, field)) != getattr(before, field)
        }
        if changes or extra:
            self.update(changes | extra, condition, *bindings)

    def update(self, changes: dict[str, Any], condition: str, *bindings: Any) -> bool:
        """Set columns in the rows that meet the condition. Return False if there was none."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        sql = f"UPDATE {self._name} SET {assignments} WHERE {condition}"
        return bool(self._db.change(sql, [*map(_to_column, changes.values()), *bindings]))

    def load(self, row: Row) -> T:
        """Build a record from a row that starts with `columns`."""
        return self._built(row[: self.width])

    def load_first(self, sql: str, bindings: Bindings) -> T | None:
        """Run a whole statement, and return the record in its first row, or None."""
        rows = self._db.rows(sql, bindings)
        return self.load(rows[0]) if rows else None

    def _build(self, row: Row) -> T:
        values = list(row)
        for index, load in self._loaders:
            values[index] = load(values[index])
        return self._record(*values)


def table_of(
    name: str, record: type[T], key: str = "id", cached: int = 0
) -> cached_property[Table[T]]:
    """Declare a table as an attribute of a `Queries` class.

    With `cached`, the records of that many recent rows are reused, so they must be immutable.
    """
    return cached_property(lambda queries: Table(queries._db, name, record, key, cached))


@attrs.define(slots=False, eq=False)
class Queries:
    """A group of related reads and writes, over the store's connection."""

    _db: Database


class KeyedQueries(Queries, Generic[T]):
    """A group of queries about one main table, whose `key` column is unique."""

    _table: cached_property[Table[T]]

    def get(self, key: str) -> T | None:
        return self._table.first(f"{self._table.key} = ?", (key,))

    def all(self) -> list[T]:
        return self._table.where(f"true ORDER BY {self._table.key}")
