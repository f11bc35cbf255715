"""The network server over a runtime, and its clients. Only the names in `__all__` are public."""

from ..actors.base.fast_imports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from ..actors.handles.handle import BlockingHandle as BlockingHandle
    from .client.connecting import connect as connect
    from .client.connecting import connect_asyncio as connect_asyncio
    from .client.connecting import connect_blocking as connect_blocking
    from .server.serving import Listening as Listening
    from .server.serving import serve as serve
else:
    __getattr__ = lazy_exports(__name__)
