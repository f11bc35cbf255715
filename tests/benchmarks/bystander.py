"""Another client, who publishes all the while and notes the longest that it had to wait."""

import multiprocessing
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from tests.support.waiting import TIMEOUT

from .bodies import body
from .clients.moot import MootClient

_PAUSE_SECONDS = 0.005


@dataclass
class Waits:
    """`work` is the daemon's processor time, which other programs on the machine do not add to."""

    work: float = 0
    elapsed: float = 0


def processor_time(process):
    times = process.cpu_times()
    return times.user + times.system


@contextmanager
def bystander(daemon):
    """The waits are filled in when the block ends."""
    # In a process of its own, so that the caller's parsing does not count as its wait.
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    where = (daemon.port, daemon.token, daemon.process.pid)
    process = spawning.Process(target=_publish_until_told, args=(theirs, *where))
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield (waits := Waits())
        ours.send("stop")
        assert ours.poll(TIMEOUT), "the bystander's publish was never confirmed"
        waits.work, waits.elapsed = ours.recv()
    finally:
        process.kill()
        process.join()
        ours.close()


def _publish_until_told(pipe, port, token, pid):
    daemon = psutil.Process(pid)
    work = elapsed = 0
    with MootClient(port, token) as client:
        client.write("msg.pub", topic="bystander", body=body())
        pipe.send("ready")
        while not pipe.poll(_PAUSE_SECONDS):
            worked, started = processor_time(daemon), time.perf_counter()
            client.write("msg.pub", topic="bystander", body=body())
            elapsed = max(elapsed, time.perf_counter() - started)
            work = max(work, processor_time(daemon) - worked)
    pipe.send((work, elapsed))
