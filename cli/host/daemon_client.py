"""A host's way to its daemon. It never gives up on a failure that may pass."""

from __future__ import annotations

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


class Link(Transport):
    """Every call that goes over it has to be safe to repeat.

    `host.attend` has a connection of its own. It renews the lease and brings the stops, so it must
    not queue behind logs on a slow link.
    """

    def __init__(self, endpoint: Endpoint, nursery: trio.Nursery) -> None:
        self._endpoint = endpoint
        self._nursery = nursery
        self._connections: dict[bool, Connection] = {}
        self._connecting = trio.Lock()
        self._trouble = ""

    async def call(self, method: str, params: Json) -> Any:
        while True:
            try:
                result = await self._try(method, params)
            except MootError as error:
                if error.code in _REFUSALS:
                    raise
                if error.code != self._trouble:
                    logger.warning("%s Runs go on, and it tries again.", error)
                self._trouble = error.code
                await trio.sleep(_RETRY_SECONDS)
            else:
                if self._trouble:
                    logger.info("The daemon answers again.")
                self._trouble = ""
                return result

    async def acting_as(self, session: str) -> Link:
        return Link(self._endpoint.acting_as(session), self._nursery)

    async def in_project(self, project: str) -> Link:
        return Link(self._endpoint.in_project(project), self._nursery)

    async def _try(self, method: str, params: Json) -> Any:
        is_for_orders = method == "host.attend"
        async with self._connecting:
            if is_for_orders not in self._connections:
                self._connections[is_for_orders] = await self._nursery.start(self._connect)
            client, _ = connection = self._connections[is_for_orders]
        try:
            return await client.call(method, params)
        except MootError as error:
            # After a long silence, TCP itself would be slow to find that the way is open again.
            if error.code not in _REFUSALS and connection in self._connections.values():
                for _, lifetime in self._connections.values():
                    lifetime.cancel()
                self._connections.clear()
            raise

    async def _connect(self, task_status: trio.TaskStatus[Connection]) -> None:
        async with open_background() as nursery:
            task_status.started(
                (await TrioClient.open(self._endpoint, nursery), nursery.cancel_scope)
            )
            await trio.sleep_forever()
