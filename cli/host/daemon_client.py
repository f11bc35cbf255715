"""A host's client for its daemon, which retries every transient failure."""

from typing import Any

import trio

from ...actors.handles.handle import Transport
from ...actors.kernel.actor import logger
from ...actors.kernel.nurseries import open_background
from ...gateway.client.endpoint import Endpoint, Json
from ...gateway.client.trio_client import TrioClient
from ...storage.errors import MootError

_REFUSALS = ("unauthorized", "forbidden", "invalid", "too-large", "unknown-method")
_RETRY_SECONDS = 0.5

Connection = tuple[TrioClient, trio.CancelScope]


class RetryingClient(Transport):
    """A transport that repeats a call until the daemon answers, so each must be safe to repeat.

    `host.attend` has its own connection: it renews the lease and brings stops, so it must not queue
    behind logs on a slow network.
    """

    def __init__(self, endpoint: Endpoint, nursery: trio.Nursery) -> None:
        self._endpoint = endpoint
        self._nursery = nursery
        self._connections: dict[bool, Connection] = {}
        self._connecting = trio.Lock()
        self._last_error_code = ""

    async def call(self, method: str, params: Json) -> Any:
        while True:
            try:
                result = await self._call_once(method, params)
            except MootError as error:
                if error.code in _REFUSALS:
                    raise
                if error.code != self._last_error_code:
                    logger.warning("%s Runs go on, and it tries again.", error)
                self._last_error_code = error.code
                await trio.sleep(_RETRY_SECONDS)
            else:
                if self._last_error_code:
                    logger.info("The daemon answers again.")
                self._last_error_code = ""
                return result

    async def acting_as(self, session: str) -> "RetryingClient":
        return RetryingClient(self._endpoint.acting_as(session), self._nursery)

    async def in_project(self, project: str) -> "RetryingClient":
        return RetryingClient(self._endpoint.in_project(project), self._nursery)

    async def _call_once(self, method: str, params: Json) -> Any:
        """Make one attempt, connecting if needed. Disconnect on any error except a refusal."""
        is_for_orders = method == "host.attend"
        async with self._connecting:
            if is_for_orders not in self._connections:
                self._connections[is_for_orders] = await self._nursery.start(self._connect)
            client, _ = connection = self._connections[is_for_orders]
        try:
            return await client.call(method, params)
        except MootError as error:
            # After a long silence, TCP itself would be slow to notice that the network is back.
            if error.code not in _REFUSALS and connection in self._connections.values():
                for _, lifetime in self._connections.values():
                    lifetime.cancel()
                self._connections.clear()
            raise

    async def _connect(self, task_status: trio.TaskStatus[Connection]) -> None:
        async with open_background() as nursery:
            client = await TrioClient.open(self._endpoint, nursery)
            task_status.started((client, nursery.cancel_scope))
            await trio.sleep_forever()
