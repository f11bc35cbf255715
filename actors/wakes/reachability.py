"""Decides whether a session is unreachable, and when its run on another machine is abandoned.

A session is unreachable while its host or the machine of its run is away, or once its lease has
lapsed. `next_step` only reads, and returns one write. That commit notifies the session's actor,
which then asks for the next step.
"""

from collections.abc import Callable
from functools import partial

from ...storage.hosts import Host, name_of_daemon
from ...storage.records import Run, Session, SessionSnapshot, Timer
from ...storage.store import Store
from ..base.units import format_duration
from ..config.settings import seconds
from ..sessions import events
from ..sessions.lifecycle import STOPPING, Exit
from ..sessions.state_changes import apply_events
from ..sessions.transaction_context import Context
from ..supervisor.blockers import why_host_is_unavailable
from ..supervisor.last_contact import LastContact
from .runs import expect_late_report, settle_run

Step = Callable[[], object]


def may_be_unreachable(context: Context, snapshot: SessionSnapshot) -> bool:
    """Return whether `next_step` could have anything to do. For most sessions this saves a read."""
    session, run = snapshot.session, snapshot.run
    if run and not context.is_local(run.machine):
        return True
    is_elsewhere = session.host or (session.pid and not context.is_local(session.machine))
    return not session.ended and bool(is_elsewhere or session.lease or session.unreachable)


def next_step(
    store: Store, context: Context, contacts: LastContact, session_id: str
) -> Step | None:
    """Return the write that brings a session's reachability or lease timer up to date, or None."""
    snapshot = store.sessions.snapshot(session_id)
    if snapshot is None:
        return None
    session, run = snapshot.session, snapshot.run
    why = why_host_is_unavailable(store, session.host, session.project) if session.host else ""
    if run and not context.is_local(run.machine):
        host = store.hosts.on_machine(run.machine)
        if not (host or session.host):
            return partial(register_previous_leader, store, context, run.machine)
        if not host or (host.is_away and _blocks_other_work(store, snapshot, run)):
            return partial(_abandon_run, store, context, session, run)
        if host.is_away and not why:
            why = "the machine of its run is away"
    if session.ended:
        return None
    lease = _lease_seconds(store, context, session)
    if lease and not contacts.was_heard_since(session.id, session.lapsed_at):
        why = session.unreachable
    if why != session.unreachable:
        event = events.reachability_changed(why)
        return partial(apply_events, store, context.config, session, event)
    if session.pid and not lease and store.timers.has("lease", session.id):
        return partial(store.timers.cancel, "lease", session.id)  # a host now watches the process
    needs_timer = lease and not why and not contacts.is_connected(session.id)
    if needs_timer and not store.timers.has("lease", session.id):
        return partial(store.timers.set, "lease", session.id, lease)
    return None


def _lease_seconds(store: Store, context: Context, session: Session) -> float:
    """Return a session's lease in seconds, or 0. A process that nobody can watch always has one."""
    if session.lease or not session.pid or context.is_local(session.machine):
        return session.lease
    host, liveness = store.hosts.on_machine(session.machine), context.config.liveness
    if host is None:
        return liveness.stall_seconds
    return seconds(liveness.host_lease) if host.is_away else 0


def check_session_lease(
    contacts: LastContact, context: Context, store: Store, timer: Timer
) -> None:
    """Postpone a `lease` timer that is due, or record that its session is unreachable."""
    session = store.sessions.get(timer.key)
    if not session or session.ended:
        return
    if contacts.is_connected(session.id):
        # The session may disconnect before its actor has seen that the timer is gone.
        store.changes.sessions.add(session.id)
    elif lease := _lease_seconds(store, context, session):
        if (left := contacts.lease_left(timer, lease)) > 0:
            store.timers.set("lease", session.id, left)
        else:
            why = f"it has made no call for {format_duration(lease)}"
            apply_events(store, context.config, session, events.lease_lapsed(why, store.now))


def _abandon_run(store: Store, context: Context, session: Session, run: Run) -> None:
    """End a run that may still be going, and revoke its token in the same commit."""
    store.sessions.revoke_runs(session.id, through=run.number)
    exit = Exit(1, "its run was given up with its machine", prompt_taken=False, passing=True)
    settle_run(store, context, session.id, run.id, exit)
    expect_late_report(store, run)


def _blocks_other_work(store: Store, snapshot: SessionSnapshot, run: Run) -> bool:
    """Return whether a run on a machine that is away keeps something else from going on."""
    session = snapshot.session
    if session.ended or run.intent in STOPPING:
        return True
    if not session.host:  # it is a run of another daemon, and this one can start the next
        return session.mode != "interactive"
    # A worker that has answered keeps its place in the queue for as long as it has a run.
    return not snapshot.is_asked and store.queues.is_a_worker(session.id)


def register_previous_leader(store: Store, context: Context, machine: str) -> None:
    """Register the previous leader as a host, which must reconnect in time to keep its runs."""
    store.hosts.put(Host(name_of_daemon(machine), machine, changed_at=store.wall_time))
    store.timers.set("host-lease", machine, seconds(context.config.liveness.host_lease))
