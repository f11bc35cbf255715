"""A daemon that takes turns at leading stays in charge of the runs on its own machine."""

import trio
from attrs import frozen

from ...actors.base.home import Home
from ...actors.config.settings import seconds
from ...actors.kernel.actor import logger
from ...actors.runtime.launcher import Launcher
from ...actors.runtime.opening import Runtime, services_of
from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from .hosted_run import end_abandoned_run, runs_in
from .reconciler import attend

_RETRY_SECONDS = 1


@frozen
class OwnRuns:
    home: Home
    launcher: Launcher

    async def attend_as_a_standby(self) -> None:
        """It calls its own socket, which passes the calls on to whoever leads."""
        complaint = ""
        while True:
            try:
                await attend(Endpoint(self.home), self.launcher, name="", folder="")
            except (MootError, OSError) as error:  # as when the operator's token is replaced
                if str(error) != complaint:
                    logger.warning("Cannot tell the leader of this machine's runs: %s", error)
                complaint = str(error)
            await trio.sleep(_RETRY_SECONDS)

    async def end_those_given_up(self, runtime: Runtime) -> None:
        """The folders are listed first, since a run has its row before it has one of those."""
        services = services_of(runtime)
        try:
            found = runs_in(self.home)
            live = await services.storage.read(lambda store: {run.id for run in store.runs.all()})
        except (MootError, OSError) as error:
            logger.warning("Cannot look for runs that were given up: %s", error)
            return
        grace = seconds(services.config.sessions.stop_grace)
        async with trio.open_nursery() as nursery:
            for run_id in found.keys() - live:
                nursery.start_soon(end_abandoned_run, self.home, run_id, found[run_id], grace)
