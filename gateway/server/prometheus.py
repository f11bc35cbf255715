"""The fleet's metrics in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from ...actors.api.methods.metrics import Metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(metrics: Metrics) -> bytes:
    """Return the fleet's metrics and this process's own, in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Fleet(metrics))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Fleet(Collector):
    """A Prometheus collector for one snapshot of the fleet's metrics."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        metrics = self._metrics
        yield _by("state", metrics.sessions, Gauge, "moot_sessions", "Sessions.")
        yield Gauge("moot_runs", "Live runs.", metrics.runs)
        yield Gauge("moot_pending_requests", "Requests with no answer.", metrics.pending_requests)
        yield self._queue_tasks()
        yield _by("reader", metrics.unread, Gauge, "moot_unread_messages", "Unread direct mail.")
        ages = metrics.oldest_unread_seconds
        meaning = "The age of the oldest unread direct message."
        yield _by("reader", ages, Gauge, "moot_oldest_unread_age_seconds", meaning)
        yield _by("cause", metrics.wake_failures, Counter, "moot_wake_failures", "Failed wakes.")
        yield Counter("moot_refused_tokens", "Requests with a bad token.", metrics.refused_tokens)
        yield HistogramMetricFamily(
            "moot_commit_seconds",
            "How long a commit took, with its sync.",
            list(metrics.commits.items()),
            metrics.commit_seconds,
        )

    def _queue_tasks(self) -> Metric:
        labels = ["project", "queue", "state"]
        tasks = Gauge("moot_queue_tasks", "Tasks in queues.", labels=labels)
        for depth in self._metrics.queues:
            for state in ("waiting", "held", "failed"):
                tasks.add_metric([depth.project, depth.queue, state], getattr(depth, state))
        return tasks


def _by(
    label: str, values: Mapping[str, float], kind: type[Gauge | Counter], name: str, meaning: str
) -> Metric:
    """Return a metric with one sample for each value of `label`."""
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
