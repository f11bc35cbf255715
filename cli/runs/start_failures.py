"""The one rule that tells an agent's failure from moot's own, or the machine's.

A failure is the agent's if its command ran, or if the system refused that very command or its
folder. Whatever else keeps a command from running is passing, and is tried again while it lasts.
"""

import errno
import os
import sys

from ...actors.base.home import Home
from ...actors.base.version import VERSION
from .folder import Json, RunFolder
from .spec import RunSpec

_REFUSALS = {
    errno.E2BIG,
    errno.EACCES,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOEXEC,
    errno.ENOTDIR,
    errno.EPERM,
}


def failure_to_start(spec: RunSpec, error: Exception) -> Json:
    """The exit record of a host that met `error` on the way to running its spec's command."""
    program = spec.command[0]
    is_the_agents = (
        isinstance(error, OSError)
        and error.errno in _REFUSALS
        and error.filename in (program, spec.cwd)
    )
    cause = f"could not start {program}: {error}"
    return {"code": 127, "cause": cause, "started": False, "passing": not is_the_agents}


def runner_failure(why: object) -> Json:
    """The exit record of a run whose host did not get as far as its command."""
    cause = f"moot could not start the run's host (see `moot doctor`): {why}"
    return {"code": 127, "cause": cause, "started": False, "passing": True}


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
