"""Decides whether a wait on requests is over, and with what."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from attrs import evolve, field, frozen

from ...storage.addresses import inbox_of
from ...storage.records import Mark, Meta, Request, RequestStatus, StoredBlocker
from ...storage.store import Store
from .blockers import ACCURATE, Blocker, Notice, Why, over_budget
from .deadlocks import Cycle, deadlock_notice

_BYTES_PER_RESULT = 1 << 20


@frozen
class Outcome:
    """How a wait on a request ended: with the answer, a notice, or neither if it was cancelled.

    `meta` is the answer's. With `failed`, the answer says why the request could not be done.
    """

    request_id: str
    status: RequestStatus
    answer: str | None = None
    notice: Notice | None = None
    meta: Meta = field(factory=Meta, hash=False)
    failed: bool = False


class _Ready(NamedTuple):
    """An outcome without its texts, and the ids of the messages that printing it hands over."""

    outcome: Outcome
    message_id: str = ""
    question_id: str = ""


def outcomes_of(
    store: Store, asker_id: str, ids: Sequence[str], cycle: Cycle, is_observer: bool = False
) -> tuple[list[Outcome], Mark]:
    """Return the outcomes that are ready, and the mail that printing them hands over.

    An observer gets no advisory notice and no deadlock, since the asker may yet get past those.
    """
    requests, blockers = store.requests.get_all(ids), store.requests.blockers(ids)
    for blocker in _queue_budget_blockers(store, requests.values()):
        blockers[blocker.request_id].append(blocker)
    advisories = [b for some in blockers.values() for b in some if b.reason not in ACCURATE]
    unread = store.messages.unread_by_recipients([blocker.message_id for blocker in advisories])
    if is_observer:
        unread, cycle = (), ()
    found = (_outcome(id, requests.get(id), blockers[id], unread, cycle, is_observer) for id in ids)
    ready = _as_many_as_fit(store, list(filter(None, found)))
    messages = store.messages.get_all({id for r in ready for id in (r.message_id, r.question_id)})
    outcomes: list[Outcome] = []
    for outcome, message_id, question_id in ready:
        if outcome.status == "answered":
            answer = messages.get(message_id)
            # A task keeps its answer when the message has gone, as with its asker.
            text = answer.body if answer else store.tasks.answer(outcome.request_id) or ""
            outcome = evolve(outcome, answer=text, meta=answer.meta if answer else Meta())
        elif outcome.notice and question_id:
            notice = evolve(outcome.notice, request=messages.get(question_id))
            outcome = evolve(outcome, notice=notice)
        outcomes.append(outcome)
    seqs = tuple(message.seq for message in messages.values())
    return outcomes, Mark(inbox_of(asker_id), seqs, awaited=True)


def _queue_budget_blockers(store: Store, requests: Collection[Request]) -> list[StoredBlocker]:
    """Return a blocker for each waiting task whose queue's budget is spent."""
    # Such a blocker is stored with only one task of each asker, but ends a wait on any.
    unheld = [request for request in requests if request.queue and not request.target_id]
    stops = store.queues.budget_stops({task.queue for task in unheld}) if unheld else {}
    details = {queue: over_budget("queue", queue, stop).detail for queue, stop in stops.items()}
    return [
        StoredBlocker(task.id, "over-budget", "", details[task.queue], "", "")
        for task in unheld
        if task.queue in stops
    ]


def _outcome(
    id: str,
    request: Request | None,
    blockers: Sequence[StoredBlocker],
    unread: Collection[str],
    cycle: Cycle,
    is_observer: bool,
) -> _Ready | None:
    """Return the outcome that ends a wait on one request, or None if the wait goes on."""
    if request is None:
        return _Ready(Outcome(id, "cancelled"))
    if request.status != "pending":
        was_deleted = request.status == "cancelled" and request.answer_id
        notice = Why.DELETED.about(request.target_name).notice_for(request) if was_deleted else None
        outcome = Outcome(id, request.status, notice=notice, failed=request.is_failed)
        return _Ready(outcome, request.answer_id)
    if request.target_id == request.asker_id and not is_observer:  # a member got its own task
        notice = deadlock_notice([request], Why.OWN_TASK.about(cause=request.id))
        return _Ready(Outcome(id, "pending", notice=notice), question_id=request.message_id)
    for stored in sorted(blockers, key=lambda stored: stored.reason not in ACCURATE):
        blocker = Blocker(stored.reason, stored.detail, stored.cause)
        if blocker.reason == "deadlock":
            if cycle and (cycle[0].id, cycle[-1].id) == (id, blocker.cause):
                outcome = Outcome(id, "pending", notice=deadlock_notice(cycle, blocker))
                return _Ready(outcome, stored.message_id, cycle[-1].message_id)
        elif blocker.reason in ACCURATE or stored.message_id in unread:
            outcome = Outcome(id, "pending", notice=blocker.notice_for(request))
            return _Ready(outcome, stored.message_id)
    return None


def _as_many_as_fit(store: Store, ready: list[_Ready]) -> list[_Ready]:
    """Return the first outcomes whose answers fit in one result. The caller asks for the rest."""
    sizes = store.messages.sizes([r.message_id for r in ready]) if len(ready) > 1 else {}
    size = 0
    for count, (_, message_id, _) in enumerate(ready, start=1):
        size += sizes.get(message_id, 0)
        if size > _BYTES_PER_RESULT:
            return ready[:count]
    return ready
