"""Connects to a database, checks that it is moot's and of a known format, and migrates it.

All that moot stores there is in the schema `moot`.
"""

import re
from typing import Any

from ..errors import StorageError
from ..schema import FORMAT, read_migration
from . import errors
from .connection import Address, Connection, statement
from .database import TIMEOUT_SECONDS, Guard, PostgresDatabase

_OLDEST_SERVER = 15
_FIRST_FORMAT = 2  # format 1 existed only on SQLite
_MIGRATION_LOCK = int.from_bytes(b"moot.new")
# Each connection sets these, whatever the server, the database or the role would give it.
_SETTINGS = {
    "search_path": "moot",
    "lock_timeout": "5s",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "default_transaction_isolation": "read committed",
    "exit_on_error": "off",
    "gin_fuzzy_search_limit": "0",  # any other value drops search results at random
    "client_min_messages": "warning",  # only a warning says that no replica has a commit
    # The leader's lock lasts as long as its connection, which may be idle all night.
    "idle_session_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    # moot has its own time limits, and a migration or a move has to take its time.
    "statement_timeout": "0",
    "transaction_timeout": "0",
    # The server lets go of the locks of a daemon whose connection has died.
    "tcp_keepalives_idle": "2",
    "tcp_keepalives_interval": "1",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "5000",
    # Each statement is written to walk indexes. It is planned once, perhaps on empty tables.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "random_page_cost": "1",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
}


def open_writer(url: str) -> PostgresDatabase:
    prepare_for_writing(database := connection_to(Address(url)))
    return database


def connection_to(
    address: Address, guard: Guard | None = None, *, timeout: float | None = TIMEOUT_SECONDS
) -> PostgresDatabase:
    """Return a connection, which is opened at its first statement."""
    return PostgresDatabase(address, _configure, guard, timeout=timeout)


def prepare_for_writing(database: PostgresDatabase) -> None:
    """Connect, and create or migrate the tables. The guard can refuse before that."""
    connection, name = database.connect(), database.address.name
    try:
        if database.value("SHOW transaction_read_only") == "on":
            raise errors.read_only(name)
        if _format_of(connection, name) < FORMAT:
            with connection.using_timeout(None):
                _migrate(connection, name)
    except BaseException:
        database.close()
        raise


def open_for_inspecting(url: str) -> PostgresDatabase:
    """Connect without a timeout. Refuse an older format, since this must not migrate."""
    address = Address(url)
    database = connection_to(address, timeout=None)
    if (number := _format_of(database.connect(), address.name)) < FORMAT:
        database.close()
        if number:
            raise StorageError(
                "storage-unsupported",
                f"{address.name} holds a fleet of an older moot. Stop the older daemons, and "
                "start this one, which upgrades it.",
            )
        raise StorageError(
            "no-database", f"{address.name} has no tables of this moot's yet. Start the daemon."
        )
    return database


def _configure(connection: Connection, name: str) -> None:
    """Apply moot's settings to a new connection, and refuse an unsuitable database."""
    if (version := connection.server_version // 10_000) < _OLDEST_SERVER:
        raise StorageError(
            "storage-unsupported",
            f"{name} has version {version}, and moot needs {_OLDEST_SERVER} or later.",
        )
    # An older server lacks some of the settings.
    setting = "SELECT set_config(?1, ?2, false) WHERE current_setting(?1, true) IS NOT NULL"
    steps = [statement(setting, item) for item in _SETTINGS.items()]
    # A confirmed write must be on disk, even after a reload of the server turns this setting off.
    sync = """SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') IN ('off', 'on')"""
    *_, encoding = connection.exchange([*steps, statement(sync), statement("SHOW server_encoding")])
    if connection.rows_of(encoding) != [("UTF8",)]:
        raise StorageError(
            "storage-unsupported", f"{name} is not in UTF8. Create a database with that encoding."
        )
    _format_of(connection, name)


def _format_of(connection: Connection, name: str) -> int:
    """Return the database's format, or 0 if it is empty. Refuse a foreign or newer one."""
    sql = """SELECT relname || '.' || attname FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE relnamespace = to_regnamespace('moot') AND relkind = 'r' AND attnum = 1"""
    if not (names := _first_column(connection, sql)):
        return 0
    if "format.number" not in names:
        raise StorageError(
            "storage-foreign",
            f"{name} has a schema named moot with tables that are not moot's. "
            "Name another database in [storage] url.",
        )
    [number] = _first_column(connection, "SELECT max(number) FROM moot.format")
    if number > FORMAT:
        raise StorageError(
            "storage-newer",
            f"{name} has format {number}, and this moot reads up to {FORMAT}. Upgrade moot.",
        )
    return number


def _migrate(connection: Connection, name: str) -> None:
    """Migrate in one transaction. If two daemons start at once, the second has nothing to do."""
    lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
    connection.exchange(list(map(statement, ["BEGIN", "SET LOCAL lock_timeout = 0", lock])))
    number = _format_of(connection, name)
    has_schema = _first_column(connection, "SELECT 1 FROM pg_namespace WHERE nspname = 'moot'")
    steps = [] if has_schema else ["CREATE SCHEMA moot"]
    for later in range(max(number + 1, _FIRST_FORMAT), FORMAT + 1):
        steps += _split_statements(read_migration("postgres", later))
    if not number:  # otherwise it has the fleet's plain secrets, for the next leader to encrypt
        steps.append("DROP TABLE secrets")
    steps += (f"UPDATE format SET number = {FORMAT}", "COMMIT")
    connection.exchange(list(map(statement, steps)))


def _split_statements(script: str) -> list[str]:
    """Split a migration at each semicolon that ends a line, and drop its comments."""
    return re.sub(r"--.*", "", script).strip().removesuffix(";").split(";\n")


def _first_column(connection: Connection, sql: str) -> list[Any]:
    return [row[0] for row in connection.rows_of(connection.exchange([statement(sql)])[0])]
