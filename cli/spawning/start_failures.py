"""Tells an agent's failure to start from an infrastructure failure (moot's or the machine's).

A failure is the agent's if its command ran, or if the system refused that very command or its
folder. Any other is transient (`passing` in the exit record), and the start is retried.
"""

import errno
import os
import sys

from ...actors.base.home import Home
from ...actors.base.version import VERSION
from .folder import Json
from .spec import RunSpec

RESTART_ADVICE = "Run `moot daemon restart`, or on a host, start `moot host` again"
_REFUSALS = {
    *(errno.E2BIG, errno.EACCES, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG),
    *(errno.ENOENT, errno.ENOEXEC, errno.ENOTDIR, errno.EPERM),
}


def failure_to_start(spec: RunSpec, error: Exception) -> Json:
    """Return the exit record of a runner that met `error` before its command could run."""
    program = spec.command[0]
    refused = error.filename if isinstance(error, OSError) and error.errno in _REFUSALS else None
    is_transient = refused not in (program, spec.cwd)
    cause = f"could not start {program}: {error}"
    record = {"code": 127, "cause": cause, "started": False, "passing": is_transient}
    is_an_agent = spec.agent_cli or spec.prompt  # Only the run of an ACP agent has a `prompt`.
    return record | {"failure": "workers" if is_an_agent and refused == program else ""}


def runner_failure(why: object) -> Json:
    """Return the exit record of a run whose runner did not get as far as the command."""
    cause = f"moot could not start the runner (see `moot doctor`): {why}"
    return {"code": 127, "cause": cause, "started": False, "passing": True}


def report_started(spec: RunSpec) -> None:
    """Tell the launcher that this runner is up, by redirecting stderr to the daemon's log.

    If another version of moot wrote the spec, exit instead, since it might be misread. The run has
    not begun, so the daemon keeps its mail unread and tries again.
    """
    if spec.version != VERSION:
        problem = f"moot {VERSION} has been installed over the one that is running"
        sys.exit(f"{problem}. {RESTART_ADVICE}")
    with open(Home(spec.home).daemon_log, "a") as log:
        os.dup2(log.fileno(), 2)
