"""Stores every change of a session's state, together with all that has to follow from it."""

from collections.abc import Sequence

import orjson
from attrs import evolve

from ...storage.addresses import OPERATOR, STATUS_TOPIC, inbox_of, message_id, readable
from ...storage.errors import MootError
from ...storage.jobs import Job, JobSpec
from ...storage.project_names import in_text, local
from ...storage.records import DAEMON, Draft, Mark, Run, Session, SessionSnapshot
from ...storage.store import Store
from ...storage.usage import meter_id
from ..base.text import counted
from ..config.settings import Config, seconds
from ..supervisor.batches import BATCH, continue_if_full
from ..supervisor.blockers import CLEARED_BY_WORK, Why, session_blockers
from ..supervisor.failures import Failure
from ..supervisor.loop_guard import send_system_message
from ..supervisor.notices import abandon_requests, cancel_requests_to, sync_blockers, tell_watchers
from ..writer.change_log import WAKE_FAILURES
from . import events
from .lifecycle import Order, next_intent
from .run_time import sync_timeouts_with_approvals
from .transaction_context import Context

_RELEASED_AT_ONCE = 50
# The operator has an inbox and a Page, but no row.
THE_OPERATOR = Session(OPERATOR, OPERATOR, OPERATOR, "external", "", 0, state="working")


def apply_events(store: Store, config: Config, before: Session, *happened: events.Event) -> Session:
    """Apply events to a session as it is stored now, store the result, and return it."""
    after = before
    for event in happened:
        after = event(after, store.wall_time)
    _renew_budget_needs(store, before, after)
    store.sessions.save(before, after)
    has_moved = (after.state, after.reason) != (before.state, before.reason)
    if has_moved:
        _publish_status(store, after, before.state)
    if after.ended != before.ended:
        store.rooms.touch_rosters_of(after.id)
    if before.state == "needs-input" != after.state:
        _withdraw_approvals(store, after)
    _set_timers(store, config, before, after)
    for cause, count in WAKE_FAILURES.items():
        if count(after) > count(before):
            store.changes.failed_wakes.append(cause)
    tell_watchers(store, config, before, after)
    if has_moved or session_blockers(after) != session_blockers(before):
        works_or_ends = has_moved and after.state in ("working", "ended")
        sync_blockers(store, config, after, CLEARED_BY_WORK if works_or_ends else ())
    return after


def add(store: Store, session: Session) -> Session:
    """Store a new session, and publish its status."""
    # An id outranks a name in every project, so this one's mail would leave its project.
    if (other := store.sessions.get(local(session.name))) and other.project != session.project:
        problem = f"{other.id} is the id of a session in another project."
        raise MootError("name-taken", f"{problem} Choose another name.")
    store.sessions.add(session)
    _publish_status(store, session, "")
    return session


def remove(store: Store, config: Config, session: Session, *, with_mail: bool = True) -> None:
    """Delete a session and close its requests. Without `with_mail`, the caller removes its mail."""
    store.requests.cancel_all_from(session.id)
    cancel_requests_to(store, config, session.id, through=store.requests.new_id())
    if store.tasks.open_from(session.id, 1):
        store.timers.set("asker-deleted", session.id)
    store.queues.leave_all(session.id)
    store.rooms.leave_all(session.id)
    if with_mail:
        empty_inbox(store, session.id, through=store.streams.get(inbox_of(session.id)).last_seq)
    store.jail.drop_for(session.id)
    store.watches.drop_by(session.id)
    store.positions.forget(session.id)
    store.sessions.remove(session)
    if session.worktree and not session.is_in_a_slot:
        host, spec = store.hosts.get(session.host), JobSpec("remove", session.worktree.workspace)
        machine = host.machine if host else session.machine
        store.jobs.add(Job(store.jobs.new_id(), machine, session.environment, session.path, spec))
    store.meters.remove([meter_id("alone", session.name), meter_id("session", session.name)])
    release_from_budget(store, config, meter_id("session", session.name))
    _publish_status(store, evolve(session, reason="deleted"), session.state)


def empty_inbox(store: Store, deleted_id: str, through: int) -> None:
    """Remove a deleted session's mail in batches, up to `through`, since its id may be reused."""
    if store.retention.drop_some(inbox_of(deleted_id), through, BATCH).has_left_some:
        store.timers.set("empty", deleted_id, detail=str(through))


def release_from_budget(store: Store, config: Config, meter_id: str) -> None:
    """Let the sessions and queues that a budget stopped go on, unless it is still spent."""
    store.queues.notify_stopped_by(meter_id)
    store.meters.notify_uncounted(meter_id)
    stopped = store.meters.sessions_stopped_by(meter_id, _RELEASED_AT_ONCE)
    if stopped and not store.meters.get(meter_id).is_spent:
        for session in store.sessions.get_all(stopped).values():
            apply_events(store, config, session, events.over_budget(None))
        continue_if_full(store, stopped, "budget", meter_id, size=_RELEASED_AT_ONCE)


def set_run_intent(store: Store, run: Run | None, order: Order) -> None:
    """Record how a live run is to end. Its session's actor then carries that out."""
    if run:
        store.runs.save(run, evolve(run, intent=next_intent(run.intent, order)))


def stop(store: Store, config: Config, session: Session) -> Session:
    """End a session's live run, and let only newer mail wake it."""
    run = store.runs.of_session(session.id)
    session = apply_events(store, config, session, events.went_dormant(store.last_serial()))
    if run and run.intent != "kill":
        set_run_intent(store, run, "stop")
    elif not session.ended:
        session = apply_events(store, config, session, events.rested())
        abandon_requests_after_stop(store, config, session)
    return session


