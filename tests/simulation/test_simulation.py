import os
import subprocess
import sys
from pathlib import Path

import pytest

from .catching import STEPS, assert_is_caught, seeds_with
from .history import simulate
from .planted import PLANTED

SEEDS = 80


def command(*args, hash_seed=0):
    return subprocess.run(
        [sys.executable, "-m", "tests.simulation", *map(str, args)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
@pytest.mark.slow_after_first
def test_every_promise_holds_under_faults(first):
    for seed in range(first, first + 20):
        if failure := simulate(seed, STEPS).failure:
            failure.add_note(f"Replay: python -m tests.simulation --steps {STEPS} --seed {seed}")
            raise failure


def test_a_seed_replays_exactly_and_no_two_are_alike():
    traces = [simulate(seed).trace for seed in range(10)]
    assert [simulate(seed).trace for seed in range(10)] == traces
    assert len(set(traces)) == len(traces)


@pytest.mark.parametrize("hash_seed", [1, 2])
@pytest.mark.slow
def test_a_seed_replays_exactly_in_another_process(hash_seed):
    faults = ("crashes", "connection drops", "disk fails", "runtime goes down")
    histories = (simulate(seed, 40) for seed in seeds_with("actors", "network", "disk", "restarts"))
    history = next(h for h in histories if all(fault in h.trace for fault in faults))
    replay = command("--seed", history.seed, "--steps", 40, hash_seed=hash_seed)
    assert replay.stdout == history.trace + "\n", replay.stderr


@pytest.mark.slow
def test_the_soak_spreads_seeds_over_processes_and_counts_them():
    soak = command("--seeds", 3, "--jobs", 2)
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert soak.stdout.startswith("3 seeds")


@pytest.mark.parametrize("bug", PLANTED, ids=lambda bug: bug.plant.__name__)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    assert_is_caught(bug, simulate, tries=400)
