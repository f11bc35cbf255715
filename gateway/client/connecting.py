"""Typed clients of a running daemon."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager

from ...actors.base.home import Home
from ...actors.handles.handle import BlockingHandle, Handle
from ...actors.kernel.nurseries import open_background
from ...storage.errors import missing_extra
from .blocking import BlockingClient
from .endpoint import Endpoint
from .trio_client import TrioClient

Folder = str | os.PathLike[str] | None


def _endpoint(home: Folder, url: str, token: str, acting_as: str, project: str) -> Endpoint:
    """Build an endpoint from the arguments, or from the environment if they name no daemon."""
    if home is None and not (url or token):
        return Endpoint.from_environment(acting_as, project)
    endpoint = Endpoint(Home(home), url, token, {"as": acting_as} if acting_as else {})
    return endpoint.in_project(project) if project else endpoint


@asynccontextmanager
async def connect(
    home: Folder = None, *, url: str = "", token: str = "", acting_as: str = "", project: str = ""
) -> AsyncGenerator[Handle]:
    """Connects to the daemon of `home`, or to the gateway at `url`. It starts no daemon.

    With no `home`, `url` or `token`, the environment says where and who, as it does for the CLI.
    `url` may list several gateways, with commas.
    """
    async with open_background() as nursery:
        endpoint = _endpoint(home, url, token, acting_as, project)
        yield Handle(await TrioClient.open(endpoint, nursery))


@asynccontextmanager
async def connect_asyncio(
    home: Folder = None, *, url: str = "", token: str = "", acting_as: str = "", project: str = ""
) -> AsyncGenerator[Handle]:
    """Like `connect`, for asyncio. It needs the extra `asyncio`."""
    try:
        from .asyncio_client import Clients
    except ImportError as error:
        raise missing_extra("The asyncio client", "asyncio") from error
    async with aclosing(Clients()) as clients:
        yield Handle(await clients.open(_endpoint(home, url, token, acting_as, project)))


def connect_blocking(
    home: Folder = None, *, url: str = "", token: str = "", acting_as: str = "", project: str = ""
) -> BlockingHandle:
    """Like `connect`, for scripts and threads."""
    client = BlockingClient(_endpoint(home, url, token, acting_as, project))
    client.open()
    return BlockingHandle(client)
