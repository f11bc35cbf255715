"""Honours a message with `revive` that reaches a session shortly before it ends.

The sender cannot know on which side of the end its message will fall, so both have one result.
"""

from collections.abc import Sequence

from ...storage.addresses import OPERATOR, message_id
from ...storage.naming import in_text
from ...storage.records import Mark, Session
from ...storage.store import Store
from ..supervisor.loop_guard import send_system_message
from . import events
from .conditions import Context
from .parties import find_session_or_operator
from .states import apply_events


def end_unless_revived(
    store: Store, context: Context, session: Session, end: events.Event, prompt: Sequence[Mark] = ()
) -> Session:
    """Records an event that may end a session. Unread mail with `revive` leaves it `awaiting`.

    Mail in the `prompt` of the run that is ending has had its run, and does not count.
    """
    ended = end.applied_to(session, store.wall_time)
    if session.ended or not (ended.ended and _is_owed_a_revival(store, session, prompt)):
        return apply_events(store, context.config, session, end)
    can_start = context.can_start(session) and session.mode != "interactive"
    if not can_start or store.queues.is_a_worker(session.id):
        _tell_the_sender(store, ended)
        return apply_events(store, context.config, session, end, events.RevivalAsked(0))
    # A run that returns has read its prompt, so the next one gets further through a long backlog.
    # One that crashes has not, and would be revived for ever.
    through = session.revive_through if ended.reason == "finished" else 0
    return apply_events(
        store, context.config, session, end, events.Revived(), events.RevivalAsked(through)
    )


def _is_owed_a_revival(store: Store, session: Session, prompt: Sequence[Mark]) -> bool:
    if not session.revive_through:
        return False
    oldest = store.backlogs.oldest_waking_serial(session.id, prompt, session.dormant_through)
    return 0 < oldest <= session.revive_through


def _tell_the_sender(store: Store, ended: Session) -> None:
    """Says that nothing will read the message. A request's asker gets a notice instead."""
    message = store.messages.get(message_id(ended.revive_through), clip=1)
    if message is None or message.system or message.kind:
        return
    sender_id = message.sender_id if message.sender_name else OPERATOR
    if store.messages.unread_by_recipients([message.id]) and find_session_or_operator(
        store, sender_id
    ):
        text = f"{in_text(ended.name)} has ended ({ended.reason}) without reading {message.id}"
        send_system_message(store, sender_id, f"{text}, and moot cannot revive it.")
