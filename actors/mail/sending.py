"""Stores a direct message, with its delivery path and the loop guard."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ...storage.addresses import OPERATOR, inbox_of, serial_of
from ...storage.errors import MootError
from ...storage.project_names import in_text
from ...storage.records import (
    Chain,
    Draft,
    Meta,
    Receipt,
    Request,
    Run,
    Sender,
    Session,
    StoredKind,
)
from ...storage.requests import already_closed
from ...storage.store import Store
from ..config.settings import Config
from ..sessions import events
from ..sessions.context import Context
from ..sessions.state_changes import apply_events, find_session_or_operator, revive
from ..supervisor.blockers import Why, over_budget
from ..supervisor.loop_guard import Hop, next_hop
from ..supervisor.notices import block_requests, report_existing_blockers
from .backlog import mark_question_read
from .delivery_paths import PAST_HOP_LIMIT, WAITING_IN_LINE, Delivery, backing_off, plan_delivery


@frozen
class Sent(Receipt):
    """Where a direct message was stored, and how it will reach its reader."""

    delivery: Delivery


@frozen
class OutgoingMessage:
    """A direct message before it has a recipient. `hop` is there if it was counted earlier."""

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


def deliver(store: Store, context: Context, target: Session, letter: OutgoingMessage) -> Sent:
    """It may change the target, so a caller who goes on with that has to fetch it again."""
    return deliver_each(store, context, [(target, letter)])[0]


def deliver_each(
    store: Store, context: Context, post: Sequence[tuple[Session, OutgoingMessage]]
) -> list[Sent]:
    """Like `deliver`, with shared statements. A target that a letter changes may get no other."""
    config = context.config
    runs = store.runs.of_each({target.id for target, _ in post} - {OPERATOR})
    deliveries: list[Delivery] = []
    drafts: list[Draft] = []
    for target, letter in post:
        chain, may_wake = letter.hop or hop_of(store, config, letter)
        startable = context.can_start(target)
        delivery = PAST_HOP_LIMIT
        if may_wake:
            delivery = _delivery(store, context, target, runs.get(target.id), letter, startable)
        if delivery.path == "revive":
            target = revive(store, config, target)
        if letter.sender.id == OPERATOR and not letter.quiet:
            apply_events(store, config, target, events.OperatorWrote())
        deliveries.append(delivery)
        drafts.append(
            Draft(
                inbox_of(target.id),
                letter.body,
                letter.sender,
                letter.thread_id,
                letter.reply_to,
                letter.no_reply,
                letter.kind,
                letter.request_id,
                wakes=may_wake and not letter.quiet,
                chain=chain,
                meta=letter.meta,
                is_inert=not (startable or letter.request_id),
            )
        )
    receipts = store.messages.append_all(drafts)
    for (target, letter), draft, receipt in zip(post, drafts, receipts, strict=True):
        # It may yet end before it reads the message.
        if letter.revive and draft.wakes and (current := store.sessions.get(target.id)):
            apply_events(store, config, current, events.RevivalAsked(serial_of(receipt.id)))
    return [
        Sent(receipt.id, receipt.seq, receipt.stream, receipt.created_at, delivery)
        for receipt, delivery in zip(receipts, deliveries, strict=True)
    ]


def hop_of(store: Store, config: Config, letter: OutgoingMessage) -> Hop:
    return Hop(Chain(), True) if letter.quiet else next_hop(store, config, letter.sender.id)


def ask(
    store: Store,
    context: Context,
    target: Session,
    letter: OutgoingMessage,
    *,
    delegated: bool = False,
) -> tuple[Request, Delivery]:
    """Stores a request with its question. The asker hears at once of anything in its way."""
    id = store.requests.new_id()
    sent = deliver(store, context, target, evolve(letter, kind="request", request_id=id))
    asker = (letter.sender.id, letter.sender.label)
    question = (sent.id, sent.created_at, delegated)
    request = Request(id, *asker, target.id, target.name, *question, thread_id=letter.thread_id)
    store.requests.add(request)
    if sent.delivery is PAST_HOP_LIMIT:
        block_requests(store, context.config, [request], Why.PAST_HOP_LIMIT.about())
    report_existing_blockers(
        store, context.config, request, find_session_or_operator(store, target.id) or target
    )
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
    """Stores the answer in the thread of its question, and closes the request."""
    if request.target_id == OPERATOR and store.approvals.get(request.id):
        raise MootError(
            "needs-verdict",
            f"{request.id} is an approval, which no answer settles. "
            f"Use `moot approve {request.id}` or `moot deny {request.id} [WHY]`.",
        )
    asker = find_session_or_operator(store, request.asker_id)
    if asker is None or request.status != "pending":
        raise already_closed(request)
    letter = OutgoingMessage(
        sender,
        text,
        request.thread_id,
        kind="failure" if failed else "answer",
        request_id=request.id,
        quiet=quiet,
        meta=meta,
    )
    sent = deliver(store, context, asker, letter)
    store.requests.close(request, "answered", sent.id, failed=failed)
    if request.target_id == OPERATOR:
        mark_question_read(store, request)
    return sent


def _delivery(
    store: Store,
    context: Context,
    target: Session,
    run: Run | None,
    letter: OutgoingMessage,
    startable: bool,
) -> Delivery:
    delivery = plan_delivery(
        target,
        run,
        listening=context.open_waits.is_listening(target),
        startable=startable,
        quiet=letter.quiet,
        revive=letter.revive,
    )
    if delivery.path in ("wake", "revive") and (spent := store.meters.spent_above(target)):
        return evolve(delivery, warning=over_budget("session", target.name, spent).detail)
    if target.unreachable and delivery.path in ("wake", "terminal", "next-read"):
        why = f"{in_text(target.name)} cannot be reached for now: {target.unreachable}."
        return evolve(delivery, warning=why)
    if delivery.path == "wake" and target.retry_at:
        return backing_off(target, store.wall_time)
    if delivery.path == "wake" and context.must_wait_in_line(store, target):
        return WAITING_IN_LINE
    return delivery
