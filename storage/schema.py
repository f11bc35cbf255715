"""The database's formats, each of which is reached by a migration in a plain SQL file.

`sqlite/migrations/N.sql` and `postgres/migrations/N.sql` bring a database to format N. The first
change after a release adds a file to both folders, and raises `FORMAT`. `upgrading.py` has the few
steps that SQL cannot do.
"""

from pathlib import Path
from typing import Literal

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"moot")  # marks an SQLite file as moot's


def read_migration(engine: Literal["sqlite", "postgres"], number: int) -> str:
    return (Path(__file__).parent / engine / "migrations" / f"{number}.sql").read_text("utf-8")


# SQLite's migrations. A file's `user_version` counts those that it has had.
MIGRATIONS = tuple(read_migration("sqlite", number) for number in range(1, FORMAT + 1))
