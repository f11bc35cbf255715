"""Starts and stops the daemon from another process."""

import fcntl
import json
import os
import subprocess
import time
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager, suppress
from functools import partial

from ...actors.base.home import Home, read_if_there
from ...actors.base.outages import end_outage
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.core import OUTAGES
from ...gateway.client.endpoint import RECONNECT_SECONDS_IN_RUN, Endpoint, NoDaemon, Unresponsive
from ...storage.errors import MootError
from ..spawning.subprocesses import is_locked, python_command
from ..spawning.variable_rules import without_identity
from .service_units import Service, installed_service

READY = "serving"  # the last line of stderr from a daemon that has started
WATCHER_MODULE = "moot.cli.daemon.watcher"
PROBE_SECONDS = 2  # the timeout of a command that only checks on the daemon

_STOPPED = "The operator stopped the daemon, and has to start it: `moot daemon start`."
_ERROR = '{"error"'
_START_SECONDS = 60
_RETRY_SECONDS = 1
_WATCHER_POLL_SECONDS = 0.1
_OTHER_OWNER_SECONDS = 5
_STOP_SECONDS = 30


def start_daemon(endpoint: Endpoint, *, on_purpose: bool = False) -> None:
    """Start the daemon or its installed service, and return once any daemon serves.

    Only a daemon that is started `on_purpose` passes this process's variables on to its runs.
    """
    home = endpoint.home
    home.create()
    with holding_start_lock(home):
        deadline = time.monotonic() + _OTHER_OWNER_SECONDS
        while not _answers(endpoint):
            if os.path.exists(home.stopped) and not endpoint.is_operator:
                raise MootError("unreachable", _STOPPED)
            try:
                if service := installed_service(home):
                    _start_service(service, endpoint)
                else:
                    spawn_daemon(home, on_purpose)
                return
            except MootError as error:
                # The owner may be a daemon that is on its way up or down.
                if error.code != "home-in-use":
                    raise
                if time.monotonic() > deadline:
                    raise MootError("unreachable", f"{error} It serves no socket.") from None


def start_daemon_for_a_command(endpoint: Endpoint, timeout: float | None) -> None:
    """Like `start_daemon`, but within a run, retry while the store or the daemon is away.

    A run first leaves the start to a watcher, which backs off and has the daemon's environment.
    """
    longest = RECONNECT_SECONDS_IN_RUN if endpoint.is_in_run else 0
    deadline = time.monotonic() + (longest if timeout is None else min(longest, timeout))
    while time.monotonic() < deadline and _has_watcher(endpoint.home) and not _answers(endpoint):
        time.sleep(_WATCHER_POLL_SECONDS)
    while True:
        try:
            return start_daemon(endpoint)
        except MootError as error:
            if error.code not in ("unreachable", *OUTAGES) or time.monotonic() >= deadline:
                raise
        time.sleep(_RETRY_SECONDS)


def stop_daemon(endpoint: Endpoint, *, for_good: bool) -> bool:
    """Stop the daemon, wait until it has gone, and return whether there was one.

    After a stop `for_good`, only the operator's commands start it again.
    """
    if not endpoint.is_operator:
        raise MootError("forbidden", "Only the operator may stop the daemon.")
    home = endpoint.home
    home.create()
    with holding_start_lock(home):
        with suppress(FileNotFoundError):  # the user may have to kill a daemon that is frozen
            os.remove(home.watcher)
        was_running = _answers_if_there(endpoint)
        if was_running:
            client = BlockingClient(endpoint.for_daemon_control(), reconnect_timeout=0)
            with closing(client), suppress(NoDaemon):
                client.call("daemon.stop", {})
            if not _wait_until(lambda: not is_locked(home.lock), _STOP_SECONDS):
                pid = read_if_there(home.lock)
                raise MootError("timeout", f"The daemon (pid {pid}) has not stopped.")
        if service := installed_service(home):
            with suppress(MootError):  # it was not loaded, or this daemon was not its own
                service.stop()  # or else it would go on retrying a daemon that fails to start
        stay_down(home)
        if for_good:
            open(home.stopped, "w").close()
    return was_running


def stay_down(home: Home) -> None:
    """Dismiss the watcher of a daemon that is down. From now on its absence is no outage."""
    with suppress(FileNotFoundError):
        os.remove(home.watcher)
    end_outage(home)


