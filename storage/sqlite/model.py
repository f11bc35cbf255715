"""An empty database in memory, for code that asks SQLite what the tables are."""

from collections.abc import Generator
from contextlib import closing, contextmanager
from typing import Any

import apsw

from ..schema import MIGRATIONS


@contextmanager
def model_of(format: int) -> Generator[Any]:
    with closing(apsw.Connection(":memory:")) as connection:
        model: Any = connection  # apsw types each value as a union; the query says which
        for migration in MIGRATIONS[:format]:
            model.execute(migration).fetchall()
        yield model
