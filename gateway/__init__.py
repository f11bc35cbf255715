"""The network server over a runtime, and its clients. Only the names in `__all__` are public."""

from ..actors.base.lazy import lazy_exports
from ..actors.base.light_typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..actors.handle import BlockingHandle
    from .client.connecting import connect, connect_asyncio, connect_blocking
    from .server.serving import Listening, serve
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "..actors.handle": ["BlockingHandle"],
            ".client.connecting": ["connect", "connect_asyncio", "connect_blocking"],
            ".server.serving": ["Listening", "serve"],
        },
    )

__all__ = ["BlockingHandle", "Listening", "connect", "connect_asyncio", "connect_blocking", "serve"]
