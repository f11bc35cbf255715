"""The power fails at each disk operation of a prune in turn, while another caller writes."""

import shutil
from contextlib import suppress
from itertools import count

import apsw
import pytest
import trio

from moot.actors import MootError
from moot.actors.api.methods import pruning
from tests.support.database_files import editing
from tests.support.disk import Disk
from tests.support.month import DAY, LIVE, build_month
from tests.support.virtual import EPOCH, open_virtual

from .depth import STRIDE
from .machine import is_sound


def stored(home):
    """The names of the sessions and rooms, and the bodies outside the daemon's own topics."""
    with editing(home / "moot.db") as connection:
        names = connection.execute("SELECT name FROM sessions UNION ALL SELECT name FROM rooms")
        bodies = connection.execute("SELECT body FROM messages WHERE sender != 'system'")
        return [name for (name,) in names], {body for (body,) in bodies}


async def prune_beside_a_writer(home, disk, fault, spared):
    """Returns the bodies that were confirmed to the writer."""
    confirmed = set()

    async def write(runtime):
        with suppress(MootError):
            for body in ("first", "second", "third"):
                await runtime.pub(LIVE, body)
                confirmed.add(body)
                await trio.sleep(0.02)

    with suppress(apsw.Error):
        async with open_virtual(home, vfs=disk.name) as runtime:
            disk.fail(fault, after=spared)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(write, runtime)
                with suppress(MootError):
                    await runtime.prune(DAY)
    return confirmed


@pytest.mark.timeout(600)
@pytest.mark.parametrize("fault", ["power-cut", "torn"])
@pytest.mark.slow
async def test_a_power_cut_loses_nothing_that_was_to_stay(
    fault, tmp_path, autojump_clock, monkeypatch
):
    monkeypatch.setattr(pruning, "_NAMES_PER_STEP", 2)
    monkeypatch.setattr(pruning, "_MESSAGES_PER_STEP", 20)
    month, home = tmp_path / "month.db", tmp_path / "home"
    staying = set(build_month(month, EPOCH, 3, 60, lambda number: f"{number} {'x' * 900}"))
    stages = set()
    for spared in count(0, 1 if STRIDE == 1 else 23):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        shutil.copy(month, home / "moot.db")
        with Disk(spared) as disk:
            confirmed = await prune_beside_a_writer(home, disk, fault, spared)
            if not disk.struck:
                break
            disk.mend()
            names, bodies = stored(home)
            assert is_sound(home / "moot.db")
            assert names.count(LIVE) == 2
            assert staying | confirmed <= bodies, spared
            stages.add((len(names), len(bodies)))
            async with open_virtual(home, vfs=disk.name) as runtime:
                await runtime.prune(DAY)
        names, bodies = stored(home)
        assert (names, bodies - {"first", "second", "third"}) == ([LIVE, LIVE], staying), spared
    assert len(stages) > 6, "the cuts have to fall between the steps"
