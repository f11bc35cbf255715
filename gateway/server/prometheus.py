"""The fleet's metrics in Prometheus's text format."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from ...actors.api.methods.metrics import Metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(metrics: Metrics) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Fleet(metrics))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


class _Fleet(Collector):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        metrics, gauge, counter = self._metrics, GaugeMetricFamily, CounterMetricFamily
        yield _by("state", metrics.sessions, gauge, "moot_sessions", "Sessions.")
        yield gauge("moot_runs", "Live runs.", metrics.runs)
        yield gauge("moot_pending_requests", "Requests with no answer.", metrics.pending_requests)
        yield self._queue_tasks()
        yield _by("reader", metrics.unread, gauge, "moot_unread_messages", "Unread direct mail.")
        yield _by(
            "reader",
            metrics.oldest_unread_seconds,
            gauge,
            "moot_oldest_unread_age_seconds",
            "The age of the oldest unread direct message.",
        )
        yield _by("cause", metrics.wake_failures, counter, "moot_wake_failures", "Failed wakes.")
        yield counter("moot_refused_tokens", "Requests with a bad token.", metrics.refused_tokens)
        yield HistogramMetricFamily(
            "moot_commit_seconds",
            "How long a commit took, with its sync.",
            list(metrics.commits.items()),
            metrics.commit_seconds,
        )

    def _queue_tasks(self) -> Metric:
        labels = ["project", "queue", "state"]
        tasks = GaugeMetricFamily("moot_queue_tasks", "Tasks in queues.", labels=labels)
        for depth in self._metrics.queues:
            for state in ("waiting", "held", "failed"):
                tasks.add_metric([depth.project, depth.queue, state], getattr(depth, state))
        return tasks


def _by(
    label: str,
    values: Mapping[str, float],
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    meaning: str,
) -> Metric:
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
