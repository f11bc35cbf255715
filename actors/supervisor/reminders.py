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

_REMINDERS = 2


def neglected_requests(
    store: Store, presence: OpenWaits, idle: Session, *, only_read: bool, after: str = ""
) -> list[Request]:
    """Some requests to an idle session whose askers have no reason to expect an answer."""
    if idle.is_awaiting_more:
        return []
    owed = store.requests.unobstructed_for(
        idle.id, CLEARED_BY_WORK, BATCH, after=after, only_read=only_read
    )
    return [] if not owed or _has_an_answer_coming(store, presence, idle) else owed


def remind_of_read_requests(
    store: Store, config: Config, presence: OpenWaits, idle: Session, after: str = ""
) -> None:
    """For the end of a run or a turn. A request that it has not read will wake it anyway."""
    owed = neglected_requests(store, presence, idle, only_read=True, after=after)
    remind(store, config, idle, owed)
    continue_if_full(store, owed, "remind", idle.id, detail=owed[-1].id if owed else "")


def remind(store: Store, config: Config, idle: Session, owed: list[Request]) -> None:
    """Reminds the session of each request, or after two reminders tells the asker instead."""
    if not owed:
        return
    store.requests.count_reminders(owed)
    store.changes.sessions.add(idle.id)
    send_system_message(store, idle.id, *(_reminder(r) for r in owed if r.reminders < _REMINDERS))
    blocker = Why.IGNORED_REMINDERS.about(idle.name)
    given_up = [request for request in owed if request.reminders == _REMINDERS]
    block_requests(store, config, given_up, blocker)
    # After that the blocker ends waits again, but a notice would have two agents wake each other.
    again = [request for request in owed if request.reminders > _REMINDERS]
    store.requests.add_blockers(
        [
            StoredBlocker(request.id, blocker.reason, "", blocker.detail, "", idle.id)
            for request in again
        ]
    )
    store.changes.sessions.update(request.asker_id for request in again)


def _reminder(request: Request) -> str:
    asker = in_text(request.asker_name)
    return (
        f"Reminder: {asker} is still waiting for your answer to {request.id}. "
        f'Answer with: moot msg respond {request.id} "TEXT"'
    )


def _has_an_answer_coming(store: Store, presence: OpenWaits, session: Session) -> bool:
    if not store.requests.has_unobstructed_from(session.id, ACCURATE):
        return store.tasks.expects_answers(session.id)
    return not cycle_to_break(session.id, store.requests.waits_around(session.id, presence.blocked))
