"""Decides whether a session is woken, and how. This module stores nothing.

A stored message is a promised wake. No wake is ever queued: `decide_wake` derives it from unread
mail and the session's row, after each commit that concerns the session and again at start-up. So a
crash loses no wake, and asking twice starts no second run. `actions.py` carries the decision out.

An idle session gets a *run*, whose prompt is its Page. Mail that a reader has claimed, or that an
open wait is about to deliver, needs none. If its parent has `max_running` children running, the
session waits in *line*, as it does if live runs may use up its budget (`sessions/budget_gate.py`).
If its mail piled up during the last turn and more is still arriving, it waits for that *burst* to
pause, so that one turn handles it all. An idle session that has no mail but owes an answer gets a
*reminder*, which is a message and so wakes it in the usual way.

A session that is already working cannot get a second run. A headless one is woken after its run
ends. Any other gets a *hint*, a line that tells it to read its Page, paced by `HintPacer`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import trio
from attrs import define, frozen

from ...storage.addresses import message_id
from ...storage.database import first_serial_at, time_of
from ...storage.records import BudgetStop, Mark, Request, Session, SessionSnapshot, seen_from
from ...storage.store import Store
from ...storage.usage import meter_id
from ..base.backoff import IGNORED_HINT
from ..base.limits import BURST_SECONDS
from ..mail.backlog import oldest_undelivered_waking_mail, oldest_waking_mail
from ..mail.page_entries import hint_for
from ..sessions import events
from ..sessions.budget_gate import BudgetLine, find_line, find_stop
from ..sessions.transaction_context import Context
from ..supervisor.blockers import why_host_is_unavailable
from ..supervisor.reminders import neglected_requests

# Mail that is younger than this found its reader idle, and wakes it at once.
_SHORTEST_BURST_SECONDS = 2
_BURST_PAUSE_SECONDS = 1.5
_LEAST_WAIT_SECONDS = 0.01  # a shorter one could be lost in the rounding of the clock


@frozen
class Start:
    """Start a run now."""


@frozen
class WaitInLine:
    """Start a run once a sibling makes room."""


@frozen
class WaitForBurst:
    """Start a run once the mail that is still arriving has paused."""

    seconds: float


@frozen
class BlockedByBudget:
    """Start no run, and store this stop. None lifts the session's stop."""

    stop: BudgetStop | None


@frozen
class ReturnTask:
    """Give a member's task back to its queue, whose budget is spent."""

    queue: str


@frozen
class Remind:
    """Remind an idle session, which has no mail that would wake it, of these requests."""

    requests: list[Request]


@frozen
class Hint:
    """Tell a working session of its mail. Each number is a serial, or 0 for none."""

    unread: int  # the oldest waking mail
    undelivered: int  # the oldest waking mail that no open wait will deliver
    newest: int
    text: str


ToStore = Start | BlockedByBudget | ReturnTask | Remind
Wake = ToStore | WaitInLine | BudgetLine | WaitForBurst | Hint | None


def decide_wake(
    store: Store, context: Context, snapshot: SessionSnapshot, claimed: Sequence[Mark]
) -> Wake:
    """Return how to wake a session now, or None. `claimed` mail is no reason to wake."""
    session, run = snapshot.session, snapshot.run
    if session.state not in ("awaiting", "working") or session.retry_at:
        return None
    if not context.can_start(session):  # only its own pager can wake it
        return None
    host = session.host
    if session.unreachable or (host and why_host_is_unavailable(store, host, session.project)):
        return None
    if run or session.state == "working":
        if session.mode == "headless":
            return None
        return _decide_hint(store, context, session, [*claimed, *(run.claimed if run else ())])
    if session.unreported:  # its profile or the budget may have changed
        stop = find_stop(context.config, store.meters.with_budgets_above(session), [session])
        return None if stop == session.budget_stop else BlockedByBudget(stop)
    if session.over_budget or (session.is_in_a_slot and not _has_its_slot(store, session)):
        return None
    oldest = 0
    if not session.must_run:
        oldest = oldest_undelivered_waking_mail(store, context.open_waits, session, claimed)
    if session.must_run or oldest:
        if snapshot.may_have_a_budget and (delay := _decide_by_budgets(store, context, snapshot)):
            return delay
        if context.must_wait_in_line(store, session):
            return WaitInLine()
        seconds = burst_delay(store, session, claimed, oldest)
        return WaitForBurst(seconds) if seconds else Start()
    # A session that waits for an answer of its own gets no reminder when its run ends. If that
    # wait then ends without waking it, it is reminded here.
    if snapshot.is_asked and session.mode == "headless":
        owed = neglected_requests(store, context.open_waits, session, only_read=False)
        if owed and not oldest_waking_mail(store, session):
            return Remind(owed)
    return None


