"""The soak of a cluster: `python -m tests.cluster.soak`, as root. It exits 1 on a finding."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from .cluster import Cluster
from .faults import KINDS
from .run import soak

_FAULTS_SHOWN = 20


def main():
    parser = argparse.ArgumentParser("python -m tests.cluster.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="how many")
    parser.add_argument("--seed", type=int, default=0, help="chooses their order and length")
    parser.add_argument(
        "--kinds",
        nargs="+",
        choices=KINDS,
        default=tuple(KINDS),
        metavar="KIND",
        help=f"any of: {', '.join(KINDS)}",
    )
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(tempfile.mkdtemp(prefix="moot-soak-"))
    print(f"Soaking in {folder}, which is kept if anything goes wrong.", flush=True)
    started = time.monotonic()
    with Cluster(folder) as cluster:
        report = soak(cluster, args.faults, args.seed, args.kinds, partial(print, flush=True))
    for fault in report.faults[:_FAULTS_SHOWN]:
        print(f"{fault.kind}: {fault.detail[:2000]}")
    if report.faults:
        sys.exit(f"Faults: {dict(Counter(fault.kind for fault in report.faults))}")
    print(
        f"{args.faults} faults, {report.tasks:,} tasks, {report.requests:,} requests, "
        f"{report.runs:,} runs and {report.writes:,} confirmed messages "
        f"in {time.monotonic() - started:.0f} s.\n"
        f"Runs that were refused, having been replaced: {report.refused}.\n"
        "Nothing was lost, doubled or out of order, no two runs overlapped, and every wait ended."
    )
    shutil.rmtree(folder)


main()
