"""Direct messages, and a session's conversation."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

from attrs import asdict, evolve, field, frozen

from ....storage.addresses import INBOX, OPERATOR
from ....storage.errors import MootError
from ....storage.project_names import ACROSS, MarkedText, Name, in_text, stored
from ....storage.records import Message, Session
from ....storage.store import Store
from ...mail.delivery_paths import Path
from ...mail.sending import OutgoingMessage, Sent, deliver, deliver_each, hop_of
from ...sessions.state_changes import THE_OPERATOR
from ...supervisor.loop_guard import Hop, hop_from
from ...writer.idempotency import perform_once
from ...writer.storage_actor import WriteJob, perform_separately
from ..caller import Caller, forbidden
from ..lookup import find_recipient, stored_topic
from .base import Body, GivenMeta, Label, MessageId, Query, R, ReplyTopic, Write, family, method


def refuse_a_former_worker(store: Store, session: Session) -> None:
    """Refuse to run a worker again whose worktree has passed to another task."""
    if session.is_in_a_slot and not store.slots.of_worker(session.id):
        raise MootError(
            "session-ended",
            f"{in_text(session.name)} has given its worktree back, so it cannot run again. "
            "Use `moot queue retry`, or add a new task.",
        )


def check_revival(store: Store, caller: Caller, target: Session, outgoing: OutgoingMessage) -> None:
    """Raise if the message asks to revive its target and the caller may not do that."""
    if not outgoing.revive:
        return
    caller.check_may_start_work(store)
    refuse_a_former_worker(store, target)
    may_be_ancestor = caller.role != "notifier" and target.id != caller.id
    if target.reason == "killed" and not (may_be_ancestor and caller.can_access(store, target.id)):
        rule = "Only an ancestor or the operator may revive it."
        raise forbidden(f"{in_text(target.name)} was killed on purpose. {rule}")


@family
class Sending(Write[R]):
    """The base of the methods that send direct messages, with their shared parameters."""

    thread_id: Label = field(default="", kw_only=True)
    reply_to: ReplyTopic = field(default="", kw_only=True)
    no_reply: bool = field(default=False, kw_only=True)
    quiet: bool = field(default=False, kw_only=True)
    revive: bool = field(default=False, kw_only=True)
    meta: GivenMeta = field(default=None, kw_only=True)

    def outgoing(
        self, store: Store, caller: Caller, body: str, hop: Hop | None = None
    ) -> OutgoingMessage:
        """Build the message to deliver from `body` and this call's options."""
        reply_to = stored_topic(store, caller.project, self.reply_to)
        head = (caller.sender, body, self.thread_id, reply_to, self.no_reply)
        return OutgoingMessage(*head, quiet=self.quiet, revive=self.revive, hop=hop, meta=self.meta)

    def send(self, store: Store, caller: Caller, target: Session, body: str) -> Sent:
        message = self.outgoing(store, caller, body)
        check_revival(store, caller, target, message)
        return deliver(store, caller.context(), target, message)


@method("msg.send")
class Send(Sending[Sent]):
    """Writes to the inbox of a session or of `operator`, and wakes its owner unless `quiet`."""

    to: str
    body: Body

    def apply(self, store: Store, caller: Caller) -> Sent:
        return self.send(store, caller, find_recipient(store, caller.project, self.to), self.body)

    def job(self, caller: Caller) -> WriteJob:
        if caller.is_operator or self.revive or self.reply_to or ACROSS in self.to:
            return super().job(caller)
        return WriteJob(_send_once, self.attempt(caller, (self, caller)))


def _send_together(store: Store, sends: list[tuple[Send, Caller]]) -> list[Sent | MootError]:
    """Deliver plain sends, which change no session. Those that cannot be refused share SQL."""
    names = [stored(caller.project, send.to) for send, caller in sends]
    ids = {id for send, caller in sends for id in (send.to, caller.id)}
    found = store.sessions.with_ids_or_names(ids, set(names))
    by_id = {session.id: session for session in found} | {OPERATOR: THE_OPERATOR}
    by_name = {session.name: session for session in found}
    context = sends[0][1].services.context()
    batch: list[tuple[Session, OutgoingMessage]] = []
    outcomes: list[Sent | MootError] = []
    for (send, caller), name in zip(sends, names, strict=True):
        sender, target = by_id.get(caller.id), by_id.get(send.to) or by_name.get(name)
        if sender and target and not 0 < caller.grant.run <= sender.revoked_up_to_run:
            hop = None if send.quiet else hop_from(store, context.config, sender)
            batch.append((target, send.outgoing(store, caller, send.body, hop)))
        else:
            outcomes += deliver_each(store, context, batch)
            outcomes += perform_separately(store, [send.step(caller)])
            batch = []
    return outcomes + deliver_each(store, context, batch)


