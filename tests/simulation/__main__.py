"""Runs many seeds on every core, or replays one with its trace."""

import argparse
import multiprocessing
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .coding import simulate_coding
from .history import STEPS, simulate
from .night import simulate_night
from .teams import simulate_teams
from .troubles import simulate_troubles

_FLAGS = {
    simulate_night: " --queues",
    simulate_coding: " --coding",
    simulate_teams: " --teams",
    simulate_troubles: " --troubles",
}


def _failure_of(stories, steps, seed):
    for story in stories:
        if failure := story(seed, steps).failure:
            flag = _FLAGS.get(story, "")
            return f"seed {seed}{flag}: {type(failure).__name__}: {failure}"
    return None


def _replay(story, seed, steps):
    history = story(seed, steps)
    print(history.trace, flush=True)
    if history.failure:
        traceback.print_exception(history.failure)
    return bool(history.failure)


def _soak(stories, seeds, steps, jobs):
    began, failures = time.monotonic(), 0
    # Any other way of starting a process would not find the functions of this main module.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        for failure in filter(
            None, pool.map(partial(_failure_of, stories, steps), seeds, chunksize=20)
        ):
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
    parser.add_argument("--queues", action="store_true", help="only each seed's night at a queue")
    parser.add_argument("--coding", action="store_true", help="only that at a coding queue")
    parser.add_argument("--teams", action="store_true", help="only that at several queues")
    parser.add_argument("--troubles", action="store_true", help="only that with failing agents")
    args = parser.parse_args()
    chosen = [simulate_night] * args.queues + [simulate_coding] * args.coding
    chosen += [simulate_teams] * args.teams + [simulate_troubles] * args.troubles
    stories = chosen or [simulate, *_FLAGS]
    if args.seed is not None:
        return _replay(stories[0], args.seed, args.steps)
    return _soak(stories, range(args.first, args.first + args.seeds), args.steps, args.jobs)


if __name__ == "__main__":
    sys.exit(main())
