"""Runs many seeds on every core, or replays one with its trace."""

import argparse
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .history import STEPS, simulate


def _failure_of(steps, seed):
    failure = simulate(seed, steps).failure
    return failure and f"seed {seed}: {type(failure).__name__}: {failure}"


def _replay(seed, steps):
    history = simulate(seed, steps)
    print(history.trace, flush=True)
    if history.failure:
        traceback.print_exception(history.failure)
    return bool(history.failure)


def _soak(seeds, steps, jobs):
    began, failures = time.monotonic(), 0
    with ProcessPoolExecutor(jobs) as pool:
        for failure in filter(None, pool.map(partial(_failure_of, steps), seeds, chunksize=20)):
            failures += 1
            print(failure, flush=True)
    seconds = time.monotonic() - began
    print(f"{len(seeds):,} seeds of {steps} steps in {seconds:.0f} s: {failures} failed")
    if failures:
        print(f"To replay one: python -m tests.simulation --steps {steps} --seed N")
    return bool(failures)


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to start from")
    parser.add_argument("--seed", type=int, help="replay this seed, and print its trace")
    parser.add_argument("--steps", type=int, default=STEPS, help="the length of each history")
    parser.add_argument("--jobs", type=int, help="how many processes (default: one a core)")
    args = parser.parse_args()
    if args.seed is not None:
        return _replay(args.seed, args.steps)
    return _soak(range(args.first, args.first + args.seeds), args.steps, args.jobs)


if __name__ == "__main__":
    sys.exit(main())
