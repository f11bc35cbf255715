"""Maps a record class onto the table that has a column for each of its fields."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from types import UnionType
from typing import Any, Generic, TypeVar, get_origin

import attrs
import cattrs
import orjson

from .database import Bindings, Database, Row, as_json

T = TypeVar("T", bound=attrs.AttrsInstance)
V = TypeVar("V")

_nested = cattrs.Converter()


def _loader(kind: Any) -> Callable[[Any], Any] | None:
    if get_origin(kind) is tuple:
        return lambda text: () if text == "[]" else _nested.structure(orjson.loads(text), kind)
    if get_origin(kind) is UnionType:  # a record, or None
        return lambda text: None if text == "null" else _nested.structure(orjson.loads(text), kind)
    if attrs.has(kind) or get_origin(kind) is dict:
        return lambda text: _nested.structure(orjson.loads(text), kind)
    return bool if kind is bool else None


def _stored(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else as_json(_nested.unstructure(value))


class Table(Generic[T]):
    """The reads and writes that all tables of records share.

    With `cached`, it reuses the records built from that many recent rows, so they must be
    immutable.
    """

    def __init__(self, database: Database, name: str, record: type[T], cached: int = 0) -> None:
        fields = attrs.fields(record)
        self._db = database
        self._name = name
        self._record = record
        self._fields: list[str] = [field.name for field in fields]
        self.columns = ", ".join(f"{name}.{field}" for field in self._fields)
        self.width = len(fields)
        self._loaders = [(i, load) for i, f in enumerate(fields) if (load := _loader(f.type))]
        self._built = lru_cache(cached)(self._build)

    def where(self, condition: str, bindings: Bindings = ()) -> list[T]:
        sql = f"SELECT {self.columns} FROM {self._name} WHERE {condition}"
        return [self.load(row) for row in self._db.rows(sql, bindings)]

    def first(self, condition: str, bindings: Bindings) -> T | None:
        return next(iter(self.where(condition + " LIMIT 1", bindings)), None)

    def distinct(self, column: str, kind: type[V]) -> list[V]:
        """Return the different values of a column that has records of type `kind`, as JSON."""
        texts = self._db.values(f"SELECT DISTINCT {column} FROM {self._name}")
        return [_nested.structure(orjson.loads(text), kind) for text in texts]

    def names_near(self, column: str, value: str, count: int) -> list[str]:
        """Return a few names that a mistyped one may have meant: its neighbours, and the newest."""
        name = f"SELECT name FROM {self._name}"
        return self._db.values(
            f"""SELECT * FROM ({name} WHERE {column} < ?1 ORDER BY {column} DESC LIMIT ?2) AS a
                UNION SELECT * FROM ({name} WHERE {column} >= ?1 ORDER BY {column} LIMIT ?2) AS b
                UNION SELECT * FROM ({name} ORDER BY rowid DESC LIMIT ?2) AS c ORDER BY 1""",
            (value, count),
        )

    def insert(self, record: T, **extra: Any) -> bool:
        """Insert a record with any `extra` columns. Return False if a unique key is taken."""
        values = {field: getattr(record, field) for field in self._fields} | extra
        return bool(
            self._db.change(
                f"INSERT INTO {self._name} ({', '.join(values)}) "
                f"VALUES ({', '.join('?' * len(values))}) ON CONFLICT DO NOTHING",
                [_stored(value) for value in values.values()],
            )
        )

    def insert_all(self, records: Iterable[T]) -> None:
        self._db.change_many(
            f"INSERT INTO {self._name} ({', '.join(self._fields)}) "
            f"VALUES ({', '.join('?' * self.width)})",
            [[_stored(getattr(record, field)) for field in self._fields] for record in records],
        )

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
        return bool(
            self._db.change(
                f"UPDATE {self._name} SET {assignments} WHERE {condition}",
                [*map(_stored, changes.values()), *bindings],
            )
        )

    def load(self, row: Row) -> T:
        """Build a record from a row that starts with `columns`."""
        return self._built(row[: self.width])

    def _build(self, row: Row) -> T:
        values = list(row)
        for index, load in self._loaders:
            values[index] = load(values[index])
        return self._record(*values)
