"""What `pytest --postgres` loads. Each home of a runtime in this process gets a database."""

import signal
from pathlib import Path
from unittest.mock import patch

import pytest

from moot.actors.config.settings import Storage
from moot.actors.runtime import assembly
from moot.storage.postgres.database import PostgresDatabase

from .postgres import Postgres
from .recycling import Databases
from .virtual import threads_in_step

# For tests that are not about it. A sweep each minute would be most of one that lasts for days.
_SWEEP_SECONDS = 3000
_ABOUT_SQLITE = {
    "test_the_file_and_its_backup_shrink_after_pruning": "it measures the file",
    "test_the_file_shrinks_beside_a_writer_and_the_sessions_files_go": "it measures the file",
    "test_no_write_is_confirmed_to_a_file_that_is_gone": "it removes the file",
    "test_a_write_is_not_confirmed_if_the_file_goes_during_its_commit": "it removes the file",
    "test_the_variables_of_format_1_leave_the_database": "PostgreSQL never had that format",
    "test_a_start_removes_what_a_crash_left_and_a_lost_file_stops_no_run": "it renames a file",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := _ABOUT_SQLITE.get(item.originalname):
            item.add_marker(pytest.mark.skip(f"About SQLite alone: {reason}"))


@pytest.fixture(scope="session")
def _databases():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres(fsync="off", autovacuum="off") as server, Databases(server) as databases:
        yield databases


@pytest.fixture(autouse=True)
def _on_postgres(_databases, request):
    urls = {}
    sweep = assembly._EMBEDDED_SWEEP_SECONDS if "sweep" in request.node.name else _SWEEP_SECONDS

    def database_address(_, home):
        if home.path not in urls:
            urls[home.path] = thread.submit(_databases.take).result()
            Path(home.database).touch()  # a gateway watches it, since the settings have no URL
        _databases.await_a_vacancy(urls[home.path])
        return urls[home.path]

    try:
        with (
            threads_in_step() as thread,
            patch.object(Storage, "database_address", database_address),
            patch.object(assembly, "_EMBEDDED_SWEEP_SECONDS", sweep),
            patch.object(PostgresDatabase, "open_reader", lambda db: _databases.reader_beside(db)),
        ):
            yield
    finally:
        for url in urls.values():
            _databases.give_back(url)
