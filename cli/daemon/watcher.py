"""The watcher: the process that starts the daemon again after a crash.

While the daemon lives, its watcher is only a shell that reads a pipe from it. When the pipe closes,
the shell becomes this module, which starts daemons with back-off until one takes over.

The file `watcher` in the home has the pid of the one watcher that is on duty, and any other exits.
So a stop dismisses the watcher by removing that file, as does deleting the home, and a new daemon
does so by naming its own. Until then the old watcher stays, in case that daemon crashes too.
"""

import os
import signal
import sys
import time
from contextlib import suppress

from ...actors.base.backoff import infrastructure_delay
from ...actors.base.home import Home, read_if_there
from ...actors.base.outages import crashes_in_a_row, touch_heartbeat
from ...storage.errors import MootError
from ..output.exits import ExitCode
from ..spawning.subprocesses import is_locked, python_command
from .service_units import installed_service
from .starting import WATCHER_MODULE, holding_start_lock, spawn_daemon, stay_down

# A shell drops or changes some variables, so each is passed on a second time under this prefix.
_COPY = "MOOT_DAEMON_VARIABLE_"
_ON_DEMAND = "--on-demand"
_POLL_SECONDS = 0.1
_TAKEOVER_SECONDS = 60
_STOPPED_BY_THE_USER = (-signal.SIGTERM, -signal.SIGINT, ExitCode.INTERRUPTED)


def watcher_command(home: Home, *, on_demand: bool) -> list[str]:
    """Return the command of a watcher, which waits until its standard input closes."""
    restart = python_command(WATCHER_MODULE, home.path, *[_ON_DEMAND] * on_demand)
    return ["/bin/sh", "-c", 'read -r line; exec "$@"', "moot-watcher", *restart]


def watcher_environment() -> dict[str, str]:
    copies = {f"{_COPY}{n}": "=".join(pair) for n, pair in enumerate(os.environ.items())}
    return {**os.environ, **copies}


def is_on_duty(home: Home, pid: int) -> bool:
    return read_if_there(home.watcher) == str(pid)


def _restore_environment() -> None:
    copies = [value for name, value in os.environ.items() if name.startswith(_COPY)]
    os.environ.clear()
    for copy in copies:
        name, _, value = copy.partition("=")
        os.environ[name] = value


def _restart_until_dismissed(home: Home, *, on_purpose: bool) -> None:
    """Start a daemon whenever the home has no owner, and wait longer each time."""
    touch_heartbeat(home)  # the outage begins now
    failures, last_error = crashes_in_a_row(home) + 1, ""
    while _wait_for_next_attempt(home, infrastructure_delay(failures)):
        failures += 1
        try:
            with holding_start_lock(home):
                if os.path.exists(home.stopped) or installed_service(home):
                    return
                if is_on_duty(home, os.getpid()) and not is_locked(home.lock):
                    spawn_daemon(home, on_purpose)
        except (MootError, OSError) as error:
            if str(error) != last_error:
                _log(home, f"The daemon has crashed, and cannot be started yet. {error}")
            last_error = str(error)


def _wait_for_next_attempt(home: Home, delay: float) -> bool:
    """Wait until the home has had no owner for `delay` seconds. Return False to give up."""
    last_owned = last_free = time.monotonic()
    while is_on_duty(home, os.getpid()):
        if _was_stopped_while_starting():
            with holding_start_lock(home):
                stay_down(home)
            return False
        now = time.monotonic()
        if is_locked(home.lock):
            last_owned = now
        else:
            last_free = now
        if now - last_owned >= delay:
            return True
        if now - last_free >= _TAKEOVER_SECONDS:  # the owner is no daemon, but embeds moot
            return False
        time.sleep(_POLL_SECONDS)
    return False


def _was_stopped_while_starting() -> bool:
    """Reap a daemon that has exited, and return whether a signal to stop had ended it."""
    try:
        _, status = os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return os.waitstatus_to_exitcode(status) in _STOPPED_BY_THE_USER


def _log(home: Home, text: str) -> None:
    with suppress(OSError), open(home.daemon_log, "a", encoding="utf-8") as log:
        print(time.strftime("%Y-%m-%d %H:%M:%S"), "ERROR", text, file=log)


def main() -> None:
    home = Home(sys.argv[1])
    _restore_environment()
    if is_on_duty(home, os.getpid()):
        _restart_until_dismissed(home, on_purpose=_ON_DEMAND not in sys.argv[2:])


if __name__ == "__main__":
    main()
