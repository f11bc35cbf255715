"""A host is present from its first call, and away once it has made none for a lease."""

from typing import Literal

from attrs import evolve, frozen

from ...storage.database import timestamp
from ...storage.errors import MootError
from ...storage.hosts import Host
from ...storage.records import Timer
from ...storage.store import Store
from ..config.settings import Config, seconds
from ..sessions.context import Context
from ..supervisor.last_contact import LastContact


def is_registered(store: Store, host: Host) -> bool:
    stored = store.hosts.get(host.name)
    return stored is not None and stored == evolve(host, changed_at=stored.changed_at)


def register_host(store: Store, config: Config, host: Host) -> None:
    """If its name was on another machine before, the runs there are given up."""
    namesake, neighbour = store.hosts.get(host.name), store.hosts.on(host.machine)
    for known in filter(None, (namesake, neighbour)):
        _check_its_token(store, known, host)
    if namesake and namesake.machine != host.machine and not namesake.is_away:
        raise MootError(
            "host-taken",
            f"The host {host.name} is present on another machine ({namesake.hostname}). "
            "Its name is free once it has been away for [liveness] host_lease.",
        )
    if neighbour and neighbour.name != host.name and not neighbour.is_away:
        raise MootError(
            "host-taken",
            f"This state folder is in use by the host {neighbour.name}. "
            "If it is a copy of that one's, delete the file `machine` in it.",
        )
    has_stayed = namesake and not namesake.is_away
    since = namesake.changed_at if namesake and has_stayed else store.wall_time
    store.hosts.put(evolve(host, changed_at=since))
    store.timers.set("host-lease", host.machine, seconds(config.liveness.host_lease))


def _check_its_token(store: Store, known: Host, host: Host) -> None:
    """Or one host could take over another's runs, with their mail and their tokens."""
    is_held = not known.token_name or store.tokens.named(known.token_name)  # none: the operator's
    if host.token_name not in ("", known.token_name) and is_held:
        raise MootError(
            "forbidden",
            f"The host {known.name} came with another token. Use that one, or another name and "
            f"state folder, or have the operator run `moot hosts remove {known.name}`.",
        )


def check_host_lease(contacts: LastContact, context: Context, store: Store, timer: Timer) -> None:
    """Postpone a `host-lease` timer, whose key is a machine, or mark that host as away."""
    host = store.hosts.on(timer.key)
    if host is None or host.is_away:
        return
    left = contacts.lease_left(timer, seconds(context.config.liveness.host_lease))
    if left > 0:
        store.timers.set("host-lease", host.machine, left)
    else:
        store.hosts.put(evolve(host, is_away=True, changed_at=store.wall_time))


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
