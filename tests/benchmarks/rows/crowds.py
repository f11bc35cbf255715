"""Whether a large fleet, or one client's heavy work, is a burden to everyone else."""

import asyncio
import threading
import time
from statistics import median

import psutil

from moot.gateway import connect_asyncio
from tests.benchmarks import heavy_work
from tests.benchmarks.bench import Bench
from tests.benchmarks.bodies import body
from tests.benchmarks.bystander import bystander, processor_time
from tests.benchmarks.daemon import Daemon, resident_bytes
from tests.benchmarks.findings import MIB, Finding, as_memory, as_percent, as_time

_SETTLING_SECONDS = 2.0
_IDLE_SECONDS = 10.0
_SENDING_SECONDS = 1.0
_STALL_SECONDS = 4.0
_LONGEST_WORK_SECONDS = 0.1


def agents(bench):
    """A send by an asyncio program that has 200 idle agents, beside the same with none."""
    daemon = Daemon(bench)
    names = [f"agent-{number}" for number in range(bench.scaled(200))]
    for name in ("writer", "reader", *names):
        daemon.new_session(name)

    def send_time(idle):
        daemon.settle()
        return asyncio.run(_send_time(daemon, idle, bench.scaled(_SENDING_SECONDS)))

    crowded, alone = bench.interleave(lambda: send_time(names), lambda: send_time([]))
    workload = "A send on asyncio, beside 200 idle agents on its loop"
    yield Finding(workload, as_time, crowded, "with none", alone, at_most=1.2)


async def _send_time(daemon, idle, seconds):
    threads = threading.active_count()
    async with connect_asyncio(daemon.home.path) as moot, asyncio.TaskGroup() as tasks:
        pagers = [tasks.create_task((await moot.acting_as(name)).arm()) for name in idle]
        for name in idle:
            while not (await moot.session(name)).listening:
                await asyncio.sleep(0.01)
        writer, times, deadline = await moot.acting_as("writer"), [], time.perf_counter() + seconds
        while not times or time.perf_counter() < deadline:
            text, started = body(), time.perf_counter()
            await writer.send("reader", text)
            times.append(time.perf_counter() - started)
        assert threading.active_count() == threads, "the agents took threads"
        assert all(pager.cancel() for pager in pagers), "a pager has ended"
    return median(times)


def queued(bench):
    """The processor time of an idle daemon with 200 queued children and 200 watched pids."""
    daemon = Daemon(bench)
    heavy_work.queue_children(bench, daemon, bench.scaled(200 + 16))
    heavy_work.watch_processes(bench, daemon, bench.scaled(200))
    daemon.settle()
    time.sleep(bench.scaled(_SETTLING_SECONDS))
    process, seconds = psutil.Process(daemon.process.pid), bench.scaled(_IDLE_SECONDS)
    before = processor_time(process)
    time.sleep(seconds)
    share = (processor_time(process) - before) / seconds
    workload = "Idle with 200 queued children and 200 watched pids: share of a core"
    yield Finding(workload, as_percent, [share], at_most=0.01, is_binding=True)


def fairness(bench):
    """The longest that a publish waits for the daemon's work on another client's behalf."""
    for scenario in heavy_work.SCENARIOS:
        yield _longest_work(scenario.__doc__, _waits_during(scenario, bench))


def stampede(bench):
    """The slowest publish while one post wakes 200 headless sessions."""
    waits, workload = _waits_during(heavy_work.mass_wake, bench), heavy_work.mass_wake.__doc__
    yield _longest_work(workload, waits)
    yield Finding(
        f"{workload}: the slowest publish", as_time, [waits.elapsed], at_most=2, is_binding=True
    )


def stalled(bench):
    """The memory that 50 subscribers take who do not read a backlog of 4 MiB bodies."""
    daemon = Daemon(bench)
    operator = daemon.client()
    for _ in range(bench.scaled(10)):
        operator.write("msg.pub", topic="long", body=heavy_work.largest_body(body()))
    daemon.settle()
    daemon.restart()  # or the subscribers could reuse the memory that the publishes have freed
    pid, subscribers = daemon.process.pid, [daemon.client() for _ in range(bench.scaled(50))]
    with bystander(daemon) as waits:
        before = resident_bytes(pid)
        for subscriber in subscribers:
            subscriber.begin("msg.subscribe", topic="long", all=True)
        sizes = bench.repeat(lambda: time.sleep(0.02) or resident_bytes(pid), _STALL_SECONDS)
    workload = "50 subscribers do not read a backlog of 4 MiB bodies"
    yield _longest_work(workload, waits)
    added = [max(sizes) - before]
    yield Finding(f"{workload}: memory added", as_memory, added, at_most=100 * MIB, is_binding=True)


def _waits_during(scenario, bench):
    with Bench(bench.rounds, bench.is_quick) as own:  # its daemon is gone before the next starts
        steps = scenario(own)
        with bystander(next(steps)) as waits:
            next(steps, None)
    return waits


def _longest_work(workload, waits):
    return Finding(
        f"{workload}: the daemon's work in a publish's wait",
        as_time,
        [waits.work],
        beside=f"by the clock: {as_time(waits.elapsed)}",
        at_most=_LONGEST_WORK_SECONDS,
        is_binding=True,
    )
