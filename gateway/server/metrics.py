"""Answers `GET /metrics`. Prometheus's library is loaded only when somebody asks."""

import orjson
import trio

from ...actors.api.caller import Caller
from ...actors.api.methods.metrics import Metrics, ShowMetrics
from ...actors.base.codec import load
from ...actors.dispatch import admit, perform
from ...storage.errors import missing_extra
from ..web.exchange import Response


async def metrics_for(caller: Caller) -> Response:
    figures = await perform(caller, admit(caller, ShowMetrics.method, {}))
    return await trio.to_thread.run_sync(_rendered, load(orjson.loads(figures), Metrics))


def _rendered(metrics: Metrics) -> Response:
    """In a thread, since the import would hold up every other call."""
    try:
        from .prometheus import CONTENT_TYPE, exposition
    except ImportError as error:
        raise missing_extra("/metrics", "metrics") from error
    return Response(CONTENT_TYPE, exposition(metrics))
