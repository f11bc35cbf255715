"""What happens when a timer that belongs to a session is due."""

from ...storage.records import Session, Timer
from ...storage.store import Store
from ..config.settings import seconds
from ..supervisor.loop_guard import send_system_message
from ..supervisor.notices import abandon_requests, cancel_requests_to, sync_blockers
from ..supervisor.reminders import remind_of_read_requests
from . import events
from .run_time import allowed_run_seconds, set_run_timer
from .state_changes import apply_events, empty_inbox, release_from_budget, set_run_intent
from .transaction_context import Context


def handle_timer(context: Context, store: Store, timer: Timer) -> None:
    """Do the work of a timer that is due, in the transaction that removes it."""
    config = context.config
    if timer.kind == "deleted":
        cancel_requests_to(store, config, timer.key, through=timer.detail)
    elif timer.kind == "empty":
        empty_inbox(store, timer.key, through=int(timer.detail))
    elif timer.kind == "budget":
        release_from_budget(store, config, timer.key)
    elif session := store.sessions.get(timer.key):
        if timer.kind == "back-off":
            _end_back_off(store, context, session)
        elif timer.kind == "grace":
            _end_grace(store, context, session, since=float(timer.detail))
        elif timer.kind == "run-overdue":
            _end_overdue_run(store, context, session, timer)
        elif timer.kind == "review":
            sync_blockers(store, config, session)
        elif timer.kind == "abandon" and session.state == "awaiting":
            abandon_requests(store, config, session, timer.detail)
        elif timer.kind == "remind" and session.state == "awaiting":
            remind_of_read_requests(store, config, context.open_waits, session, timer.detail)


def _end_back_off(store: Store, context: Context, session: Session) -> None:
    """Retry the run or the turn whose failure the session has backed off from."""
    is_idle = session.state == "awaiting"
    owes_a_run = is_idle and context.can_start(session) and not store.runs.of_session(session.id)
    apply_events(store, context.config, session, events.back_off_ended(owes_a_run))
    # For an agent whose turns moot does not start, a retry is a message.
    if is_idle and session.failure and not owes_a_run:
        error = session.provider_error or session.failure
        text = f"Your last turn failed ({error}). Go on with it."
        send_system_message(store, session.id, text)


def _end_overdue_run(store: Store, context: Context, session: Session, timer: Timer) -> None:
    """Stop a run whose time is up, unless a reload has changed its limit."""
    run, limit = store.runs.of_session(session.id), float(timer.detail)
    allowed = allowed_run_seconds(context.config, session)
    if allowed == limit:
        set_run_intent(store, run, "timeout")
    elif run and allowed:
        set_run_timer(store, run, timer.due - limit, allowed)


def _end_grace(store: Store, context: Context, session: Session, since: float) -> None:
    """End the grace of a session that needs input. A reload fires this early, so check the time."""
    left = since + seconds(context.config.liveness.grace) - store.now
    if left > 0:
        store.timers.set("grace", session.id, left, detail=str(since))
    else:
        apply_events(store, context.config, session, events.grace_ended())
