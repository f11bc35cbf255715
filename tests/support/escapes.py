"""Shell commands that start processes which try to outlive their run."""

import shlex
import sys

import psutil

from .shell import is_alive
from .waiting import eventually

_SETSID = shlex.join(  # macOS has no such program.
    [sys.executable, "-ISc", "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"]
)
# `{}` stands for the process. In brackets it loses its parent.
WAYS = (
    "nohup {} &",
    f"{_SETSID} {{}} &",
    f"({_SETSID} {{}} &)",
    "(env -i {} &)",
    f"env -i {_SETSID} {{}} &",
    f"(trap '' TERM; {_SETSID} {{}} &)",
)
# Only the runner of a run on Linux can tell whose this one is.
WITHOUT_A_TRACE = (f"(env -i {_SETSID} {{}} &)",) if sys.platform == "linux" else ()


def escaping(pids, ways=WAYS):
    """Return a script that starts a process in each way, and goes on once `pids` lists all."""
    process = shlex.join(["/bin/sh", "-c", f"echo $$ >> {pids}; exec sleep 600 >/dev/null 2>&1"])
    return "\n".join(
        [
            f"touch {pids}; wanted=$(($(wc -l < {pids}) + {len(ways)}))",
            *(way.replace("{}", process) for way in ways),
            f"until [ $(wc -l < {pids}) -ge $wanted ]; do sleep 0.02; done",
        ]
    )


def listed(pids, count=1):
    """Wait until the file lists `count` processes, and return their ids."""
    eventually(lambda: pids.exists() and len(pids.read_text().split()) >= count)
    return [int(pid) for pid in pids.read_text().split()]


def survivors(pids):
    """Return the listed processes that still run, and kill them, since no fixture would."""
    alive = [pid for pid in listed(pids) if is_alive(pid)]
    for pid in alive:
        psutil.Process(pid).kill()
    return alive
