"""The process of `moot host`."""

import logging
import os
import signal

import trio

from ...actors.base.validation import check_host_name
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...actors.runtime.opening import lock_home
from ...gateway.client.endpoint import Endpoint
from ..daemon.process import allow_many_open_files
from ..runners.launcher import ProcessLauncher
from ..spawning.keep_awake import KeepAwake
from .reconciler import attend


def run_host(endpoint: Endpoint, name: str) -> None:
    """Serve as a host until SIGTERM or SIGINT. Its runs go on, and the next host rejoins them."""
    check_host_name(name)
    endpoint.home.create()
    folder = os.getcwd()
    os.chdir("/")  # the folder may be deleted, and runners inherit it
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    allow_many_open_files()
    with lock_home(endpoint.home):
        trio.run(_serve, endpoint, name, folder)


async def _serve(endpoint: Endpoint, name: str, folder: str) -> None:
    """Carry out the daemon's runs on this machine until SIGTERM or SIGINT."""
    launcher = ProcessLauncher(endpoint.home, url=endpoint.url)
    async with open_background() as nursery:
        await nursery.start(_stop_at_a_signal, nursery.cancel_scope)
        await attend(endpoint, launcher, name, folder, KeepAwake(nursery).set)
    logger.info("%s has stopped. Its runs go on.", name)


async def _stop_at_a_signal(scope: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        task_status.started()
        await anext(signals)
    scope.cancel()
