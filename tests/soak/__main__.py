"""The black-box soak: `python -m tests.soak`. It exits 1 if it finds a fault."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.support.shell import Shell

from .fleet import soak

_FAULTS_SHOWN = 20


def main():
    parser = argparse.ArgumentParser("python -m tests.soak", description=__doc__)
    parser.add_argument("--clients", type=int, default=50, help="client processes")
    parser.add_argument("--kills", type=int, default=100, help="times to kill -9 the daemon")
    parser.add_argument("--seed", type=int, default=0, help="chooses the moments of the kills")
    args = parser.parse_args()

    def show_progress(number):
        if number % 10 == 0:
            print(f"{number} of {args.kills} kills", flush=True)

    folder = Path(tempfile.mkdtemp(prefix="moot-soak-"))
    print(f"Soaking in {folder}, which is kept if anything goes wrong.", flush=True)
    started = time.monotonic()
    with closing(Shell(folder)) as shell:
        report = soak(shell, args.clients, args.kills, args.seed, show_progress)
    print(
        f"{args.clients} clients, {args.kills} kills, {report.writes:,} confirmed writes and "
        f"{report.reads:,} deliveries in {time.monotonic() - started:.0f} s."
    )
    for fault in report.faults[:_FAULTS_SHOWN]:
        print(f"{fault.kind}: {fault.detail[:300]}")
    if report.faults:
        sys.exit(f"Faults: {dict(Counter(fault.kind for fault in report.faults))}")
    print("Nothing was lost, doubled, invented or out of order.")
    shutil.rmtree(folder)


main()
