import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from .history import simulate
from .plan import Plan
from .planted import PLANTED

QUICK_SEEDS = 120


def plan_of(seed):
    return Plan.draw(random.Random(seed))


def seeds_with(*faults):
    return (seed for seed in range(10_000) if set(faults) <= set(plan_of(seed).faults))


def command(*args, hash_seed=0):
    return subprocess.run(
        [sys.executable, "-m", "tests.simulation", *map(str, args)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("first", range(0, QUICK_SEEDS, 20))
def test_every_promise_holds_under_faults(first):
    for seed in range(first, first + 20):
        if failure := simulate(seed).failure:
            failure.add_note(f"To replay it: python -m tests.simulation --seed {seed}")
            raise failure


def test_a_seed_replays_exactly_and_no_two_are_alike():
    traces = [simulate(seed).trace for seed in range(10)]
    assert [simulate(seed).trace for seed in range(10)] == traces
    assert len(set(traces)) == len(traces)


@pytest.mark.parametrize("hash_seed", [1, 2])
def test_a_seed_replays_exactly_in_another_process(hash_seed):
    seed = next(seeds_with("actors", "network", "disk", "restarts"))
    trace = simulate(seed, steps=60).trace
    for fault in ("crashes", "connection drops", "disk fails", "runtime goes down"):
        assert fault in trace
    replay = command("--seed", seed, "--steps", 60, hash_seed=hash_seed)
    assert replay.stdout == trace + "\n", replay.stderr


def test_the_soak_spreads_seeds_over_processes_and_counts_them():
    soak = command("--seeds", 3, "--jobs", 2)
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert soak.stdout.startswith("3 seeds")


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
def test_a_planted_bug_is_caught(bug):
    for seed, _ in zip(seeds_with(*bug.needs), range(200), strict=False):
        with bug.plant():
            failure = simulate(seed).failure
        if getattr(failure, "promise", None) == bug.breaks:
            assert simulate(seed).failure is None, "the seed fails without the bug too"
            return
    pytest.fail("no seed caught it")
