"""After a crash, the write-ahead log is damaged, deleted, or folded in by another program."""

import subprocess
import sys

import pytest

from moot.storage.sqlite.backups import check_whole, copy_database
from tests.support.database_files import change_bytes
from tests.support.helpers import refused

from .test_checksums import read
from .test_recovery import BODIES, crashed  # noqa: F401
from .test_refusals import stored_bytes


@pytest.fixture
def path(crashed):  # noqa: F811
    return crashed / "moot.db"


def run_plain_sqlite(path, sql):
    program = """import sqlite3, sys
connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute(sys.argv[2]).fetchall()
connection.close()"""
    subprocess.run([sys.executable, "-c", program, path, sql], check=True)
    assert not path.with_name("moot.db-wal").exists()


@pytest.mark.parametrize("first", [read, check_whole])
def test_reading_with_plain_sqlite_does_no_harm(path, first):
    run_plain_sqlite(path, "SELECT count(*) FROM messages")
    assert first(str(path))
    assert read(path) == BODIES
    assert check_whole(str(path))
    assert [file.name for file in path.parent.glob("*spare")] == []


def test_text_that_changes_after_such_a_read_is_not_taken_for_good(path):
    run_plain_sqlite(path, "SELECT count(*) FROM messages")
    change_bytes(path, b"first", b"worst")
    for _ in range(2):
        with refused("storage-damaged"):
            read(path)
        path.with_name("moot.db-wal-spare").unlink(missing_ok=True)


def test_an_edit_with_plain_sqlite_is_refused_until_it_is_salvaged(path, tmp_path):
    read(path)
    run_plain_sqlite(path, "UPDATE messages SET body = 'edited' WHERE body = 'last'")
    with refused("storage-damaged", "another program"):
        read(path)
    copy_database(str(path), str(tmp_path / "salvaged"), salvage=True)
    assert read(tmp_path / "salvaged") == [*BODIES[:-1], "edited"]


def test_a_deleted_log_is_missed_and_can_be_brought_back(path):
    path.with_name("moot.db-wal").unlink()
    for use in (read, check_whole):
        with refused("storage-damaged", "rename that to"):
            use(str(path))
    path.with_name("moot.db-wal-spare").rename(path.with_name("moot.db-wal"))
    assert read(path) == BODIES


def test_a_damaged_commit_does_not_silently_take_the_later_ones_with_it(path, tmp_path):
    log = path.with_name("moot.db-wal")
    change_bytes(log, b"first", b"worst")
    before = stored_bytes(path.parent)
    for use in (read, check_whole, lambda source: copy_database(source, f"{path}.copy")):
        with refused("storage-damaged", "moot.db-wal"):
            use(str(path))
    assert stored_bytes(path.parent) == before
    copy_database(str(path), str(tmp_path / "salvaged"), salvage=True)
    assert read(tmp_path / "salvaged") == []


def test_a_header_that_was_torn_as_the_log_started_over_is_no_damage(path):
    log = path.with_name("moot.db-wal")
    folded = log.read_bytes()
    read(path)
    log.write_bytes(folded[:15] + b"\xff" + folded[16:])  # the count of its restarts
    assert read(path) == BODIES
