"""Every page has a checksum: in a new database, in a migrated one and in a backup."""

import gzip
from contextlib import closing

import apsw
import pytest

from moot.storage.records import DAEMON, Draft, Selection
from moot.storage.sqlite import opening
from moot.storage.sqlite.backups import check_whole, copy_database
from moot.storage.store import Store
from tests.compatibility.stored import sample_of
from tests.support.database_files import change_bytes, editing
from tests.support.disk import FAULTS, Disk
from tests.support.helpers import refused
from tests.support.virtual import EPOCH

from .depth import EVERY_FAULT
from .machine import contents
from .test_recovery import after_each_fault, without_a_fault

PAGE = 4096
BALLAST = "x" * 3_000_000  # more than SQLite's cache holds, so it is written before the commit


def publish(path, *bodies):
    with closing(Store.for_writing(str(path))) as store:
        store.begin(EPOCH)
        store.messages.append_all([Draft("plans", body, DAEMON) for body in bodies])
        store.commit()


def read(path):
    with closing(Store.for_writing(str(path))) as store, closing(store.open_reader()) as reader:
        return [message.body for message in reader.messages.read(Selection("plans"), 9).messages]


def zero_the_page_with(path, text):
    whole = path.read_bytes()
    start = whole.index(text) // PAGE * PAGE
    path.write_bytes(whole[:start] + bytes(PAGE) + whole[start + PAGE :])


def of_format(version, folder):
    folder.mkdir(exist_ok=True)
    (folder / "moot.db").write_bytes(gzip.decompress(sample_of(version)[0].read_bytes()))
    return folder / "moot.db"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "moot.db"


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(opening, "_CHECKED_WHOLE_BYTES", 0)


@pytest.mark.parametrize("padding", [0, 10_000], ids=["short", "over several pages"])
def test_changed_text_is_neither_read_nor_copied_nor_called_whole(path, as_if_large, padding):
    publish(path, "." * padding + "pay 100 dollars")
    assert check_whole(str(path))
    change_bytes(path, b"pay 100", b"pay 900")
    for use in (read, check_whole, lambda source: copy_database(source, f"{path}.copy")):
        with refused("storage-damaged", "checksum"):
            use(str(path))


def test_the_full_check_finds_a_changed_byte_in_any_page(path, as_if_large):
    publish(path, "long " * 3000)
    whole = path.read_bytes()
    for page in range(len(whole) // PAGE):
        at = page * PAGE + 2000
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with refused("storage-damaged"):
            check_whole(str(path))


def test_the_full_check_finds_a_page_of_zeros_at_the_end_of_a_message(path):
    publish(path, "long " * 3000 + "the end")
    zero_the_page_with(path, b"the end")
    with refused("storage-damaged", "zeros"):
        check_whole(str(path))


def test_a_large_backup_has_checksums_also_on_pages_that_were_only_in_the_log(path, tmp_path):
    with closing(Store.for_writing(str(path))) as store:
        store.begin(EPOCH)
        store.messages.append_all([Draft("plans", body, DAEMON) for body in ("pay 100", BALLAST)])
        store.commit()
        copy_database(str(path), str(backup := tmp_path / "backup"))
    assert check_whole(str(backup))
    change_bytes(backup, b"pay 100", b"pay 900")
    with refused("storage-damaged"):
        copy_database(str(backup), str(tmp_path / "restored"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_database_of_each_released_format_gains_checksums(version, tmp_path):
    path = of_format(version, tmp_path)
    with editing(path) as old:
        old.execute("UPDATE messages SET body = ? WHERE body = 'third'", (BALLAST,))
        before = old.execute("SELECT serial, body FROM messages").fetchall()
    copy_database(str(path), str(backup := tmp_path / "backup"))
    assert not check_whole(str(backup))  # or the older moot that it is for would spoil them

    Store.for_writing(str(path)).close()
    assert check_whole(str(path))
    with editing(path) as new:
        assert new.execute("SELECT serial, body FROM messages").fetchall() == before
    change_bytes(path, b"And you?", b"And now?")
    with refused("storage-damaged"):
        Store.for_writing(str(path))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("fault", FAULTS if EVERY_FAULT else ["power-cut", "torn", "full"])
@pytest.mark.slow
def test_a_fault_while_a_database_gains_checksums_loses_nothing(fault, version, tmp_path):
    old = of_format(version, tmp_path / "old").parent
    migrated = contents(without_a_fault(old, tmp_path / "flawless"))
    for path in after_each_fault(fault, old, tmp_path / "scratch", sampled_stride=61):
        assert check_whole(str(path))
        assert contents(path) == migrated


def test_a_disk_with_no_room_for_the_rewrite_leaves_it_to_the_next_start(tmp_path):
    class Cramped(Disk):
        def xOpen(self, name, flags):
            if flags[0] & apsw.SQLITE_OPEN_TEMP_DB:
                raise apsw.FullError("database or disk is full")
            return super().xOpen(name, flags)

    path = of_format(2, tmp_path)
    with editing(path) as old:
        old.execute("UPDATE messages SET body = ? WHERE body = 'third'", (BALLAST,))
    with Cramped() as disk, closing(Store.for_writing(str(path), disk.name)) as store:
        store.begin(EPOCH)
        store.messages.append(Draft("plans", "meanwhile", DAEMON))
        store.commit()
        assert not check_whole(str(path))
    assert read(path) == ["meanwhile"]
    assert check_whole(str(path))


def test_the_rewrite_waits_for_a_start_at_which_nobody_else_has_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("moot.storage.sqlite.database._OPENING_TIMEOUT_MS", 10)
    path = of_format(2, tmp_path)
    with closing(apsw.Connection(str(path))) as onlooker:
        onlooker.execute("BEGIN; SELECT count(*) FROM messages").fetchall()
        publish(path, "meanwhile")
        assert read(path) == ["meanwhile"]
        assert not check_whole(str(path))
    assert read(path) == ["meanwhile"]
    assert check_whole(str(path))


def test_a_damaged_database_of_an_old_format_is_not_given_checksums(tmp_path, as_if_large):
    path = of_format(2, tmp_path)
    with editing(path) as old:
        old.execute("PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'jail'")
        old.execute("DELETE FROM sqlite_schema WHERE tbl_name = 'jail'")
    with refused("storage-damaged"):
        Store.for_writing(str(path))


def test_a_message_that_ends_in_a_page_of_zeros_is_not_read(path):
    publish(path, "long " * 3000 + "the end")
    zero_the_page_with(path, b"the end")
    with refused("storage-damaged", "zeros"):
        read(path)
