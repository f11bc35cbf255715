"""Searches the seeds for one that catches a planted bug."""

import random
from itertools import chain, islice

import pytest

from .plan import Plan

STEPS = 15  # more than in the soak, which has seeds to spare


def plan_of(seed):
    return Plan.draw(random.Random(seed))


def seeds_with(*needs):
    plans = enumerate(map(plan_of, range(100_000)))
    return (seed for seed, plan in plans if set(needs) <= plan.ingredients)


def assert_seeds_pass(simulate, seeds, flag):
    for seed in seeds:
        if failure := simulate(seed, STEPS).failure:
            replay = f"python -m tests.simulation {flag} --steps {STEPS} --seed {seed}"
            failure.add_note(f"Replay: {replay}")
            raise failure


def assert_is_caught(bug, simulate, tries):
    for seed in chain([bug.likely_seed], islice(seeds_with(*bug.needs), tries)):
        with bug.plant():
            failure = simulate(seed, STEPS).failure
        if getattr(failure, "promise", None) == bug.breaks:
            assert not simulate(seed, STEPS).failure, "the seed fails without the bug too"
            print(f"{bug.plant.__name__} was caught by seed {seed}")
            return
    pytest.fail("no seed caught it")
