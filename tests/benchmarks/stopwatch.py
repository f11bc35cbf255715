"""Times calls and whole commands. As a script, `stopwatch.py RUNS COMMAND…` prints the median."""

import subprocess
import sys
import time
from statistics import median


def timed(action, *args, **options):
    """The seconds that `action` takes, and its result."""
    started = time.perf_counter()
    result = action(*args, **options)
    return time.perf_counter() - started, result


def run(command, env=None, input=""):
    """What a command prints. It has no timeout, since `subprocess` would then poll for the exit."""
    done = subprocess.run(command, env=env, input=input, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} exited {done.returncode}: {done.stderr}{done.stdout}"
    return done.stdout


def time_command(runs, command, env=None, input=""):
    """The median time from a command's start to its exit."""
    return median(timed(run, command, env, input)[0] for _ in range(runs))


if __name__ == "__main__":
    print(time_command(int(sys.argv[1]), sys.argv[2:]))
