"""Keeps a daemon in charge of its own machine's runs while the leader changes."""

from collections.abc import Callable

import trio
from attrs import frozen

from ...actors.base.home import Home
from ...actors.config.settings import seconds
from ...actors.kernel.actor import logger
from ...actors.runtime.launcher import Launcher
from ...actors.runtime.opening import Runtime, services_of
from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from .hosted_run import end_abandoned_run, find_local_runs
from .reconciler import attend

_RETRY_SECONDS = 1


@frozen
class OwnRuns:
    """The runs on a daemon's own machine, which it manages as leader or as standby."""

    home: Home
    launcher: Launcher

    async def reconcile_as_standby(self, on_work: Callable[[bool], None]) -> None:
        """Act as a host, through this daemon's own socket, which forwards to the leader."""
        last_error = ""
        while True:
            try:
                await attend(
                    Endpoint(self.home), self.launcher, name="", folder="", on_work=on_work
                )
            except (MootError, OSError) as error:  # as when the operator's token is replaced
                if str(error) != last_error:
                    logger.warning("Cannot tell the leader of this machine's runs: %s", error)
                last_error = str(error)
            await trio.sleep(_RETRY_SECONDS)

    async def end_abandoned(self, runtime: Runtime) -> None:
        """End the runs that have a folder here but no row. Rows come first, so are read last."""
        services = services_of(runtime)
        try:
            found = find_local_runs(self.home)
            live = await services.storage.read(lambda store: {run.id for run in store.runs.all()})
        except (MootError, OSError) as error:
            logger.warning("Cannot look for runs that were given up: %s", error)
            return
        grace = seconds(services.config.sessions.stop_grace)
        async with trio.open_nursery() as nursery:
            for run_id in found.keys() - live:
                nursery.start_soon(end_abandoned_run, self.home, run_id, found[run_id], grace)
