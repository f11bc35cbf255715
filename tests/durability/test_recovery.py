"""Faults while the database is made, migrated, recovered and closed, and one fault on another."""

import shutil
from contextlib import closing, suppress
from itertools import count

import apsw
import pytest
import trio

from moot.actors import MootError
from moot.storage.records import DAEMON, Draft, Selection
from moot.storage.sqlite import opening
from moot.storage.store import Store
from tests.support.disk import FAULTS, Disk
from tests.support.virtual import EPOCH, open_virtual

from .depth import EVERY_FAULT, STRIDE
from .machine import contents, is_sound

BODIES = ["first", "long " * 2000, "last"]
MIGRATIONS = (
    "CREATE TABLE copies AS SELECT serial, body FROM messages; DELETE FROM jail",
    "ALTER TABLE copies ADD COLUMN size; UPDATE copies SET size = length(body)",
)


@pytest.fixture
def crashed(tmp_path):
    """A folder as `kill -9` leaves it: the messages are only in the log."""
    (tmp_path / "live").mkdir()
    with closing(Store.for_writing(str(tmp_path / "live/moot.db"))) as store:
        for body in BODIES:
            store.begin(EPOCH)
            store.messages.append(Draft("plans", body, DAEMON))
            store.commit()
        return shutil.copytree(tmp_path / "live", tmp_path / "crashed")


def open_and_close(path, disk):
    """The error that opening met, if any."""
    try:
        store = Store.for_writing(str(path), disk.name)
    except MootError as error:
        return error
    with suppress(apsw.Error):
        store.close()
    return None


def after_each_fault(fault, template, scratch, sampled_stride=STRIDE):
    """Yields a copy of the database for each operation at which the fault can strike."""
    for strikes, spared in enumerate(count(step=1 if EVERY_FAULT else sampled_stride)):
        shutil.rmtree(scratch, ignore_errors=True)
        path = shutil.copytree(template, scratch) / "moot.db"
        with Disk(seed=spared) as disk:
            disk.fail(fault, after=spared)
            error = open_and_close(path, disk)
            if not disk.struck:
                assert error is None
                assert strikes > 5
                print(f"{fault} struck {strikes} times")
                return
            disk.mend()
            if error:
                assert error.code in ("storage-failed", "storage-full"), (spared, error)
                assert str(path) in error.message
            assert open_and_close(path, disk) is None, spared
        assert is_sound(path), spared
        yield path


def without_a_fault(template, scratch):
    path = shutil.copytree(template, scratch) / "moot.db"
    with Disk() as disk:
        assert open_and_close(path, disk) is None
    return path


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_database_whose_making_failed_is_made_at_the_next_start(fault, tmp_path):
    empty = tmp_path / "empty"
    empty.mkdir()
    new = contents(without_a_fault(empty, tmp_path / "flawless"))
    for path in after_each_fault(fault, empty, tmp_path / "scratch"):
        assert contents(path) == new


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_fault_during_recovery_or_migration_loses_nothing(fault, crashed, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MIGRATIONS", (*opening.MIGRATIONS, *MIGRATIONS))
    flawless = without_a_fault(crashed, tmp_path / "flawless")
    migrated = contents(flawless)
    assert {row[2:] for row in migrated if row[0] == "copies"} == {(b, len(b)) for b in BODIES}
    for path in after_each_fault(fault, crashed, tmp_path / "scratch"):
        assert contents(path) == migrated


def test_a_migration_that_fails_half_way_changes_nothing(crashed, monkeypatch):
    path = crashed / "moot.db"
    before = contents(path)
    with monkeypatch.context() as patch:
        patch.setattr(opening, "MIGRATIONS", (*opening.MIGRATIONS, "DELETE FROM messages; oops"))
        with pytest.raises(MootError):
            Store.for_writing(str(path))
    with closing(Store.for_writing(str(path))) as store:
        assert [m.body for m in store.messages.read(Selection("plans"), 9).messages] == BODIES
    assert contents(path) == before


async def test_a_retry_after_a_crash_confirms_only_what_is_synced(tmp_path, autojump_clock):
    """A crash just before the sync leaves a whole commit, which only the kernel's cache holds."""
    async with open_virtual(new := tmp_path / "new"):
        pass  # or each round would also crash at every page of the schema, as the log is closed
    for spared in count():
        home = shutil.copytree(new, tmp_path / str(spared))
        with Disk() as disk:
            with suppress(apsw.Error, MootError):
                async with open_virtual(home, vfs=disk.name) as runtime:
                    disk.fail("crash", after=spared)
                    await runtime.pub("plans", "once", key="k")
            if not disk.struck:
                assert spared > 10
                return
            disk.mend()
            with suppress(apsw.Error):
                async with open_virtual(home, vfs=disk.name) as runtime:
                    receipt = await runtime.pub("plans", "once", key="k")
                    disk.cut_power()
            disk.mend()
            async with open_virtual(home, vfs=disk.name) as runtime:
                assert [m.id for m in (await runtime.read("plans")).messages] == [receipt.id]


async def test_a_wake_that_meets_a_full_disk_backs_off_and_then_happens(
    tmp_path, agents, autojump_clock, caplog
):
    with Disk() as disk:
        async with open_virtual(tmp_path, agents, vfs=disk.name) as agents.runtime:
            await agents.add("worker")
            await agents.runtime.send("worker", "hello")
            disk.fail("full")
            for _ in range(1000):  # a busy loop would never let the virtual clock move
                await trio.lowlevel.checkpoint()
            assert disk.struck
            assert not agents.launches
            complaints = len(caplog.records)
            disk.mend()
            await trio.sleep(5)
            assert len(agents.prompts("worker")) == 1
            assert complaints < 10
