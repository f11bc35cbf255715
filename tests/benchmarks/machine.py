"""Describes the machine, since no figure means anything without it."""

import os
import platform
import re
import tempfile
from pathlib import Path
from statistics import median

import apsw
import psutil

from .bench import CACHE
from .findings import as_time
from .stopwatch import run, timed


def describe_machine():
    memory = psutil.virtual_memory().total / (1 << 30)
    return (
        f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB; "
        f"{platform.system()} {platform.release()} on {platform.machine()}; "
        f"Python {platform.python_version()}, SQLite {apsw.sqlite_lib_version()}. "
        f"A 4 KiB append with `fsync` takes {as_time(_sync_time())}. "
        f"The load average was {os.getloadavg()[0]:.1f} at the start."
    )


def _processor():
    if platform.system() == "Darwin":
        return run(["sysctl", "-n", "machdep.cpu.brand_string"]).strip()
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else "An unnamed processor"


def _sync_time():
    def append():
        file.write(bytes(4096))
        os.fsync(file.fileno())

    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=CACHE, buffering=0) as file:
        return median(timed(append)[0] for _ in range(100))