@contextmanager
def holding_start_lock(home: Home) -> Generator[None]:
    """Lock out other processes that want to start or stop the daemon."""
    try:
        lock = open(home.file("start.lock"), "w")  # noqa: SIM115
    except OSError as error:
        problem = f"No daemon runs, and none can be started: {error}."
        raise MootError("unreachable", problem) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _has_watcher(home: Home) -> bool:
    """Return whether the watcher that the home names is alive."""
    if not (pid := read_if_there(home.watcher)).isdecimal():
        return False
    import psutil  # only here, since it is slow to load

    try:
        return WATCHER_MODULE in psutil.Process(int(pid)).cmdline()
    except psutil.Error:
        return False


def _answers(endpoint: Endpoint) -> bool:
    """Return whether a daemon answers. Raise if it is frozen, since it cannot be replaced."""
    with closing(BlockingClient(endpoint.for_daemon_control(), timeout=PROBE_SECONDS)) as client:
        try:
            client.open()
        except Unresponsive:
            raise
        except NoDaemon:
            return False
    return True


def _answers_if_there(endpoint: Endpoint) -> bool:
    """Like `_answers`, but wait a little while some process owns the home.

    That process may be starting, stopping, or about to make its socket again.
    """
    home = endpoint.home
    deadline = time.monotonic() + _OTHER_OWNER_SECONDS
    while not _answers(endpoint):
        if not is_locked(home.lock):
            return False
        if time.monotonic() > deadline:
            owner = f"Process {read_if_there(home.lock)} owns {home.path}"
            raise MootError("unreachable", f"{owner}, but serves no socket. See `moot doctor`.")
        time.sleep(0.05)
    return True


def spawn_daemon(home: Home, on_purpose: bool) -> None:
    """Start a detached daemon and wait until it serves, or raise its error."""
    flags = ["--json", "--detached", *([] if on_purpose else ["--on-demand"])]
    # The daemon lets go of this pipe when it serves, or says on it why it cannot.
    daemon = subprocess.Popen(
        python_command("moot.cli", "daemon", "run", *flags),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        cwd=home.path,
        env=without_identity() | {"MOOT_HOME": home.path},
        start_new_session=True,
    )
    daemon.returncode = 0  # it is meant to outlive us, so there is nothing to wait for or warn of
    assert daemon.stderr
    with daemon.stderr:
        try:
            _, output = daemon.communicate(timeout=_START_SECONDS)
        except subprocess.TimeoutExpired:
            slow = f"The daemon is slow to start. See {home.daemon_log}."
            raise MootError("unreachable", slow) from None
    _raise_unless_ready(output)


def _start_service(service: Service, endpoint: Endpoint) -> None:
    """Start the service and wait until the daemon answers, or raise its error."""
    deadline = time.monotonic() + _START_SECONDS
    answers = partial(_answers, endpoint)
    with open(service.stderr, "w+b") as stderr:
        while time.monotonic() < deadline:
            service.start()  # repeated, since it does nothing while the last daemon is exiting
            if _wait_until(answers, 1):
                return
            if output := stderr.read():
                # Output that is not an error may be only a warning, so wait a little longer.
                if _ERROR.encode() not in output and _wait_until(answers, _OTHER_OWNER_SECONDS):
                    return
                _raise_unless_ready(output + stderr.read())
    raise MootError("unreachable", f"The daemon is slow to start. See {service.stderr}.")


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll until `condition` holds, and return False if it does not within `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _raise_unless_ready(stderr: bytes) -> None:
    """Raise the error that a starting daemon reported, unless it reported that it serves."""
    last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if last_line.startswith(_ERROR):
        error = json.loads(last_line)
        raise MootError(error["code"], error["error"])
    if last_line != READY:
        raise MootError("unreachable", f"The daemon died as it started. {last_line}")


def why_runners_cannot_start(home: Home) -> str:
    """Run moot with the daemon's interpreter. Return the error, or "" if it works."""
    if not (python := read_if_there(home.interpreter)):
        return ""
    command = python_command("moot.cli", "--version", python=python)
    try:
        tried = subprocess.run(command, capture_output=True, errors="replace")
    except OSError as error:
        return str(error)
    last_line = tried.stderr.strip().rpartition("\n")[2]
    why = last_line or f"{python} exited with code {tried.returncode}"
    return why if tried.returncode else ""
