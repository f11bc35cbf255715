"""Stores a direct message now, and delivers it in the transaction that fires its timer."""

from ...storage.addresses import OPERATOR
from ...storage.database import timestamp
from ...storage.project_names import in_text
from ...storage.records import Chain, Sender, Session, Timer
from ...storage.scheduled import Scheduled
from ...storage.store import Store
from ..base.text import one_line
from ..config.settings import Config
from ..sessions import events
from ..sessions.state_changes import apply_events, find_session_or_operator
from ..sessions.transaction_context import Context
from ..supervisor.loop_guard import Hop, send_system_message
from .sending import OutgoingMessage, deliver, hop_of

# The fields that `Scheduled` and `OutgoingMessage` have in common, and that are copied unchanged.
_COPIED_FIELDS = ("body", "thread_id", "reply_to", "no_reply", "quiet")


def schedule(
    store: Store, config: Config, target: Session, outgoing: OutgoingMessage, delay: float
) -> Scheduled:
    """Store a message for later. Its hop counts now, so that the loop guard stops self-waking."""
    chain, may_wake = hop_of(store, config, outgoing)
    scheduled = Scheduled(
        store.schedule.new_id(),
        outgoing.sender.id,
        outgoing.sender.name,
        outgoing.sender.pid,
        target.id,
        target.name,
        created_at=store.stamp,
        due_at=timestamp(store.wall_time + delay),
        hops=chain.hops,
        origin=chain.origin,
        may_wake=may_wake,
        revive=outgoing.revive,
        meta=outgoing.meta or {},
        **{name: getattr(outgoing, name) for name in _COPIED_FIELDS},
    )
    store.schedule.add(scheduled)
    store.timers.set("message", scheduled.id, delay)
    return scheduled


def withdraw(store: Store, id: str) -> None:
    store.schedule.remove(id)
    store.timers.cancel("message", id)


def deliver_scheduled(context: Context, store: Store, timer: Timer) -> None:
    """Deliver the message whose timer is due, or tell its sender that the target is gone."""
    due = store.schedule.get(timer.key)
    assert due
    store.schedule.remove(due.id)
    if target := find_session_or_operator(store, due.target_id):
        chain = Chain(due.hops, due.origin)
        outgoing = OutgoingMessage(
            Sender(due.sender_id, due.sender_name, due.sender_pid),
            **{name: getattr(due, name) for name in _COPIED_FIELDS},
            revive=due.revive and _may_revive(store, due.sender_id, target),
            hop=Hop(chain, due.may_wake),
            meta=due.meta,
        )
        if due.sender_id == target.id != OPERATOR and not due.quiet:
            # Reading its own mail adds no hop, so this one is added here.
            target = apply_events(store, context.config, target, events.mail_read(chain))
        deliver(store, context, target, outgoing)
    elif find_session_or_operator(store, due.sender_id):
        lost = f"{due.id} was not delivered, because {in_text(due.target_name)} was deleted."
        send_system_message(store, due.sender_id, f"{lost} It said: {one_line(due.body, 200)}")


def _may_revive(store: Store, sender_id: str, target: Session) -> bool:
    """Return whether the sender may revive the target, which may have been killed meanwhile."""
    if target.reason != "killed" or sender_id == OPERATOR:
        return True
    return sender_id != target.id and sender_id in store.sessions.lineage(target.id)
