"""Reminds a session that has gone idle of the answers that it owes, and in the end gives up."""

from ...storage.project_names import in_text
from ...storage.records import Request, Session, StoredBlocker
from ...storage.store import Store
from ..config.settings import Config
from .batches import BATCH, continue_if_full
from .blockers import ACCURATE, CLEARED_BY_WORK, Why
from .deadlocks import cycle_to_break
from .loop_guard import send_system_message
from .notices import block_requests
from .open_waits import OpenWaits

_REMINDERS = 2  # The sentence of `Why.IGNORED_REMINDERS` states this number.


def neglected_requests(
    store: Store, open_waits: OpenWaits, idle: Session, *, only_read: bool, after: str = ""
) -> list[Request]:
    """Return a batch of the requests that an idle session owes, unless it waits for an answer."""
    if idle.is_awaiting_more or idle.failure == "account":  # a reminder would only fail too
        return []
    owed = store.requests.unblocked_for(
        idle.id, CLEARED_BY_WORK, BATCH, after=after, only_read=only_read
    )
    return [] if not owed or _has_an_answer_coming(store, open_waits, idle) else owed


def remind_of_read_requests(
    store: Store, config: Config, open_waits: OpenWaits, idle: Session, after: str = ""
) -> None:
    """Remind a session of read requests when its turn ends. Unread ones will wake it anyway."""
    owed = neglected_requests(store, open_waits, idle, only_read=True, after=after)
    remind(store, config, idle, owed)
    continue_if_full(store, owed, "remind", idle.id, detail=owed[-1].id if owed else "")


def remind(store: Store, config: Config, idle: Session, owed: list[Request]) -> None:
    """Remind the session of each request, or after two reminders tell the asker instead."""
    if not owed:
        return
    store.requests.increment_reminders(owed)
    store.changes.sessions.add(idle.id)
    texts = [_format_reminder(request) for request in owed if request.reminders < _REMINDERS]
    send_system_message(store, idle.id, *texts)
    blocker = Why.IGNORED_REMINDERS.about(idle.name)
    ignored = [request for request in owed if request.reminders == _REMINDERS]
    block_requests(store, config, ignored, blocker)
    # A request that is ignored yet again gets the blocker, which ends any wait for it, but no
    # second notice. Repeated notices would make the two agents wake each other without end.
    again = [request for request in owed if request.reminders > _REMINDERS]
    stored = [StoredBlocker(r.id, blocker.reason, "", blocker.detail, "", idle.id) for r in again]
    store.requests.add_blockers(stored)
    store.changes.sessions.update(request.asker_id for request in again)


def _format_reminder(request: Request) -> str:
    asker, command = in_text(request.asker_name), f'moot msg respond {request.id} "TEXT"'
    waiting = f"{asker} is still waiting for your answer to {request.id}"
    return f"Reminder: {waiting}. Answer with: {command}"


def _has_an_answer_coming(store: Store, open_waits: OpenWaits, session: Session) -> bool:
    """Return whether a request or task of this session can still get its answer."""
    if not store.requests.has_unblocked_from(session.id, ACCURATE):
        return store.tasks.expects_answers(session.id)
    waits = store.requests.find_wait_cycle(session.id, open_waits.blocked)
    return not cycle_to_break(session.id, waits)
