"""Stores a direct message, with its delivery path and the loop guard."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ...storage.addresses import OPERATOR, inbox_of, serial_of
from ...storage.errors import MootError
from ...storage.records import Chain, Draft, Meta, Receipt, Request, Sender, Session, StoredKind
from ...storage.requests import already_closed
from ...storage.store import Store
from ..config.settings import Config
from ..sessions import events
from ..sessions.state_changes import apply_events, find_session_or_operator, revive
from ..sessions.transaction_context import Context
from ..supervisor.blockers import Why
from ..supervisor.loop_guard import Hop, next_hop
from ..supervisor.notices import block_requests, blockers_to_report
from .backlog import mark_question_read
from .delivery_paths import PAST_HOP_LIMIT, Delivery, plan_delivery, warn_of_delay


@frozen
class Sent(Receipt):
    """Where a direct message was stored, and how it will reach its reader."""

    delivery: Delivery


@frozen
class OutgoingMessage:
    """A direct message without its recipient. `hop` is set if it was counted earlier."""

    sender: Sender
    body: str
    thread_id: str = ""
    reply_to: str = ""
    no_reply: bool = False
    kind: StoredKind = ""
    request_id: str = ""
    quiet: bool = False
    revive: bool = False
    hop: Hop | None = None
    meta: Meta | None = None


def deliver(store: Store, context: Context, target: Session, outgoing: OutgoingMessage) -> Sent:
    """Store a message in the target's inbox. This may change the target, so fetch it again."""
    return deliver_each(store, context, [(target, outgoing)])[0]


def deliver_each(
    store: Store, context: Context, addressed: Sequence[tuple[Session, OutgoingMessage]]
) -> list[Sent]:
    """Deliver several messages at once. A target that one of them changes may get no other."""
    config = context.config
    runs = store.runs.of_sessions({target.id for target, _ in addressed} - {OPERATOR})
    deliveries: list[Delivery] = []
    drafts: list[Draft] = []
    for target, outgoing in addressed:
        chain, may_wake = outgoing.hop or hop_of(store, config, outgoing)
        startable = context.can_start(target)
        delivery = PAST_HOP_LIMIT
        if may_wake:
            delivery = plan_delivery(
                target,
                runs.get(target.id),
                listening=context.open_waits.is_listening(target),
                startable=startable,
                quiet=outgoing.quiet,
                revive=outgoing.revive,
            )
            delivery = warn_of_delay(store, context, target, delivery)
        if delivery.path == "revive":
            target = revive(store, config, target)
        if outgoing.sender.id == OPERATOR and not outgoing.quiet:
            apply_events(store, config, target, events.operator_wrote())
        deliveries.append(delivery)
        wakes = may_wake and not outgoing.quiet
        drafts.append(_draft(outgoing, target, chain, wakes=wakes, startable=startable))
    receipts = store.messages.append_all(drafts)
    for (target, outgoing), draft, receipt in zip(addressed, drafts, receipts, strict=True):
        # The target may yet end before it reads the message.
        if outgoing.revive and draft.wakes and (current := store.sessions.get(target.id)):
            apply_events(store, config, current, events.revival_asked(serial_of(receipt.id)))
    return [
        Sent(receipt.id, receipt.seq, receipt.stream, receipt.created_at, delivery)
        for receipt, delivery in zip(receipts, deliveries, strict=True)
    ]


def _draft(
    outgoing: OutgoingMessage, target: Session, chain: Chain, *, wakes: bool, startable: bool
) -> Draft:
    return Draft(
        inbox_of(target.id),
        outgoing.body,
        outgoing.sender,
        outgoing.thread_id,
        outgoing.reply_to,
        outgoing.no_reply,
        outgoing.kind,
        outgoing.request_id,
        wakes=wakes,
        chain=chain,
        meta=outgoing.meta,
        is_inert=not (startable or outgoing.request_id),
    )


def hop_of(store: Store, config: Config, outgoing: OutgoingMessage) -> Hop:
    """Count a message's hop for the loop guard. A quiet message wakes nobody, so it has none."""
    return Hop(Chain(), True) if outgoing.quiet else next_hop(store, config, outgoing.sender.id)


def ask(
    store: Store,
    context: Context,
    target: Session,
    outgoing: OutgoingMessage,
    *,
    delegated: bool = False,
) -> tuple[Request, Delivery]:
    """Store a request with its question, and tell the asker at once of any blocker."""
    id = store.requests.new_id()
    sent = deliver(store, context, target, evolve(outgoing, kind="request", request_id=id))
    asker = (outgoing.sender.id, outgoing.sender.label)
    question = (sent.id, sent.created_at, delegated)
    request = Request(id, *asker, target.id, target.name, *question, thread_id=outgoing.thread_id)
    store.requests.add(request)
    if sent.delivery is PAST_HOP_LIMIT:
        block_requests(store, context.config, [request], Why.PAST_HOP_LIMIT.about())
    target = find_session_or_operator(store, target.id) or target
    for blocker in blockers_to_report(target):
        block_requests(store, context.config, [request], blocker)
    return request, sent.delivery


def answer(
    store: Store,
    context: Context,
    request: Request,
    sender: Sender,
    text: str,
    meta: Meta | None = None,
    *,
    quiet: bool = False,
    failed: bool = False,
) -> Sent:
    """Store the answer in the thread of its question, and close the request."""
    if request.target_id == OPERATOR and store.approvals.get(request.id):
        raise MootError(
            "needs-verdict",
            f"{request.id} is an approval, which no answer settles. "
            f"Use `moot approve {request.id}` or `moot deny {request.id} [WHY]`.",
        )
    asker = find_session_or_operator(store, request.asker_id)
    if asker is None or request.status != "pending":
        raise already_closed(request)
    kind = "failure" if failed else "answer"
    outgoing = OutgoingMessage(
        sender, text, request.thread_id, kind=kind, request_id=request.id, quiet=quiet, meta=meta
    )
    sent = deliver(store, context, asker, outgoing)
    store.requests.close(request, "answered", sent.id, failed=failed)
    if request.target_id == OPERATOR:
        mark_question_read(store, request)
    return sent
