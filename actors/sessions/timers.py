"""What happens when a timer that belongs to a session is due."""

from ...storage.records import Session, Timer
from ...storage.store import Store
from ..config.settings import seconds
from ..supervisor.loop_guard import send_system_message
from ..supervisor.notices import abandon_requests, cancel_requests_to, sync_blockers
from ..supervisor.reminders import remind_of_read_requests
from . import events
from .context import Context
from .state_changes import apply_events, empty_inbox, release_from_budget


def handle_timer(context: Context, store: Store, timer: Timer) -> None:
    """Does a timer's work, in the transaction that removes it."""
    if timer.kind == "deleted":
        cancel_requests_to(store, context.config, timer.key, through=timer.detail)
    elif timer.kind == "empty":
        empty_inbox(store, timer.key, through=int(timer.detail))
    elif timer.kind == "budget":
        release_from_budget(store, context.config, timer.key)
    elif session := store.sessions.get(timer.key):
        is_idle = session.state == "awaiting"
        match timer.kind:
            case "back-off":
                _end_back_off(store, context, session)
            case "grace":
                _end_grace(store, context, session, since=float(timer.detail))
            case "review":
                sync_blockers(store, context.config, session)
            case "abandon" if is_idle:
                abandon_requests(store, context.config, session, timer.detail)
            case "remind" if is_idle:
                remind_of_read_requests(
                    store, context.config, context.open_waits, session, timer.detail
                )
            case _:
                pass


def _end_back_off(store: Store, context: Context, session: Session) -> None:
    is_idle = session.state == "awaiting"
    owes_a_run = is_idle and context.can_start(session) and not store.runs.of(session.id)
    apply_events(store, context.config, session, events.BackOffEnded(owes_a_run))
    # For an agent whose turns moot does not start, a retry is a message.
    if is_idle and session.provider_error and not owes_a_run:
        send_system_message(
            store, session.id, f"Your last turn failed ({session.provider_error}). Go on with it."
        )


def _end_grace(store: Store, context: Context, session: Session, since: float) -> None:
    """A reload makes these timers due, since it may have changed the grace."""
    left = since + seconds(context.config.liveness.grace) - store.now
    if left > 0:
        store.timers.set("grace", session.id, left, detail=str(since))
    else:
        apply_events(store, context.config, session, events.GraceEnded())
