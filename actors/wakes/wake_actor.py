"""The actor of each session, which ends its waits, serves its Page, and has it woken."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import trio
from attrs import Factory, define, field, frozen

from ...storage.records import Mark, Request, SessionSnapshot
from ...storage.store import Store
from ..kernel.actor import Actor
from ..kernel.mailbox import Ask, Mailbox, Reply
from ..mail.backlog import compose_page
from ..mail.claims import Claimed, Claims, IsGone
from ..mail.page import Page, no_page
from ..sessions.state_changes import snapshot_of
from ..sessions.transaction_context import Context
from ..supervisor.deadlocks import Cycle, cycle_to_break, is_reported, report_deadlock
from ..supervisor.request_outcomes import Outcome, outcomes_of
from .actions import Notify, WakeDependencies, Waker
from .decision import Wake, decide_wake

T = TypeVar("T")


@frozen
class ReadPage(Ask[Page]):
    """A request for the Page. Without `reader_is_gone` it is a peek, which claims nothing."""

    reader_is_gone: IsGone | None
    only_to_wake: bool = False


@frozen
class _Waiting(Ask[T]):
    """An ask that may block. `on_check` is called after each turn that leaves it waiting."""

    on_check: Callable[[], None] = field(kw_only=True)


@frozen
class ArmPager(_Waiting[Page]):
    """A request for the Page, answered once there is a reason to wake."""

    reader_is_gone: IsGone
    in_turn: bool = False


@frozen
class AwaitOutcomes(_Waiting[tuple[list[Outcome], Mark]]):
    """A wait for the outcome of any of these requests."""

    request_ids: Sequence[str]
    reader_is_gone: IsGone | None  # None for an observer, whose wait claims nothing


class _Answer(NamedTuple):
    """The answer to one ask. `shown` is the mail that it hands to a reader."""

    reply: Reply[Any]
    value: object
    shown: tuple[Mark, ...] = ()
    reader_is_gone: IsGone | None = None


@define
class _Findings:
    """All that one turn of the actor has read. `claimed` grows with each answer."""

    snapshot: SessionSnapshot | None
    claimed: list[Mark]
    waits: Sequence[Request] = ()
    cycle: Cycle = ()
    has_new_deadlock: bool = False
    answers: list[_Answer] = Factory(list[_Answer])
    wake: Wake = None

    def answer(self, answer: _Answer) -> None:
        self.answers.append(answer)
        if answer.reader_is_gone:
            self.claimed += answer.shown


class WakeActor(Actor):
    """The actor that ends one session's waits and has it woken. Its key is the session's id."""

    def __init__(
        self, key: str, box: Mailbox, deps: WakeDependencies, claims: Claims, notify: Notify
    ) -> None:
        super().__init__(key, box)
        self._deps = deps
        self._claims = claims
        self._notify = notify
        self._waker = Waker(self, key, deps)
        self._last_waits: object = None

    async def act(self) -> None:
        context, claimed = self._deps.context(), self._claims.of(self.key)
        found = await self._deps.storage.read(lambda store: self._inspect(store, context, claimed))
        if claimed.by_holds and not _is_in_turn(found.snapshot):
            self._claims.end_holds(self.key)
        self._notify_possible_deadlock(found.waits)
        for answer in found.answers:
            if answer.reply.settled:  # the caller left during the read, so its mail is unclaimed
                self.mailbox.notify()
            elif answer.reader_is_gone:
                self._claims.add(self.key, answer.shown, answer.reader_is_gone)
            self.mailbox.answer(answer.reply, answer.value)
        for wait, _ in (*self.mailbox.waiting(ArmPager), *self.mailbox.waiting(AwaitOutcomes)):
            wait.on_check()
        self.act_again_in(self._claims.next_expiry(self.key) - trio.current_time())
        if found.has_new_deadlock:
            config, cycle = context.config, found.cycle
            await self._deps.storage.write(lambda store: report_deadlock(store, config, cycle))
            self.mailbox.notify()  # the wake is still due, whatever became of the cycle
        else:
            await self._waker.act(found.snapshot, found.wake, found.claimed)

    def _inspect(self, store: Store, context: Context, claimed: Claimed) -> _Findings:
        """Find the session's deadlock, the answers to its open asks, and its wake."""
        snapshot = snapshot_of(store, self.key)
        held = claimed.by_holds if _is_in_turn(snapshot) else []
        found = _Findings(snapshot, [*claimed.by_connections, *held])
        if snapshot and snapshot.is_asking and snapshot.is_asked:
            found.waits = store.requests.find_wait_cycle(self.key, context.open_waits.blocked)
            found.cycle = cycle_to_break(self.key, found.waits)
            found.has_new_deadlock = bool(found.cycle) and not is_reported(store, found.cycle)
        # In this order, so that an answer goes to the wait for it before anything else can show it.
        for wait, reply in self.mailbox.waiting(AwaitOutcomes):
            ids, is_observer = wait.request_ids, wait.reader_is_gone is None
            outcomes, shown = outcomes_of(store, self.key, ids, found.cycle, is_observer)
            if outcomes:
                found.answer(_Answer(reply, (outcomes, shown), (shown,), wait.reader_is_gone))
        self._find_pages(store, found)
        found.answers += [_Answer(reply, None) for reply in self.find_ended_waits(store)]
        found.wake = decide_wake(store, context, snapshot, found.claimed) if snapshot else None
        return found

    def _find_pages(self, store: Store, found: _Findings) -> None:
        """Answer the reads of the Page and the newest pager of each kind. Retire older pagers."""
        pagers = self.mailbox.waiting(ArmPager)
        in_turn = [(pager, reply) for pager, reply in pagers if pager.in_turn]
        lasting = [(pager, reply) for pager, reply in pagers if not pager.in_turn]
        for _, reply in in_turn[:-1] + lasting[:-1]:
            found.answer(_Answer(reply, no_page("retired")))
        for read, reply in self.mailbox.waiting(ReadPage):
            page = _compose_unclaimed_page(store, found, read.only_to_wake)
            page = page or no_page("shown" if found.snapshot else "ended")
            found.answer(_Answer(reply, page, page.receipt, read.reader_is_gone))
        for pager, reply in in_turn[-1:] + lasting[-1:]:
            if found.snapshot is None or found.snapshot.session.ended:
                found.answer(_Answer(reply, no_page("ended")))
            elif page := _compose_unclaimed_page(store, found, only_to_wake=True):
                found.answer(_Answer(reply, page, page.receipt, pager.reader_is_gone))

    def _notify_possible_deadlock(self, waits: Sequence[Request]) -> None:
        """Notify the targets of changed waits, since one of them may have a cycle to break."""
        own = [wait.id for wait in waits if wait.asker_id == self.key]
        waiting = (own, [reply for _, reply in self.mailbox.waiting(AwaitOutcomes)])
        if waiting != self._last_waits:
            self._last_waits = waiting
            for other in dict.fromkeys(wait.target_id for wait in waits):
                self._notify(other)


def _is_in_turn(snapshot: SessionSnapshot | None) -> bool:
    return snapshot is not None and snapshot.session.state != "awaiting"


def _compose_unclaimed_page(store: Store, found: _Findings, only_to_wake: bool) -> Page | None:
    """Return the Page, or None if the session is gone or `only_to_wake` finds no reason to."""
    if not (snapshot := found.snapshot):
        return None
    hidden = [*found.claimed, *(snapshot.run.claimed if snapshot.run else ())]
    if only_to_wake and not store.backlogs.oldest_waking_serial(snapshot.session.id, hidden):
        return None
    return compose_page(store, snapshot, hidden, wakes=only_to_wake)
