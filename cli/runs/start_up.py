"""How a host tells the daemon that it is up, or why it will not start."""

import os
import sys

from ...actors.base.home import Home
from ...actors.base.version import VERSION
from .folder import RunFolder

RESTART_ADVICE = "Run `moot daemon restart`, or on a host, start `moot host` again"


def report_started(home: Home) -> None:
    """Lets go of the host's first stderr, which the daemon reads to the end, and uses the log.

    If another version of moot wrote the spec, the host exits instead, since it might misread that.
    The run has not begun, so the daemon keeps its mail unread and tries again.
    """
    spec = RunFolder(sys.argv[1]).read_spec()  # each host is started with its run's folder
    if spec and spec.version != VERSION:
        sys.exit(
            f"moot {VERSION} has been installed over the one that is running. {RESTART_ADVICE}"
        )
    with open(home.daemon_log, "a") as log:
        os.dup2(log.fileno(), 2)
