"""The wire: a server over a runtime, and clients of it. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from ..actors.lazy import lazy_exports

if TYPE_CHECKING:
    from ..actors.handle import BlockingHandle
    from .client import connect, connect_blocking
    from .server import Listening, serve

__all__ = ["BlockingHandle", "Listening", "connect", "connect_blocking", "serve"]

__getattr__ = lazy_exports(
    __name__,
    {
        "..actors.handle": ["BlockingHandle"],
        ".client": ["connect", "connect_blocking"],
        ".server": ["Listening", "serve"],
    },
)