def _decide_by_budgets(store: Store, context: Context, snapshot: SessionSnapshot) -> Wake:
    """Return what the budgets require in place of a start, or None if they allow one."""
    session = snapshot.session
    meters = store.meters.with_budgets_above(session)
    if stop := find_stop(context.config, meters, [session]):
        return BlockedByBudget(stop)
    if snapshot.is_asked and (queue := store.queues.served_by(session.id)):
        served = store.meters.get(meter_id("queue", queue))
        if served.is_spent and session.mode != "interactive":
            return ReturnTask(queue)
        meters += [served] if served.budget and served not in meters else []
    return find_line(store, context, meters, session)


def _has_its_slot(store: Store, worker: Session) -> bool:
    """Return whether a worker may edit its queue's worktree now, because no job is using it."""
    slot = store.slots.of_worker(worker.id)
    return slot is not None and slot.stage == "working"


def hint_text(store: Store, session: Session, serial: int) -> str:
    """Return the hint for the message or the change of context with this serial, or "" for 0."""
    if not serial:
        return ""
    message = store.messages.get(message_id(serial), clip=1)
    return hint_for(message and seen_from(session.project, message))


def _decide_hint(store: Store, context: Context, session: Session, hidden: Sequence[Mark]) -> Hint:
    unread = oldest_waking_mail(store, session, hidden)
    waits = context.open_waits
    undelivered = unread and oldest_undelivered_waking_mail(store, waits, session, hidden)
    text = hint_text(store, session, unread if session.must_interrupt else undelivered)
    return Hint(unread, undelivered, store.last_serial(), text)


def burst_delay(store: Store, session: Session, hidden: Sequence[Mark], oldest: int) -> float:
    """Return the seconds to wait for a burst that began at the serial `oldest` to pause, or 0."""
    now = store.now
    age = now - time_of(oldest)
    is_urgent = session.must_run or session.must_interrupt
    if is_urgent or not _SHORTEST_BURST_SECONDS <= age < BURST_SECONDS:
        return 0
    since = first_serial_at(now - _BURST_PAUSE_SECONDS)
    recent = store.backlogs.oldest_waking_serial(session.id, hidden, since)
    if not recent:
        return 0
    until_pause = time_of(recent) + _BURST_PAUSE_SECONDS - now
    return max(_LEAST_WAIT_SECONDS, min(until_pause, _BURST_PAUSE_SECONDS, BURST_SECONDS - age))


class HintStep(NamedTuple):
    """Whether to send the hint now, and the event to store for the session."""

    should_send: bool = False
    event: events.Event | None = None


@define
class HintPacer:
    """The pacer of a working agent's hints: one at a time, and only a few if it ignores them."""

    _covered_serial: int | None = None  # the newest serial when the outstanding hint was sent
    _deadline: float = 0  # when that hint counts as ignored

    def reset(self) -> None:
        """Forget the outstanding hint."""
        self._covered_serial, self._deadline = None, 0

    @property
    def seconds_until_ignored(self) -> float:
        return max(0, self._deadline - trio.current_time()) if self._deadline else 0

    def next_step(self, session: Session, hint: Hint) -> HintStep:
        """Decide whether to send a hint, keep waiting, or count the last hint as ignored."""
        covered = self._covered_serial
        was_heeded = not hint.unread or (covered is not None and hint.unread > covered)
        if was_heeded:
            self.reset()
        if session.must_interrupt and hint.unread:
            return self._send(hint, IGNORED_HINT[0], events.hints_reset())
        if session.must_interrupt or (was_heeded and session.ignored_hints):
            return HintStep(event=events.hints_reset())
        if not hint.undelivered or session.ignored_hints >= len(IGNORED_HINT):
            return HintStep()
        if self._covered_serial is None:
            return self._send(hint, IGNORED_HINT[session.ignored_hints])
        if self.seconds_until_ignored:
            return HintStep()
        self.reset()
        return HintStep(event=events.hint_ignored())

    def _send(self, hint: Hint, timeout: float, event: events.Event | None = None) -> HintStep:
        self._covered_serial, self._deadline = hint.newest, trio.current_time() + timeout
        return HintStep(should_send=True, event=event)
