"""Calls to the daemon, as the session, that can be cancelled."""

import os
from contextlib import closing
from typing import Any

import trio

from ....actors.base.home import Home
from ....gateway.client.blocking import BlockingClient
from ....gateway.client.endpoint import Endpoint, Json


async def call_daemon(home: Home, method: str, params: Json, reconnect_timeout: float) -> Any:
    """Waits `reconnect_timeout` seconds for a daemon that is away.

    It uses the blocking client, since the Trio one imports the whole runtime and so slows a start.
    """
    endpoint = Endpoint(home, os.environ.get("MOOT_URL", ""), os.environ["MOOT_TOKEN"])
    with closing(BlockingClient(endpoint, reconnect_timeout)) as client:
        return await trio.to_thread.run_sync(client.call, method, params, abandon_on_cancel=True)