def revive(store: Store, config: Config, session: Session) -> Session:
    """Revive a session, and take back any end that its live run was heading for."""
    set_run_intent(store, store.runs.of_session(session.id), "revive")
    return apply_events(store, config, session, events.revived())


def back_off(
    store: Store, config: Config, session: Session, failure: Failure, *, owes_a_run: bool
) -> Session:
    """Schedule a retry after a failure. If none follows, make the session dormant."""
    session = apply_events(store, config, session, events.run_failed(failure, owes_a_run))
    if not session.retry_at:
        session = apply_events(store, config, session, events.went_dormant(store.last_serial()))
        if failure.kind != "account":  # whose own notice says that no answer can come
            tries = counted(session.failed_runs, "attempt")
            why = Why.RETRIES_USED_UP.about(session.name, session.cause, tries=tries)
            abandon_requests(store, config, session, why.detail)
    return session


def abandon_requests_after_stop(store: Store, config: Config, stopped: Session) -> None:
    abandon_requests(store, config, stopped, Why.STOPPED.about(stopped.name).detail)


def _withdraw_approvals(store: Store, session: Session) -> None:
    """Cancel a session's pending approvals, since the turn that waited for them is over."""
    ids = [approval.request_id for approval in store.approvals.pending_from(session.id)]
    for request in store.requests.get_all(ids).values():
        store.requests.close(request, "cancelled")
    if ids:
        sync_timeouts_with_approvals(store, session.id)


def restart_stall_timer(store: Store, config: Config, working: Session) -> None:
    """Store the current time as the session's last activity."""
    store.timers.set("stall", working.id, config.liveness.stall_seconds, detail=str(store.now))


def _renew_budget_needs(store: Store, before: Session, after: Session) -> None:
    """Report a spent budget to a person anew if it is about to stop a session again."""
    is_revived = before.ended and not after.ended
    if is_revived:
        store.meters.begin_occurrence(meter_id("session", after.name))
    if after.over_budget and (is_revived or after.budget_stop != before.budget_stop):
        store.meters.begin_occurrence(after.over_budget)


def _set_timers(store: Store, config: Config, before: Session, after: Session) -> None:
    """Set or cancel the back-off, grace and stall timers, to match a change of a session."""
    if after.retry_at != before.retry_at:
        if after.retry_at:
            store.timers.set("back-off", after.id, after.retry_at - store.wall_time)
        else:
            store.timers.cancel("back-off", after.id)
    if after.state == "needs-input" != before.state:
        store.timers.set("grace", after.id, seconds(config.liveness.grace), detail=str(store.now))
    elif before.state == "needs-input" != after.state:
        store.timers.cancel("grace", after.id)
    if after.state == "working" != before.state:
        restart_stall_timer(store, config, after)
    elif before.state == "working" != after.state:
        store.timers.cancel("stall", after.id)


def _publish_status(store: Store, session: Session, previous: str) -> None:
    status = {
        "session_id": session.id,
        "name": readable(session.name),
        "state": session.state,
        "reason": session.reason,
        "previous": previous,
    }
    store.messages.append(Draft(STATUS_TOPIC, orjson.dumps(status).decode(), DAEMON))


def find_session_or_operator(store: Store, id: str) -> Session | None:
    return THE_OPERATOR if id == OPERATOR else store.sessions.get(id)


def snapshot_of(store: Store, id: str) -> SessionSnapshot | None:
    """Return the snapshot of a session or of the operator."""
    if id == OPERATOR:
        return SessionSnapshot(THE_OPERATOR, None, is_asking=True, is_asked=True, is_in_rooms=False)
    return store.sessions.snapshot(id)


def end_unless_revived(
    store: Store, context: Context, session: Session, end: events.Event, prompt: Sequence[Mark] = ()
) -> Session:
    """Apply an event that may end a session. Unread mail with `revive` leaves it `awaiting`.

    A sender cannot know whether its message arrives just before or just after the end, so both have
    the same result. Mail in the `prompt` of the ending run has had its run, and does not count.
    """
    config, ended = context.config, end(session, store.wall_time)
    if session.ended or not (ended.ended and _is_owed_a_revival(store, session, prompt)):
        return apply_events(store, config, session, end)
    can_start = context.can_start(session) and session.mode != "interactive"
    if not can_start or store.queues.is_a_worker(session.id):
        _report_failed_revival(store, ended)
        return apply_events(store, config, session, end, events.revival_asked(0))
    # A run that returns has read its prompt, so the next one gets further through a long backlog.
    # One that crashes has not, and would be revived for ever.
    through = session.revive_through if ended.reason == "finished" else 0
    revival = events.revived(), events.revival_asked(through)
    return apply_events(store, config, session, end, *revival)


def _is_owed_a_revival(store: Store, session: Session, prompt: Sequence[Mark]) -> bool:
    """Return whether a message with `revive`, or one before it, is unread and not in `prompt`."""
    if not session.revive_through:
        return False
    oldest = store.backlogs.oldest_waking_serial(session.id, prompt, session.dormant_through)
    return 0 < oldest <= session.revive_through


def _report_failed_revival(store: Store, ended: Session) -> None:
    """Tell a sender that nothing will read its message. An asker gets a notice instead."""
    message = store.messages.get(message_id(ended.revive_through), clip=1)
    if message is None or message.system or message.kind:
        return
    sender_id = message.sender_id if message.sender_name else OPERATOR
    is_unread = store.messages.unread_by_recipients([message.id])
    if is_unread and find_session_or_operator(store, sender_id):
        text = f"{in_text(ended.name)} has ended ({ended.reason}) without reading {message.id}"
        send_system_message(store, sender_id, f"{text}, and moot cannot revive it.")
