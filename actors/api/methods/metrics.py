"""Metrics for monitoring. Their number is bounded, however large the fleet is."""

from collections.abc import Sequence
from itertools import accumulate
from typing import get_args

from attrs import frozen

from ....storage.project_names import DEFAULT, local, project_of
from ....storage.queues import Queue
from ....storage.records import State
from ....storage.store import Store
from ...writer.change_log import COMMIT_BOUNDS
from ..caller import Caller
from .base import Query, method

NAMED_QUEUES = 50


@frozen
class QueueDepth:
    project: str
    queue: str
    waiting: int
    held: int
    failed: int


@frozen
class Metrics:
    """The daemon's metrics.

    `queues` has the 50 deepest, and then the sum of any others under an empty name.
    The unread mail is by reader: `sessions` that have not ended, or the `operator`.
    The rest counts from the daemon's start. `commits` says how many took at most so many seconds.
    """

    sessions: dict[str, int]
    runs: int
    pending_requests: int
    queues: tuple[QueueDepth, ...]
    unread: dict[str, int]
    oldest_unread_seconds: dict[str, float]
    wake_failures: dict[str, int]
    refused_tokens: int
    commits: dict[str, int]
    commit_seconds: float


@method("daemon.metrics", "operator", also=["viewer"], spans_projects=True, slow=True)
class ShowMetrics(Query[Metrics]):
    """Returns the metrics that `GET /metrics` gives to Prometheus."""

    def read(self, store: Store, caller: Caller) -> Metrics:
        gauges, counts = store.gauges, caller.services.counts
        mail = {
            "sessions": gauges.mail_of_live_sessions(),
            "operator": gauges.mail_of_the_operator(),
        }
        bounds = [*map(str, COMMIT_BOUNDS), "+Inf"]
        return Metrics(
            dict.fromkeys(get_args(State), 0) | gauges.sessions_by_state(),
            gauges.live_runs(),
            gauges.pending_requests(),
            _queue_depths(gauges.queues_by_depth()),
            {reader: unread.messages for reader, unread in mail.items()},
            {reader: unread.oldest_seconds for reader, unread in mail.items()},
            dict(counts.wake_failures),
            caller.services.gateway.refusals.total,
            dict(zip(bounds, accumulate(counts.commits), strict=True)),
            counts.commit_seconds,
        )


def _queue_depths(queues: Sequence[Queue]) -> tuple[QueueDepth, ...]:
    named, others = queues[:NAMED_QUEUES], queues[NAMED_QUEUES:]
    depths = tuple(_total_depth(project_of(q.name) or DEFAULT, local(q.name), [q]) for q in named)
    return (*depths, _total_depth("", "", others)) if others else depths


def _total_depth(project: str, name: str, queues: Sequence[Queue]) -> QueueDepth:
    each = [(queue.waiting, queue.under_way, queue.failed) for queue in queues]
    return QueueDepth(project, name, *map(sum, zip(*each, strict=True)))
