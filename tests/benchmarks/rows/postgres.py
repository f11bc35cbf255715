"""The store on PostgreSQL, beside a bare client of the same server."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import psycopg

from moot.gateway import connect_blocking
from tests.benchmarks.bench import Missing
from tests.benchmarks.bodies import body
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, as_rate, as_time
from tests.benchmarks.stopwatch import timed
from tests.benchmarks.workloads import publishing
from tests.cluster.postgres import Postgres, is_installed, url_of
from tests.cluster.services import leader_and_standby
from tests.support.waiting import eventually

_LOADS = {1: ("one publisher, one at a time", 0.4), 64: ("64 connections, one at a time each", 0.5)}
_FAILOVER_SECONDS = 10


def postgres(bench):
    """Publishes on PostgreSQL, beside committed INSERTs."""
    primary = _server(bench)
    url = primary.url(primary.new_database())
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE bare (id bigserial PRIMARY KEY, body text NOT NULL)")
    daemon = Daemon(bench, database_url=url)
    eventually(lambda: daemon.role() == "leader")
    yield from _race(bench, daemon, url, "PostgreSQL alone")
    _server(bench, replica_of=primary)
    yield from _race(bench, daemon, url, "PostgreSQL with a synchronous replica")


def failover(bench):
    """From a fault to the next confirmed publish."""
    servers = [primary := _server(bench), _server(bench, replica_of=primary)]
    url = url_of(primary.new_database(), *servers)
    daemons = [Daemon(bench, database_url=url) for _ in range(2)]
    for workload, harm in (
        ("Failover after `kill -9` of the leader", partial(_harm_the_leader, signal.SIGKILL)),
        ("Failover after SIGSTOP of the leader", partial(_harm_the_leader, signal.SIGSTOP)),
        ("Failover to a replica that is promoted at once", partial(_promote, bench, servers)),
    ):
        [seconds] = bench.interleave(partial(_time_outage, daemons, harm))
        yield Finding(workload, as_time, seconds, at_most=_FAILOVER_SECONDS)


def _server(bench, **options):
    if not is_installed():
        raise Missing("PostgreSQL is missing: install Debian's postgresql")
    # Not in /tmp, which may be in memory, where a sync costs nothing.
    return bench.enter_context(Postgres(under="/var/tmp", **options))


def _race(bench, daemon, url, setting):
    def publish(connections):
        rate = publishing(daemon, bench.scaled(1.0), connections)
        daemon.settle()
        return rate

    for connections, (load, bar) in _LOADS.items():
        insert = partial(_inserting, url, bench.scaled(1.0), connections)
        ours, theirs = bench.interleave(partial(publish, connections), insert)
        yield Finding(f"{setting}: {load}", as_rate, ours, "psycopg", theirs, at_least=bar)


def _inserting(url, seconds, connections):
    """Committed INSERTs a second. Each connection has a thread, and a prepared statement."""

    def insert(connection):
        rows = 0
        while not rows or time.perf_counter() - started < seconds:
            connection.execute("INSERT INTO bare (body) VALUES (%s)", (text,), prepare=True)
            rows += 1
        return rows

    with ExitStack() as stack, ThreadPoolExecutor(connections) as threads:
        connect = partial(psycopg.connect, url, autocommit=True)
        clients = [stack.enter_context(connect()) for _ in range(connections)]
        text, started = body(), time.perf_counter()
        return sum(threads.map(insert, clients)) / (time.perf_counter() - started)


def _time_outage(daemons, harm):
    """The client is connected to the leader, and knows of the standby."""

    def publish_after_the_harm():
        harm(leader, mending)
        return client.pub("failover", "after")

    leader, standby = eventually(lambda: leader_and_standby(daemons))
    urls = ",".join(f"ws://127.0.0.1:{daemon.port}/v1" for daemon in (leader, standby))
    with ExitStack() as mending, connect_blocking(url=urls, token=leader.token) as client:
        before = client.pub("failover", "before")
        seconds, after = timed(publish_after_the_harm)
    assert after.seq == before.seq + 1, "a message is lost or doubled"
    return seconds


def _harm_the_leader(number, leader, mending):
    leader.process.send_signal(number)
    mending.callback(leader.restart)
    mending.callback(leader.process.kill)


def _promote(bench, servers, _leader, mending):
    def replace_the_dead_one():
        dead.close()
        servers[:] = heir, _server(bench, replica_of=heir, port=dead.port)

    dead, heir = servers
    dead.kill()
    heir.promote()
    mending.callback(replace_the_dead_one)
