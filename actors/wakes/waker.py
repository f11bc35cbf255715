"""The half of a session's actor that starts, stops and hints. It works from stored state alone."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from attrs import evolve, frozen

from ...storage.records import Mark, Run, Session, SessionSnapshot
from ...storage.store import Store
from ..config.settings import seconds
from ..kernel.actor import Actor
from ..mail.backlog import with_whole_bodies
from ..mail.page import Page, no_page
from ..sessions import events
from ..sessions.context import Context
from ..sessions.lifecycle import STOPPING, Exit
from ..sessions.stalls import StallDetector
from ..sessions.state_changes import apply_events, end_unless_revived, set_run_intent
from ..supervisor.last_contact import LastContact
from ..supervisor.process_watcher import ProcessWatcher
from ..supervisor.reminders import remind
from ..writer.storage import Storage
from . import reachability
from .decision import (
    BlockedByBudget,
    Hint,
    Remind,
    Start,
    WaitForBurst,
    WaitInLine,
    Wake,
    decide_wake,
)
from .hint_pacer import HintPacer
from .runs import StartedRun, begin_run, hint_via_host, settle_run


class LiveRuns(Protocol):
    """Whoever carries runs out. It nudges a session when its run has ended."""

    def start(self, session: Session, run: Run, page: Page) -> None: ...

    def exit_of(self, session: Session, run: Run) -> Exit | None: ...

    def time_left(self, run: Run, allowed: float) -> float: ...

    def stop(self, run: Run) -> None: ...

    def forget(self, run: Run) -> None: ...

    def hint(self, session: Session, text: str, *, interrupt: bool) -> None: ...


class WakeLines:
    """The sessions that wait for a sibling to make room, in one line for each parent.

    Only the first in a line is notified. This is a cache, which the sweep fills again at a start.
    """

    def __init__(self, nudge: Callable[[str], None]) -> None:
        self._nudge = nudge
        self._lines: dict[str, dict[str, None]] = {}
        self._parents: dict[str, str] = {}

    def join(self, session_id: str, parent_id: str) -> None:
        if self._parents.get(session_id) != parent_id:
            self.leave(session_id)
            self._parents[session_id] = parent_id
            self._lines.setdefault(parent_id, {})[session_id] = None
            if len(self._lines[parent_id]) == 1:  # room may have been made since its look
                self._nudge(session_id)

    def leave(self, session_id: str) -> None:
        if (parent_id := self._parents.pop(session_id, None)) is not None:
            del self._lines[parent_id][session_id]
            self.call_next(parent_id)

    def call_next(self, parent_id: str) -> None:
        if line := self._lines.get(parent_id):
            self._nudge(next(iter(line)))
        else:
            self._lines.pop(parent_id, None)


@frozen
class WakeDependencies:
    """What it takes to wake a session."""

    storage: Storage
    conditions: Callable[[], Context]
    runs: LiveRuns
    processes: ProcessWatcher
    stalls: StallDetector
    contacts: LastContact
    lines: WakeLines
    new_id: Callable[[], str]
    is_embedded: bool


class Waker:
    def __init__(self, actor: Actor, means: WakeDependencies) -> None:
        self._actor = actor
        self._id = actor.key
        self._means = means
        self._hinter = HintPacer()
        self._hinted_run = 0

    async def do_what_is_due(
        self, standing: SessionSnapshot | None, wake: Wake, claimed: Sequence[Mark]
    ) -> None:
        """Commits at most one change a turn: the news of that commit brings the next turn."""
        means = self._means
        if standing is None:
            means.processes.watch(self._id, 0, 0)
            means.stalls.forget(self._id)
            means.contacts.forget(self._id)
            means.lines.leave(self._id)
            means.lines.call_next(self._id)  # its children have passed to another parent
            return
        now, session, run = means.conditions(), standing.session, standing.run
        pid = session.pid if now.is_local(session.machine) else 0
        means.processes.watch(self._id, pid, session.pid_born)
        means.stalls.watch_log_if_stalled(session)
        if session.state == "needs-input" or session.runs != self._hinted_run:
            self._hinter.reset()  # whatever was hinted could not be typed, or is past
            self._hinted_run = session.runs
        if reachability.may_be_unreachable(now, standing) and await self._see_to_its_reach(session):
            return
        if run and await self._tend_run(session, run):
            wake = None
        elif means.processes.has_died(self._id, pid, session.pid_born):
            await means.storage.write(self._lose_process)
        elif isinstance(wake, Hint):
            await self._hint(session, run, wake)
        elif isinstance(wake, Start | BlockedByBudget | Remind):
            wake, begun = await means.storage.write(lambda store: self._wake(store, claimed))
            if begun and now.is_local(begun.run.machine):
                means.runs.start(*begun)
        if isinstance(wake, WaitForBurst):
            self._actor.act_again_in(wake.seconds)
        self._keep_its_place_in_line(session, wake)

    async def _see_to_its_reach(self, session: Session) -> bool:
        """True if that took a write."""
        means = self._means

        def next_step(store: Store) -> reachability.Step | None:
            return reachability.next_step(store, means.conditions(), means.contacts, self._id)

        if not session.host:
            means.contacts.watch_lease(self._id, has_lapsed=bool(session.unreachable))
        if not await means.storage.read(next_step):
            return False
        await means.storage.write(lambda store: (step := next_step(store)) and step())
        self._actor.mailbox.notify()  # a timer that is set is no news for the session
        return True

    async def _tend_run(self, session: Session, run: Run) -> bool:
        """True if the run is over or on its way out."""
        means = self._means
        if exit := means.runs.exit_of(session, run):
            await means.storage.write(
                lambda store: settle_run(store, means.conditions(), self._id, run.id, exit)
            )
            means.runs.forget(run)
            return True
        if run.intent in STOPPING:
            means.runs.stop(run)
            return True
        allowed = session.run_timeout or seconds(means.conditions().config.sessions.run_timeout)
        if allowed and session.mode != "interactive":
            left = means.runs.time_left(run, allowed)
            if left <= 0:
                await means.storage.write(
                    lambda store: set_run_intent(store, store.runs.of(self._id), "timeout")
                )
                return True
            self._actor.act_again_in(left)
        return False

    def _wake(self, store: Store, claimed: Sequence[Mark]) -> tuple[Wake, StartedRun | None]:
        """Decides again, since other commits may have come first."""
        context, standing = self._means.conditions(), store.sessions.snapshot(self._id)
        wake = decide_wake(store, context, standing, claimed) if standing else None
        if standing and isinstance(wake, Start):
            begun = begin_run(store, context, standing, self._means.new_id(), claimed)
            return wake, begun._replace(page=self._page_for_the_launcher(store, context, begun))
        if standing and isinstance(wake, BlockedByBudget):
            apply_events(store, context.config, standing.session, events.OverBudget(wake.meter_id))
        if standing and isinstance(wake, Remind):
            remind(store, context.config, standing.session, wake.requests)
        return wake, None

    def _page_for_the_launcher(self, store: Store, context: Context, begun: StartedRun) -> Page:
        """Whole bodies may take megabytes, and only an embedding program has a use for them."""
        if self._means.is_embedded and context.is_local(begun.run.machine):
            return with_whole_bodies(store, begun.page, begun.session.project)
        return evolve(no_page("shown"), text=begun.page.text)

    async def _hint(self, session: Session, run: Run | None, hint: Hint) -> None:
        means, interrupt = self._means, session.must_interrupt
        step = self._hinter.next_step(session, hint)
        if step.gives_it and run and not means.conditions().is_local(run.machine):
            await means.storage.write(
                partial(hint_via_host, session_id=self._id, interrupt=interrupt)
            )
        elif step.gives_it:
            means.runs.hint(session, hint.text, interrupt=interrupt)
        if patience := self._hinter.seconds_until_ignored:
            self._actor.act_again_in(patience)
        if event := step.event:
            await means.storage.write(lambda store: self._record(store, event))

    def _lose_process(self, store: Store) -> None:
        session = store.sessions.get(self._id)
        if session and self._means.processes.has_died(self._id, session.pid, session.pid_born):
            end_unless_revived(store, self._means.conditions(), session, events.ProcessDied())

    def _record(self, store: Store, event: events.Event) -> None:
        if session := store.sessions.get(self._id):
            apply_events(store, self._means.conditions().config, session, event)

    def _keep_its_place_in_line(self, session: Session, wake: Wake) -> None:
        lines = self._means.lines
        if isinstance(wake, WaitInLine):
            lines.join(self._id, session.parent_id)
        elif session.spawned:  # it may have made room, by ending its run or by blocking
            lines.leave(self._id)
            lines.call_next(session.parent_id)
