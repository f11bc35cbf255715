"""The one place that decides whether a session is woken, and how. It only reads."""

from collections.abc import Sequence

from attrs import frozen

from ...storage.addresses import message_id
from ...storage.database import first_serial_at, time_of
from ...storage.records import Mark, Request, Session, SessionSnapshot, seen_from
from ...storage.store import Store
from ..base.limits import BURST_SECONDS
from ..mail.backlog import oldest_undelivered_waking_mail, oldest_waking_mail
from ..mail.page_entries import hint_for
from ..sessions.context import Context
from ..supervisor.blockers import why_host_is_unavailable
from ..supervisor.reminders import neglected_requests

# Mail that is younger than this found its reader idle, and wakes it at once.
_SHORTEST_BURST_SECONDS = 2
_PAUSE_SECONDS = 1.5
_LEAST_WAIT_SECONDS = 0.01  # a shorter one could be lost in the rounding of the clock


@frozen
class Start:
    """It gets a run now."""


@frozen
class WaitInLine:
    """It gets a run once one of its siblings makes room."""


@frozen
class WaitForBurst:
    """It gets a run once the mail that is still arriving has paused."""

    seconds: float


@frozen
class BlockedByBudget:
    """It would get a run, but the budget of this meter is spent."""

    meter_id: str


@frozen
class Remind:
    """It is idle, owes these answers, and has no other mail that would wake it."""

    requests: list[Request]


@frozen
class Hint:
    """It is live, so it can only be told of mail. Each number is a serial, or 0 for none.

    `unheard` is the oldest reason to wake that no blocked call of its own is about to get.
    """

    unread: int
    unheard: int
    newest: int
    text: str


Wake = Start | WaitInLine | WaitForBurst | BlockedByBudget | Remind | Hint | None


def decide_wake(
    store: Store, context: Context, standing: SessionSnapshot, claimed: Sequence[Mark]
) -> Wake:
    """`claimed` is the mail that a reader already has, which is no reason to wake."""
    session, run = standing.session, standing.run
    if session.state not in ("awaiting", "working") or session.retry_at:
        return None
    if not context.can_start(session):  # only its own pager can wake it
        return None
    if session.unreachable or (
        session.host and why_host_is_unavailable(store, session.host, session.project)
    ):
        return None
    if run or session.state == "working":
        hidden = [*claimed, *(run.claimed if run else ())]
        return None if session.mode == "headless" else _hint(store, context, standing, hidden)
    if session.over_budget or (session.is_in_a_slot and not _has_its_slot(store, session)):
        return None
    reason = (
        0
        if session.must_run
        else oldest_undelivered_waking_mail(store, context.open_waits, session, claimed)
    )
    if session.must_run or reason:
        if standing.some_budget_is_spent and (spent := store.meters.spent_above(session)):
            return BlockedByBudget(spent)
        if context.must_wait_in_line(store, session):
            return WaitInLine()
        seconds = burst_delay(store, session, claimed, reason)
        return WaitForBurst(seconds) if seconds else Start()
    # A session that waits for an answer of its own gets no reminder when its run ends. If that
    # wait then ends without waking it, it is reminded here.
    if standing.is_asked and session.mode == "headless":
        owed = neglected_requests(store, context.open_waits, session, only_read=False)
        if owed and not oldest_waking_mail(store, session):
            return Remind(owed)
    return None


def _has_its_slot(store: Store, worker: Session) -> bool:
    """Whether a queue's worktree is this worker's to edit now, and is not in use by a job."""
    slot = store.slots.of_worker(worker.id)
    return slot is not None and slot.stage == "working"


def hint_text(store: Store, session: Session, reason: int) -> str:
    """A reason without a message is a change of a room's context."""
    if not reason:
        return ""
    message = store.messages.get(message_id(reason), clip=1)
    return hint_for(message and seen_from(session.project, message))


def _hint(
    store: Store, context: Context, standing: SessionSnapshot, hidden: Sequence[Mark]
) -> Hint:
    session = standing.session
    unread = oldest_waking_mail(store, session, hidden)
    unheard = unread and oldest_undelivered_waking_mail(store, context.open_waits, session, hidden)
    text = hint_text(store, session, unread if session.must_interrupt else unheard)
    return Hint(unread, unheard, store.last_serial(), text)


def burst_delay(store: Store, session: Session, hidden: Sequence[Mark], oldest: int) -> float:
    """Return the seconds to wait while mail is still arriving, so that one turn takes it all, or 0.

    `oldest` is the serial of the first reason to wake.
    """
    now = store.now
    age = now - time_of(oldest)
    is_urgent = session.must_run or session.must_interrupt
    if is_urgent or not _SHORTEST_BURST_SECONDS <= age < BURST_SECONDS:
        return 0
    recent = store.backlogs.oldest_waking_serial(
        session.id, hidden, first_serial_at(now - _PAUSE_SECONDS)
    )
    if not recent:
        return 0
    until_a_pause = time_of(recent) + _PAUSE_SECONDS - now
    return max(_LEAST_WAIT_SECONDS, min(until_a_pause, _PAUSE_SECONDS, BURST_SECONDS - age))
