"""Maps a record class onto the table that has a column for each of its fields."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_origin

import attrs
import cattrs
import orjson

from .database import Bindings, Database, as_json

T = TypeVar("T", bound=attrs.AttrsInstance)

_nested = cattrs.Converter()


def _loader(kind: Any) -> Callable[[Any], Any] | None:
    if get_origin(kind) is tuple:
        return lambda text: () if text == "[]" else _nested.structure(orjson.loads(text), kind)
    return bool if kind is bool else None


def _stored(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else as_json(_nested.unstructure(value))


class Table(Generic[T]):
    def __init__(self, database: Database, name: str, record: type[T]) -> None:
        fields = attrs.fields(record)
        self._db = database
        self._name = name
        self._record = record
        self._fields: list[str] = [field.name for field in fields]
        self._columns = ", ".join(self._fields)
        self._loaders = [(i, load) for i, f in enumerate(fields) if (load := _loader(f.type))]

    def where(self, condition: str, bindings: Bindings = ()) -> list[T]:
        sql = f"SELECT {self._columns} FROM {self._name} WHERE {condition}"
        return [self._load(list(row)) for row in self._db.rows(sql, bindings)]

    def first(self, condition: str, bindings: Bindings) -> T | None:
        return next(iter(self.where(condition + " LIMIT 1", bindings)), None)

    def insert(self, record: T, **extra: Any) -> bool:
        """False if a unique key is taken."""
        values = {field: getattr(record, field) for field in self._fields} | extra
        return bool(
            self._db.change(
                f"INSERT INTO {self._name} ({', '.join(values)}) "
                f"VALUES ({', '.join('?' * len(values))}) ON CONFLICT DO NOTHING",
                [_stored(value) for value in values.values()],
            )
        )

    def update(self, changes: dict[str, Any], condition: str, *bindings: Any) -> bool:
        """False if no row met the condition."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        return bool(
            self._db.change(
                f"UPDATE {self._name} SET {assignments} WHERE {condition}",
                [*map(_stored, changes.values()), *bindings],
            )
        )

    def _load(self, row: list[Any]) -> T:
        for index, load in self._loaders:
            row[index] = load(row[index])
        return self._record(*row)
