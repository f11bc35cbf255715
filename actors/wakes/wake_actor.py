"""One actor for each session: it ends its waits, serves its Page, and has it woken."""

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
from ..sessions.context import Context
from ..sessions.state_changes import snapshot_of
from ..supervisor.deadlocks import Cycle, cycle_to_break, is_reported, report_deadlock
from ..supervisor.request_outcomes import Outcome, outcomes_of
from .decision import Wake, decide_wake
from .waker import WakeDependencies, Waker

T = TypeVar("T")


@frozen
class ReadPage(Ask[Page]):
    """Without `reader_is_gone` it is only a look, which claims nothing."""

    reader_is_gone: IsGone | None
    only_to_wake: bool = False


@frozen
class _Waiting(Ask[T]):
    """`on_look` hears of each look that has found nothing for it."""

    on_look: Callable[[], None] = field(kw_only=True)


@frozen
class ArmPager(_Waiting[Page]):
    """Asks for the Page, once there is a reason to wake."""

    reader_is_gone: IsGone
    in_turn: bool = False


@frozen
class AwaitOutcomes(_Waiting[tuple[list[Outcome], Mark]]):
    """Asks for the outcomes of some requests, once at least one has any.

    Without `reader_is_gone` it is an onlooker's wait, which claims nothing.
    """

    request_ids: Sequence[str]
    reader_is_gone: IsGone | None


class _Answer(NamedTuple):
    """`shown` is the mail that it hands to a reader."""

    reply: Reply[Any]
    value: object
    shown: tuple[Mark, ...] = ()
    reader_is_gone: IsGone | None = None


@define
class _Look:
    """All that one turn finds in one snapshot. `claimed` grows with each answer."""

    standing: SessionSnapshot | None
    claimed: list[Mark]
    waits: Sequence[Request] = ()
    cycle: Cycle = ()
    is_unreported: bool = False
    answers: list[_Answer] = Factory(list[_Answer])
    wake: Wake = None

    def answer(self, answer: _Answer) -> None:
        self.answers.append(answer)
        if answer.reader_is_gone:
            self.claimed += answer.shown


class WakeActor(Actor):
    def __init__(
        self,
        key: str,
        mailbox: Mailbox,
        means: WakeDependencies,
        claims: Claims,
        nudge: Callable[[str], None],
    ) -> None:
        super().__init__(key, mailbox)
        self._means = means
        self._claims = claims
        self._nudge = nudge
        self._waker = Waker(self, means)
        self._last_waits: object = None

    async def act(self) -> None:
        context, claimed = self._means.conditions(), self._claims.of(self.key)
        look = await self._means.storage.read(lambda store: self._look(store, context, claimed))
        if claimed.by_holds and not _is_in_a_turn(look.standing):
            self._claims.end_holds(self.key)
        self._alert_those_in_a_cycle(look.waits)
        for answer in look.answers:
            self._give(answer)
        for wait, _ in (*self.mailbox.waiting(ArmPager), *self.mailbox.waiting(AwaitOutcomes)):
            wait.on_look()
        self.act_again_in(self._claims.next_expiry(self.key) - trio.current_time())
        if look.is_unreported:
            await self._means.storage.write(
                lambda store: report_deadlock(store, context.config, look.cycle)
            )
            self.mailbox.notify()  # its wake is still to be seen to, whatever became of the cycle
        else:
            await self._waker.do_what_is_due(look.standing, look.wake, look.claimed)

    def _look(self, store: Store, context: Context, claimed: Claimed) -> _Look:
        standing = snapshot_of(store, self.key)
        held = claimed.by_holds if _is_in_a_turn(standing) else []
        look = _Look(standing, [*claimed.by_connections, *held])
        if standing and standing.is_asking and standing.is_asked:
            look.waits = store.requests.waits_around(self.key, context.open_waits.blocked)
            look.cycle = cycle_to_break(self.key, look.waits)
            look.is_unreported = bool(look.cycle) and not is_reported(store, look.cycle)
        # In this order, so that an answer goes to the wait for it before anything else can show it.
        for wait, reply in self.mailbox.waiting(AwaitOutcomes):
            ids, looks_on = wait.request_ids, wait.reader_is_gone is None
            outcomes, shown = outcomes_of(store, self.key, ids, look.cycle, looks_on)
            if outcomes:
                look.answer(_Answer(reply, (outcomes, shown), (shown,), wait.reader_is_gone))
        self._find_pages(store, look)
        look.answers += [_Answer(reply, None) for reply in self.find_ended_waits(store)]
        look.wake = decide_wake(store, context, standing, look.claimed) if standing else None
        return look

    def _find_pages(self, store: Store, look: _Look) -> None:
        pagers = self.mailbox.waiting(ArmPager)
        in_turn = [(pager, reply) for pager, reply in pagers if pager.in_turn]
        lasting = [(pager, reply) for pager, reply in pagers if not pager.in_turn]
        for _, reply in in_turn[:-1] + lasting[:-1]:
            look.answer(_Answer(reply, no_page("retired")))
        for read, reply in self.mailbox.waiting(ReadPage):
            page = _page(store, look, read.only_to_wake)
            page = page or no_page("shown" if look.standing else "ended")
            look.answer(_Answer(reply, page, page.receipt, read.reader_is_gone))
        for pager, reply in in_turn[-1:] + lasting[-1:]:
            if look.standing is None or look.standing.session.ended:
                look.answer(_Answer(reply, no_page("ended")))
            elif page := _page(store, look, only_to_wake=True):
                look.answer(_Answer(reply, page, page.receipt, pager.reader_is_gone))

    def _give(self, answer: _Answer) -> None:
        if answer.reply.settled:  # its caller left during the look, so the mail is free after all
            self.mailbox.notify()
        elif answer.reader_is_gone:
            self._claims.add(self.key, answer.shown, answer.reader_is_gone)
        self.mailbox.answer(answer.reply, answer.value)

    def _alert_those_in_a_cycle(self, waits: Sequence[Request]) -> None:
        """A wait of this session's may close a cycle that another has to break."""
        own = [wait.id for wait in waits if wait.asker_id == self.key]
        waiting = (own, [reply for _, reply in self.mailbox.waiting(AwaitOutcomes)])
        if waiting != self._last_waits:
            self._last_waits = waiting
            for other in dict.fromkeys(wait.target_id for wait in waits):
                self._nudge(other)


def _is_in_a_turn(standing: SessionSnapshot | None) -> bool:
    return standing is not None and standing.session.state != "awaiting"


def _page(store: Store, look: _Look, only_to_wake: bool) -> Page | None:
    if not (standing := look.standing):
        return None
    hidden = [*look.claimed, *(standing.run.claimed if standing.run else ())]
    if only_to_wake and not store.backlogs.oldest_waking_serial(standing.session.id, hidden):
        return None
    return compose_page(store, standing, hidden, wakes=only_to_wake)
