"""Rates, beside brokers that also sync every message."""

from contextlib import ExitStack
from functools import partial

from tests.benchmarks.bench import Missing
from tests.benchmarks.clients.moot import BulkClient, Correspondent
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, Unmeasured, as_rate
from tests.benchmarks.peers import Nats, Redis
from tests.benchmarks.workloads import fanning_out, publishing, sending


def single(bench):
    """One publisher, one at a time."""
    return _race(bench, "One publisher, one at a time", publishing, {Redis: 0.5, Nats: None})


def connections(bench):
    """64 connections, one at a time each."""
    load = partial(publishing, connections=64)
    return _race(bench, "64 connections, one at a time each", load, {Redis: 0.25, Nats: 2})


def direct(bench):
    """64 sessions, each sending to an idle one of its own, beside as many publishing."""
    daemon = Daemon(bench)
    tokens = {f"to-{n}": daemon.new_session(f"from-{n}") for n in range(64)}
    for recipient in tokens:
        daemon.new_session(recipient)

    def send(daemon, seconds):
        with ExitStack() as stack:
            clients = [Correspondent(daemon.port, token, to) for to, token in tokens.items()]
            return sending([stack.enter_context(client) for client in clients], seconds)

    loads = (send, partial(publishing, connections=64))
    sends, publishes = bench.interleave(*(partial(_turn, bench, load, daemon) for load in loads))
    workload = "64 connections, one direct message at a time each"
    yield Finding(workload, as_rate, sends, "their publishes", publishes, at_least=0.6)


def batch(bench):
    """256 publishes at once, beside as many pipelined."""
    load = partial(publishing, at_once=256)
    yield from _race(bench, "256 in one `msg.pub_many`", load, {Redis: 1, Nats: None}, BulkDaemon)
    yield from _race(bench, "256 in a JSON-RPC batch", load, {Redis: None})


def fanout(bench):
    """Bursts to 100 subscribers."""
    load = partial(fanning_out, subscribers=100, at_once=256)
    workload = "Deliveries, in bursts to 100 subscribers"
    yield from _race(bench, f"{workload}, `grouped`", load, {Redis: 1, Nats: 4}, BulkDaemon)
    yield from _race(bench, f"{workload}, as whole messages", load, {Redis: None})


class BulkDaemon(Daemon):
    def connect(self, session=""):
        return BulkClient(self.port, self.token, session)


def _turn(bench, load, server):
    rate = load(server, bench.scaled(1.0))
    server.settle()
    return rate


def _race(bench, workload, load, bars, moot=Daemon):
    peers = []
    for kind in bars:
        try:
            peers.append(kind(bench))
        except Missing as missing:
            yield Unmeasured(workload, missing)
    servers = [moot(bench), *peers]
    ours, *theirs = bench.interleave(*(partial(_turn, bench, load, server) for server in servers))
    for peer, rates in zip(peers, theirs, strict=True):
        yield Finding(workload, as_rate, ours, peer.name, rates, at_least=bars[type(peer)])
    if not peers:
        yield Finding(workload, as_rate, ours)
