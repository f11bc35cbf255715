"""Hosts as callers see them."""

from typing import Literal

from attrs import frozen

from ...storage.database import timestamp
from ...storage.hosts import Host
from ...storage.store import Store


@frozen
class HostInfo:
    """A host is `unknown` if sessions or queues name it, but it has never connected.

    `agents` are its profiles. `sessions` counts those that have not ended.
    """

    name: str
    state: Literal["present", "away", "unknown"]
    runs: int
    sessions: int
    since: str = ""
    hostname: str = ""
    version: str = ""
    agents: tuple[str, ...] = ()
    allows_commands: bool = False


def all_hosts(store: Store) -> list[HostInfo]:
    """Another daemon's machine is listed only while it has runs."""
    runs, sessions = store.runs.count_by_machine(), store.hosts.count_sessions()
    known = {
        host.name: host_info(host, runs.get(host.machine, 0), sessions.get(host.name, 0))
        for host in store.hosts.all()
        if host.machine in runs or not host.is_a_daemon
    }
    named = {*sessions, *(name for queue in store.queues.with_hosts() for name in queue.hosts)}
    return [
        known.get(name) or HostInfo(name, "unknown", 0, sessions.get(name, 0))
        for name in sorted({*known, *named})
    ]


def host_info(host: Host, runs: int, sessions: int) -> HostInfo:
    return HostInfo(
        host.name,
        "away" if host.is_away else "present",
        runs,
        sessions,
        timestamp(host.changed_at),
        host.hostname,
        host.version,
        host.agents,
        host.allows_commands,
    )
