"""The daemon's process: its logging, limits, signals and main loop."""

import gc
import linecache
import logging
import os
import resource
import signal
import sys
from contextlib import suppress
from logging.handlers import RotatingFileHandler

import trio

from ...actors.base.home import Home, write_atomically
from ...actors.base.version import VERSION
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...actors.runtime.launcher import Launcher
from ...actors.runtime.opening import open_and_lock_home
from ...storage.errors import MootError
from .guard import Guard
from .roles import Daemon, LocalRuns, Reload
from .service_units import installed_service
from .starting import READY
from .watcher import watcher_command

_LOG_BYTES = 1 << 20
_OPEN_FILES = 10240
_THREAD_TURN_SECONDS = 0.0002
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # more than a group of writes makes, and then frees
_LAST_RESPONSES_SECONDS = 0.05


def run_daemon(
    home: Home, launcher: Launcher, runs: LocalRuns, *, detached: bool, on_demand: bool
) -> None:
    """Serve until stopped. If `detached`, report readiness on stderr and then let go of it."""
    home.create()
    os.chdir("/")  # the folder that it was started in may be deleted, and runners inherit it
    logging.raiseExceptions = False  # on a full disk, drop the log line without a traceback
    log = RotatingFileHandler(home.daemon_log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    logging.basicConfig(
        level=logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
        handlers=[log] if detached else [log, logging.StreamHandler()],
    )
    allow_many_open_files()
    # A slow read runs in a thread, and the loop waits this long for it after each system call.
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    # SIGHUP from a terminal means that it has closed. Under nohup, that is no reason to stop.
    reloads_on_hangup = not _has_a_terminal() or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    if reloads_on_hangup:  # a SIGHUP during start-up must not end the daemon
        signal.signal(signal.SIGHUP, lambda _number, _frame: None)
    linecache.clearcache()  # attrs leaves the source of every method that it has made there
    # A daemon in the foreground or under a service has a supervisor already.
    is_watched = detached and not installed_service(home)
    guard = Guard(home, watcher_command(home, on_demand=on_demand) if is_watched else None)
    trio.run(_serve, home, launcher, runs, guard, detached, reloads_on_hangup)


def allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(_OPEN_FILES, hard)), hard))


def _has_a_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


async def _serve(
    home: Home,
    launcher: Launcher,
    runs: LocalRuns,
    guard: Guard,
    detached: bool,
    reloads_on_hangup: bool,
) -> None:
    """Lock the home and serve until told to stop. Raise if its state files have been lost."""
    stopping = trio.Event()
    with open_and_lock_home(home) as settings:
        daemon = Daemon(home, settings, launcher, runs, guard, stopping.set)
        async with daemon.serving() as (listeners, reload), open_background() as nursery:
            address = listeners.address
            with suppress(OSError):  # on a full disk the doctor only skips a check
                write_atomically(home.interpreter, f"{sys.executable}\n")
            await nursery.start(_handle_signals, reload, stopping, reloads_on_hangup)
            with suppress(FileNotFoundError):
                os.remove(home.stopped)
            async with guard.protecting(listeners.state_files.loss):
                logger.info("moot %s serves %s and %s", VERSION, address.socket, address.url)
                gc.freeze()  # start-up's objects live for ever, so collections can skip them
                gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
                if detached:
                    _report_readiness(home)
                await stopping.wait()
            await trio.sleep(_LAST_RESPONSES_SECONDS)
            loss = listeners.state_files.loss()
    if loss:
        logger.error("%s It served %s.", loss, home.path)
        raise MootError("home-gone", f"{loss} It served {home.path}.")
    logger.info("moot has stopped")


def _report_readiness(home: Home) -> None:
    with suppress(BrokenPipeError):  # the process that started this one may have gone
        os.write(2, f"\n{READY}\n".encode())
    with open(home.daemon_log, "a") as log:
        os.dup2(log.fileno(), 2)


async def _handle_signals(
    reload: Reload, stopping: trio.Event, on_hangup: bool, task_status: trio.TaskStatus[None]
) -> None:
    """Stop at a signal, except that SIGHUP calls `reload` if `on_hangup`."""
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        task_status.started()
        async for number in signals:
            if number != signal.SIGHUP or not on_hangup:
                stopping.set()
                continue
            try:
                waiting = ", ".join((await reload()).needs_restart)
            except (MootError, OSError) as error:
                logger.error("SIGHUP: The old settings stay. %s", error)
            else:
                logger.info("SIGHUP: Reloaded.%s", waiting and f" These need a restart: {waiting}.")
