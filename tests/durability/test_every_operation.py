"""Each step of the workload meets a fault at its first disk operation, then its second, and so on.

After each, the database must be exactly as a run without faults had it at one of its commits.
"""

from typing import NamedTuple
from unittest.mock import patch

import pytest
import trio
from trio.testing import MockClock

from moot.actors import MootError
from moot.actors.api.methods import TABLE
from moot.actors.api.methods.base import Keyed
from moot.storage.sqlite.database import SqliteDatabase
from moot.storage.store import Store
from tests.support.disk import FAULTS, Disk

from .depth import STRIDE
from .machine import Machine, contents, is_sound
from .workload import FROM_EXAMPLES, STEPS


class Expected(NamedTuple):
    """A step's result, and the database before it and after each of its commits."""

    result: object
    states: list


class Lost(AssertionError):
    pass


@pytest.fixture(scope="module")
def flawless(tmp_path_factory):
    return trio.run(_rehearse, tmp_path_factory.mktemp("flawless"), clock=MockClock(0, 0))


async def _rehearse(folder):
    expected, commit = [], Store.commit

    def commit_and_record(store):
        commit(store)
        if (state := contents(machine.database)) != states[-1]:
            states.append(state)

    with Disk() as disk, patch.object(Store, "commit", commit_and_record):
        async with Machine(folder / "home", disk) as machine:
            for number, step in enumerate(STEPS):
                states = [contents(machine.database)]
                result = await machine.attempt(number)
                assert not isinstance(result, MootError), (step, result)
                await machine.settle()
                expected.append(Expected(result, states))
    return expected


async def _suffer(machine, fault, number, expected):
    """Repeats a step until the fault comes too late to meet it. Returns how often it struck."""
    stride = 1 if fault == "power-cut" else STRIDE
    strikes = reached = 0
    spared = number % min(stride, 4)  # the smallest commit has four writes
    while True:
        machine.disk.fail(fault, after=spared)
        outcome = await machine.attempt(number)
        await machine.settle()
        if not machine.disk.struck:
            machine.disk.mend()
            assert outcome == expected.result
            assert contents(machine.database) == expected.states[-1]
            return strikes
        await machine.recover(fault)
        where = f"{fault} at operation {spared} of {STEPS[number]}: {outcome!r}"
        now_reached = _judge(machine, outcome, STEPS[number], expected, reached, where)
        # Once a commit is through, the operations of the next one are counted from the start.
        spared = 0 if now_reached > reached else spared + stride
        strikes, reached = strikes + 1, now_reached


def _judge(machine, outcome, step, expected, reached, where):
    """Returns how many of the step's commits are in the database."""
    state = contents(machine.database)
    if state not in expected.states[reached:]:
        raise Lost(f"Half a commit, or an earlier one is gone, after {where}")
    now_reached = expected.states.index(state, reached)
    if isinstance(outcome, MootError):
        assert outcome.code in ("storage-failed", "storage-full", "outcome-unknown"), where
        assert str(machine.database) in outcome.message, where
        if outcome.code != "outcome-unknown" and step.method in TABLE and not reached:
            assert not now_reached, f"Refused, and yet stored, after {where}"
    elif step.method in TABLE and len(expected.states) > 1 and not now_reached:
        raise Lost(f"Confirmed, and yet not stored, after {where}")
    return now_reached


async def _suffer_throughout(folder, fault, flawless):
    with Disk() as disk:
        async with Machine(folder / "home", disk) as machine:
            strikes = [await _suffer(machine, fault, *step) for step in enumerate(flawless)]
    assert is_sound(machine.database)
    return strikes


def test_the_workload_makes_every_kind_of_write():
    writes = {name for name, kind in TABLE.items() if issubclass(kind, Keyed)}
    assert writes <= {step.method for step in STEPS}


def test_each_step_from_an_example_stores_something(flawless):
    for step in FROM_EXAMPLES:
        assert len(flawless[STEPS.index(step)].states) > 1, f"Write a step for {step.method}."


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
async def test_a_fault_at_any_operation_loses_nothing_and_doubles_nothing(
    fault, flawless, tmp_path, autojump_clock, caplog
):
    strikes = await _suffer_throughout(tmp_path, fault, flawless)
    print(f"{fault} struck {sum(strikes)} times")
    for step, expected, count in zip(STEPS, flawless, strikes, strict=True):
        assert count or len(expected.states) == 1, step
    assert not [record for record in caplog.records if record.exc_info], "something crashed"


async def test_that_test_fails_if_commits_are_not_synced(
    flawless, tmp_path, autojump_clock, monkeypatch
):
    rows = SqliteDatabase.rows

    def carelessly(self, sql, bindings=()):
        # This is the last step of opening. A database that was never synced would be refused.
        if sql == "PRAGMA temp_store = MEMORY":
            sql += "; PRAGMA synchronous = NORMAL"
        return rows(self, sql, bindings)

    monkeypatch.setattr(SqliteDatabase, "rows", carelessly)
    with pytest.raises(Lost, match=r"is gone|not stored"):
        await _suffer_throughout(tmp_path, "power-cut", flawless)
