"""The kinds of fault. Each does its harm, lets it last for a while, and mends it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain, count, islice
from typing import NamedTuple

from tests.support.waiting import eventually

from .agent import lingerers_of
from .users import QUEUE

# A brief fault ends before any timeout has passed, and a long one after.
_BRIEF_SECONDS = (0.2, 2)
_LONG_SECONDS = (6.5, 8)
_SHARE_OF_LONG_ONES = 0.35
_SHARE_THAT_JOIN = 0.6
_LINKS = [
    *((one, other) for one in ("leader", "standby") for other in ("primary", "replica")),
    *((one, other) for one in ("host", "users") for other in ("leader", "standby")),
    ("leader", "standby"),
    ("primary", "replica"),
]


def _kill_the_leader(cluster, parts, seconds):
    parts["leader"].kill()
    _await_the_takeover(parts, seconds)
    parts["leader"].start()


def _pause_the_leader(cluster, parts, seconds):
    parts["leader"].pause()
    _await_the_takeover(parts, seconds)
    parts["leader"].resume()


def _await_the_takeover(parts, seconds):
    if seconds < _LONG_SECONDS[0]:
        time.sleep(seconds)
    else:
        eventually(lambda: parts["standby"].role() == "leader")
        time.sleep(seconds - _LONG_SECONDS[0])


def _kill_a_host(cluster, parts, seconds):
    parts["host"].kill()
    time.sleep(seconds)
    parts["host"].start()


def _crash_a_hosts_machine(cluster, parts, seconds):
    parts["host"].crash_the_machine()
    time.sleep(seconds)
    parts["host"].start()


def _cut(roles, cluster, parts, seconds):
    machines = [parts[role].machine for role in roles]
    cluster.network.cut(*machines)
    time.sleep(seconds)
    cluster.network.mend(*machines)


def _cut_a_host_off(cluster, parts, seconds):
    """Its runs go on, while their tasks go to the other host."""
    links = [(parts["host"].machine, daemon.machine) for daemon in cluster.daemons]
    for link in links:
        cluster.network.cut(*link)
    time.sleep(seconds)
    for link in links:
        cluster.network.mend(*link)


def _kill_the_primary(cluster, parts, seconds):
    """Its last commits never reach the replica, so moot must not have confirmed them."""
    machines = cluster.primary.machine, cluster.replica.machine
    cluster.network.cut(*machines)
    time.sleep(seconds / 4)
    cluster.primary.kill()
    cluster.replica.stop()  # or what the dead primary's kernel still holds would arrive
    cluster.network.mend(*machines)
    cluster.replica.start()
    cluster.promote_the_replica()


KINDS = {
    "kill-leader": _kill_the_leader,
    "pause-leader": _pause_the_leader,
    "kill-host": _kill_a_host,
    "crash-host": _crash_a_hosts_machine,
    "cut-off-host": _cut_a_host_off,
    "kill-primary": _kill_the_primary,
    **{f"cut-{'-'.join(roles)}": partial(_cut, roles) for roles in _LINKS},
}


class Harm(NamedTuple):
    kind: str
    seconds: float

    def __str__(self):
        return f"{self.kind} for {self.seconds:.1f} s"


def schedule(chance, kinds, faults):
    """Lists of the faults that strike together: one of a host may join one of the rest.

    The kinds take turns, in a new order each round, and the first of each kind is a long one.
    """

    def a_round(number):
        for kind in chance.sample(kinds, len(kinds)):
            is_long = not number or chance.random() < _SHARE_OF_LONG_ONES
            yield Harm(kind, chance.uniform(*(_LONG_SECONDS if is_long else _BRIEF_SECONDS)))

    steps = []
    for harm in islice(chain.from_iterable(map(a_round, count())), faults):
        last = steps[-1] if steps else []
        can_join = len(last) == 1 and ("host" in last[0].kind) != ("host" in harm.kind)
        if can_join and chance.random() < _SHARE_THAT_JOIN:
            last.append(harm)
        else:
            steps.append([harm])
    return steps


def strike(cluster, parts, harms):
    """`parts` says who has each role."""
    meets_a_host = any("host" in harm.kind for harm in harms)
    lingering = _runs_at_work(cluster, parts["host"]) if meets_a_host else nullcontext()
    with lingering, ThreadPoolExecutor() as threads:
        list(threads.map(lambda harm: KINDS[harm.kind](cluster, parts, harm.seconds), harms))


@contextmanager
def _runs_at_work(cluster, host):
    """The host has a worker when the block begins, and its runs do not finish before it ends."""
    folder = lingerers_of(cluster.journals, host.machine.name)
    folder.mkdir()
    eventually(lambda: any(folder.glob(f"{QUEUE}-*")))
    yield
    folder.rename(f"{folder}-{time.time_ns()}")
