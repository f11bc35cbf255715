"""The slowest publishes, while the daemon has heavy work to do beside them."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from tests.benchmarks.clients.moot import MootClient
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, as_rate, as_time
from tests.benchmarks.history import LONG_TOPIC

from .growth import large_history

_SECONDS = 2.0


def prune(bench):
    """Publish p99 while 1,000,000 messages are pruned."""
    daemon = Daemon(bench, large_history(bench))

    def publish_with(settings):
        daemon.reload(settings)
        started, before = time.perf_counter(), _old_messages(daemon)
        times = daemon.publish_times(_SECONDS)
        left = _old_messages(daemon)
        assert left, "the history ran out before the rounds did: ask for fewer"
        rate = (before - left) / (time.perf_counter() - started)
        daemon.settle()
        return times, rate

    pruning, resting = bench.interleave(
        lambda: publish_with('[messages]\nmax_age = "1d"'), lambda: publish_with("")
    )
    return _tails("pruned", pruning, [times for times, _ in resting])


def replay(bench):
    """Publish p99 while a reader replays the history."""
    daemon = Daemon(bench, large_history(bench))
    # In a process of its own, so that its parsing does not count as the publisher's wait.
    reader = bench.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
    [topic] = daemon.client().call("msg.topics", prefix=LONG_TOPIC)["streams"]
    replaying = (_replay, daemon.port, daemon.token, topic["total"])
    reader.submit(*replaying, 0.01).result()

    def publish():
        times = daemon.publish_times(_SECONDS)
        daemon.settle()
        return times

    def publish_beside_reader():
        rate = reader.submit(*replaying, bench.scaled(_SECONDS))
        return publish(), rate.result()

    return _tails("replayed", *bench.interleave(publish_beside_reader, publish))


def _replay(port, token, total, seconds):
    """Messages a second. At the end of the topic, it begins again."""
    started, delivered = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        with MootClient(port, token) as client:
            client.subscribe(LONG_TOPIC)
            while client.delivered < total and time.perf_counter() - started < seconds:
                client.receive()
        delivered += client.delivered
    return delivered / elapsed


def _old_messages(daemon):
    streams, more, cursor = [], True, ""
    with daemon.connect() as operator:
        while more:
            page = operator.call("msg.topics", cursor=cursor)
            streams, more, cursor = streams + page["streams"], page["more"], page.get("cursor")
    return sum(stream["total"] for stream in streams if stream["name"] != daemon.TIMED_TOPIC)


def _tails(done, busy_rounds, resting):
    busy, rates = zip(*busy_rounds, strict=True)
    assert median(rates) > 0, f"nothing was {done}"
    workload = f"Publish p99 while the history is {done}"
    yield Finding(workload, as_time, _p99s(busy), "at rest", _p99s(resting), at_most=3)
    slowest = [[max(times) for times in rounds] for rounds in (busy, resting)]
    yield Finding("The slowest publish meanwhile", as_time, slowest[0], "at rest", slowest[1])
    yield Finding(f"Messages {done} meanwhile", as_rate, rates)


def _p99s(rounds):
    return [sorted(times)[len(times) * 99 // 100] for times in rounds]
