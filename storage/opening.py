"""Opens a database with the right engine. Its location is an SQLite file or a PostgreSQL URL."""

from contextlib import AbstractContextManager, closing
from importlib.util import find_spec

from .database import Database, is_url
from .errors import missing_extra
from .sqlite import opening as sqlite


def open_writer(location: str, vfs: str | None = None) -> Database:
    """Create the tables if need be, and migrate them to the newest format."""
    if not is_url(location):
        return sqlite.open_writer(location, vfs)
    require_postgres_extra()
    from .postgres import opening as postgres

    return postgres.open_writer(location)


def inspecting(location: str) -> AbstractContextManager[Database]:
    """Open a database for a tool that only reads, without a daemon and without a timeout."""
    if not is_url(location):
        return sqlite.reading_in_current_format(location)
    require_postgres_extra()
    from .postgres import opening as postgres

    return closing(postgres.open_for_inspecting(location))


def name_of(location: str) -> str:
    """Return a location's name for messages, which has no password."""
    if not is_url(location):
        return location
    require_postgres_extra()
    from .postgres.connection import Address

    return Address(location).name


def require_postgres_extra() -> None:
    if not (find_spec("psycopg") and find_spec("cryptography")):
        raise missing_extra("PostgreSQL", "postgres")
