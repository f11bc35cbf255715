"""Whether a session can be reached: by its host, on the machine of its run, or under its lease.

Deciding only reads. A step writes, and the news of that brings the next.
"""

from collections.abc import Callable
from functools import partial

from ...storage.hosts import Host, name_of_daemon
from ...storage.records import Run, Session, Standing, Timer
from ...storage.store import Store
from ..base.config import seconds
from ..base.durations import format_duration
from ..sessions import events
from ..sessions.conditions import Conditions
from ..sessions.lifecycle import STOPPING, Exit
from ..sessions.states import record
from ..supervisor.last_contact import LastContact
from ..supervisor.liveness import why_host_is_unavailable
from .given_up import await_its_report
from .runs import settle_run

Step = Callable[[], object]


def may_be_out_of_reach(now: Conditions, standing: Standing) -> bool:
    """False for most sessions, which saves them a look."""
    session, run = standing.session, standing.run
    if run and not now.is_here(run.machine):
        return True
    is_elsewhere = session.host or (session.pid and not now.is_here(session.machine))
    return not session.ended and bool(is_elsewhere or session.lease or session.unreachable)


def next_step(store: Store, now: Conditions, contacts: LastContact, session_id: str) -> Step | None:
    standing = store.sessions.standing(session_id)
    if standing is None:
        return None
    session, run = standing.session, standing.run
    why = why_host_is_unavailable(store, session.host, session.project) if session.host else ""
    if run and not now.is_here(run.machine):
        host = store.hosts.on(run.machine)
        if not (host or session.host):
            return partial(expect_the_daemon_on, store, now, run.machine)
        if not host or (host.is_away and _cannot_wait(store, standing, run)):
            return partial(write_off, store, now, session, run)
        if host.is_away and not why:
            why = "the machine of its run is away"
    if session.ended:
        return None
    lease = lease_of(store, now, session)
    if lease and not contacts.was_heard_since(session.id, session.lapsed_at):
        why = session.unreachable
    if why != session.unreachable:
        return partial(record, store, now.config, session, events.OutOfReach(why))
    if session.pid and not lease and store.timers.has("lease", session.id):
        return partial(store.timers.cancel, "lease", session.id)  # a host has come to watch it
    # While it has a connection open it needs no timer.
    if lease and not (
        why or contacts.is_connected(session.id) or store.timers.has("lease", session.id)
    ):
        return partial(store.timers.set, "lease", session.id, lease)
    return None


def lease_of(store: Store, now: Conditions, session: Session) -> float:
    """In seconds, or 0. A process that nobody can watch has a lease, though it asked for none."""
    if session.lease or not session.pid or now.is_here(session.machine):
        return session.lease
    host, liveness = store.hosts.on(session.machine), now.config.liveness
    if host is None:
        return liveness.stall_seconds
    return seconds(liveness.host_lease) if host.is_away else 0


def check_session_lease(contacts: LastContact, now: Conditions, store: Store, timer: Timer) -> None:
    session = store.sessions.get(timer.key)
    if not session or session.ended:
        return
    if contacts.is_connected(session.id):
        store.news.sessions.add(session.id)  # it may let go before this timer is seen to be gone
        return
    if not (lease := lease_of(store, now, session)):
        return
    if (left := contacts.lease_left(timer, lease)) > 0:
        store.timers.set("lease", session.id, left)
    else:
        why = f"it has made no call for {format_duration(lease)}"
        record(store, now.config, session, events.LeaseLapsed(why, store.now))


def write_off(store: Store, now: Conditions, session: Session, run: Run) -> None:
    """Ends a run that may still be going. Its token is void by the same commit."""
    store.sessions.void_runs(session.id, through=run.number)
    exit = Exit(1, "its run was given up with its machine", prompt_taken=False, passing=True)
    settle_run(store, now, session.id, run.id, exit)
    await_its_report(store, run)


def _cannot_wait(store: Store, standing: Standing, run: Run) -> bool:
    """Whether a run on a machine that is away keeps something else from going on."""
    session = standing.session
    if session.ended or run.intent in STOPPING:
        return True
    if not session.host:  # it is a run of another daemon, and this one can start the next
        return session.mode != "interactive"
    # A worker that has answered holds its place in the queue for as long as it has a run.
    return not standing.is_asked and store.queues.is_a_worker(session.id)


def expect_the_daemon_on(store: Store, now: Conditions, machine: str) -> None:
    """Registers the previous leader as a host. Its work is given up unless it reconnects within
    `host_lease`.
    """
    store.hosts.put(Host(name_of_daemon(machine), machine, changed_at=store.wall_time))
    store.timers.set("host-lease", machine, seconds(now.config.liveness.host_lease))
