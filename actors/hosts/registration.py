"""The registration of hosts. A host is present until it has made no call for `host_lease`."""

from typing import Literal

from attrs import evolve, frozen

from ...storage.database import timestamp
from ...storage.errors import MootError
from ...storage.hosts import Host
from ...storage.records import Timer
from ...storage.store import Store
from ..config.settings import Config, seconds
from ..sessions.run_time import give_back_time_away
from ..sessions.transaction_context import Context
from ..supervisor.last_contact import LastContact


def is_registered(store: Store, host: Host) -> bool:
    stored = store.hosts.get(host.name)
    return stored is not None and stored == evolve(host, changed_at=stored.changed_at)


def register_host(store: Store, config: Config, host: Host) -> None:
    """Store a host as present. If its name was on another machine, the runs there are abandoned."""
    same_name, same_machine = store.hosts.get(host.name), store.hosts.on_machine(host.machine)
    for known in filter(None, (same_name, same_machine)):
        _check_token(store, known, host)
    if same_name and same_name.machine != host.machine and not same_name.is_away:
        raise MootError(
            "host-taken",
            f"The host {host.name} is present on another machine ({same_name.hostname}). "
            "Its name is free once it has been away for [liveness] host_lease.",
        )
    if same_machine and same_machine.name != host.name and not same_machine.is_away:
        raise MootError(
            "host-taken",
            f"This state folder is in use by the host {same_machine.name}. "
            "If it is a copy of that one's, delete the file `machine` in it.",
        )
    since = same_name.changed_at if same_name and not same_name.is_away else store.wall_time
    if same_machine and same_machine.is_away:
        away = store.wall_time - same_machine.changed_at + seconds(config.liveness.host_lease)
        give_back_time_away(store, config, host.machine, away)
    store.hosts.put(evolve(host, changed_at=since))
    store.timers.set("host-lease", host.machine, seconds(config.liveness.host_lease))


def _check_token(store: Store, known: Host, host: Host) -> None:
    """Refuse another token for a known host, which could take over its runs, mail and tokens."""
    is_valid = not known.token_name or store.tokens.named(known.token_name)  # none: the operator's
    if host.token_name not in ("", known.token_name) and is_valid:
        raise MootError(
            "forbidden",
            f"The host {known.name} came with another token. Use that one, or another name and "
            f"state folder, or have the operator run `moot hosts remove {known.name}`.",
        )


def check_host_lease(contacts: LastContact, context: Context, store: Store, timer: Timer) -> None:
    """Postpone a `host-lease` timer, whose key is a machine, or mark that host as away."""
    host = store.hosts.on_machine(timer.key)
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
    """List the known and the named hosts. Another daemon is listed only while it has runs."""
    runs, sessions = store.runs.count_by_machine(), store.hosts.count_sessions()
    known = {
        host.name: _host_info(host, runs.get(host.machine, 0), sessions.get(host.name, 0))
        for host in store.hosts.all()
        if host.machine in runs or not host.is_a_daemon
    }
    named = {*sessions, *(name for queue in store.queues.with_hosts() for name in queue.hosts)}
    return [
        known.get(name) or HostInfo(name, "unknown", 0, sessions.get(name, 0))
        for name in sorted({*known, *named})
    ]


def _host_info(host: Host, runs: int, sessions: int) -> HostInfo:
    state, since = "away" if host.is_away else "present", timestamp(host.changed_at)
    reported = (host.hostname, host.version, host.agents, host.allows_commands)
    return HostInfo(host.name, state, runs, sessions, since, *reported)