_send_once = partial(perform_once, _send_together)


@method("msg.send_parent")
class SendToParent(Sending[Sent]):
    """Sends a message to the caller's parent, as `msg.send` does."""

    body: Body

    def apply(self, store: Store, caller: Caller) -> Sent:
        parent = store.sessions.get(caller.own_session(store).parent_id)
        if parent is None:
            advice = "Name a target, such as operator."
            raise MootError("no-parent", f"{caller.sender.label} has no parent. {advice}")
        return self.send(store, caller, parent, self.body)


@frozen
class ChildDelivery:
    name: Name
    id: str
    path: Path
    warning: MarkedText = ""


@frozen
class SentToChildren:
    sent_to: tuple[Name, ...]
    count: int
    deliveries: tuple[ChildDelivery, ...]


@method("msg.send_children")
class SendToChildren(Sending[SentToChildren]):
    """Sends a message to all the caller's descendants in one transaction, as `msg.send` does."""

    body: Body

    def apply(self, store: Store, caller: Caller) -> SentToChildren:
        children = store.sessions.descendants(caller.id)
        if not children:
            command = "moot --as NAME" if caller.is_operator else "moot session new NAME"
            why = f"{caller.sender.label} has no children. Use `{command}`."
            raise MootError("no-children", why)
        outgoing = self.outgoing(store, caller, self.body)
        if self.revive:
            caller.check_may_start_work(store)
        context = caller.context()
        outgoing = evolve(outgoing, hop=hop_of(store, context.config, outgoing))
        copies = deliver_each(store, context, [(child, outgoing) for child in children])
        deliveries = [
            ChildDelivery(child.name, sent.id, sent.delivery.path, sent.delivery.warning)
            for child, sent in zip(children, copies, strict=True)
        ]
        return SentToChildren(tuple(d.name for d in deliveries), len(deliveries), tuple(deliveries))


@frozen(kw_only=True)
class Entry(Message):
    """A message in a conversation. `read` says whether its recipient has read it."""

    direction: Literal["received", "sent"]
    recipient_name: Name
    read: bool
    request_status: str = ""


@frozen
class Conversation:
    """A page of direct messages. With `more`, older ones exist. `limit` is the one in force."""

    messages: tuple[Entry, ...]
    more: bool
    limit: int


@method("msg.list", also=["viewer"])
class ListConversation(Query[Conversation]):
    """Lists the newest direct messages to and from a session, oldest first. Marks nothing.

    With `after`, the page has those that follow that message, and `more` means that newer exist.
    """

    session: str = ""
    limit: int = 0
    before: MessageId = ""
    thread_id: Label = field(default="", kw_only=True)
    after: MessageId = field(default="", kw_only=True)

    def may_be_slow(self) -> bool:
        return bool(self.thread_id)  # no index finds a thread among what a session sent

    def read(self, store: Store, caller: Caller) -> Conversation:
        owner = caller.access_session_or_operator(store, self.session)
        settings = caller.config.messages
        limit = min(self.limit or settings.page_size, settings.conversation_max_limit)
        messages, more = store.messages.conversation(
            owner.id, self.before, min(limit, 2000), self.thread_id, self.after
        )
        in_order = messages if self.after else messages[::-1]
        return Conversation(tuple(_conversation_entries(store, owner, in_order)), more, limit)


def _conversation_entries(
    store: Store, owner: Session, messages: Sequence[Message]
) -> Iterator[Entry]:
    recipient_ids = [message.stream.removeprefix(INBOX) for message in messages]
    recipients = store.sessions.get_all(set(recipient_ids))
    requests = store.requests.get_all({message.request_id for message in messages})
    unread = store.messages.unread_by_recipients([message.id for message in messages])
    for message, recipient_id in zip(messages, recipient_ids, strict=True):
        recipient, request = recipients.get(recipient_id), requests.get(message.request_id)
        yield Entry(
            **asdict(message),
            direction="received" if recipient_id == owner.id else "sent",
            recipient_name=recipient.name if recipient else recipient_id,
            read=message.id not in unread,
            request_status=request.status if request else "",
        )


@method("msg.show", also=["viewer"])
class Show(Query[Message]):
    """Returns one message, whole. Marks nothing."""

    id: str

    def read(self, store: Store, caller: Caller) -> Message:
        message = store.messages.get(self.id)
        if not (message and caller.is_in_project(store, message.stream, message.sender_id)):
            why = f"There is no message {self.id[:80]!r}. It may have been pruned."
            raise MootError("unknown-message", why)
        parties = (message.stream.removeprefix(INBOX), message.sender_id)
        is_direct = message.stream.startswith(INBOX)
        if is_direct and not any(caller.can_access(store, id) for id in parties):
            raise forbidden("That message is between other sessions.")
        return message
