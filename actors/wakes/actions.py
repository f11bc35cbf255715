"""Carries out a session's wake: starts and stops its runs, and sends its hints."""

from collections.abc import Callable, Sequence
from typing import Protocol

from attrs import Factory, define, evolve, frozen

from ...storage.records import Mark, Run, Session, SessionSnapshot
from ...storage.store import Store
from ..kernel.actor import Actor
from ..mail.backlog import with_whole_bodies
from ..mail.page import Page, no_page
from ..sessions import events
from ..sessions.budget_gate import BudgetLine
from ..sessions.lifecycle import STOPPING, Exit
from ..sessions.run_time import allowed_run_seconds, run_timer_step
from ..sessions.stalls import StallDetector
from ..sessions.state_changes import apply_events, end_unless_revived
from ..sessions.transaction_context import Context
from ..supervisor.last_contact import LastContact
from ..supervisor.process_watcher import ProcessWatcher
from ..supervisor.reminders import remind
from ..writer.store_access import Storage
from . import decision, reachability
from .decision import HintPacer, Wake
from .runs import StartedRun, begin_run, hint_via_host, return_task, settle_run

Notify = Callable[[str], None]  # notifies the actor of the session with this id


class LiveRuns(Protocol):
    """The interface to whatever executes runs. It notifies a session when its run has ended."""

    def start(self, session: Session, run: Run, page: Page) -> None: ...

    def exit_of(self, session: Session, run: Run) -> Exit | None: ...

    def stop(self, run: Run) -> None: ...

    def forget(self, run: Run) -> None: ...

    def hint(self, session: Session, text: str, *, interrupt: bool) -> None: ...


@define
class WakeLines:
    """The sessions that wait for a sibling to make room, in one line for each parent.

    Only the first in a line is notified. This is a cache, which the sweep fills again at a start.
    """

    _notify: Notify
    _lines: dict[str, dict[str, None]] = Factory(dict[str, dict[str, None]])
    _parents: dict[str, str] = Factory(dict[str, str])

    def join(self, session_id: str, parent_id: str) -> None:
        """Put a session at the end of its parent's line, unless it is already in that line."""
        if self._parents.get(session_id) != parent_id:
            self.leave(session_id)
            self._parents[session_id] = parent_id
            self._lines.setdefault(parent_id, {})[session_id] = None
            if len(self._lines[parent_id]) == 1:  # room may have been made since the decision
                self._notify(session_id)

    def leave(self, session_id: str) -> None:
        if (parent_id := self._parents.pop(session_id, None)) is not None:
            del self._lines[parent_id][session_id]
            self.notify_next(parent_id)

    def notify_each_first(self) -> None:
        for parent_id in list(self._lines):
            self.notify_next(parent_id)

    def notify_next(self, parent_id: str) -> None:
        if line := self._lines.get(parent_id):
            self._notify(next(iter(line)))
        else:
            self._lines.pop(parent_id, None)


@frozen
class WakeDependencies:
    storage: Storage
    context: Callable[[], Context]
    runs: LiveRuns
    processes: ProcessWatcher
    stalls: StallDetector
    contacts: LastContact
    lines: WakeLines
    budget_lines: WakeLines  # by the name of a `BudgetLine`, in place of a parent
    new_id: Callable[[], str]
    is_embedded: bool


@define
class Waker:
    """The part of a session's actor that acts on runs and hints, from stored state alone."""

    _actor: Actor
    _id: str
    _deps: WakeDependencies
    _pacer: HintPacer = Factory(HintPacer)
    _hinted_run: int = 0

    async def act(
        self, snapshot: SessionSnapshot | None, wake: Wake, claimed: Sequence[Mark]
    ) -> None:
        """Do what is due, with at most one commit. That commit brings the actor's next turn."""
        if snapshot is None:
            self._forget_session()
            return
        deps = self._deps
        context, session, run = deps.context(), snapshot.session, snapshot.run
        pid = session.pid if context.is_local(session.machine) else 0
        deps.processes.watch(self._id, pid, session.pid_born)
        deps.stalls.watch_log_if_stalled(session)
        if session.state == "needs-input" or session.runs != self._hinted_run:
            self._pacer.reset()  # the last hint could not be typed, or was for an earlier run
            self._hinted_run = session.runs
        if await self._update_reachability(context, snapshot):
            return
        if run and await self._supervise_run(session, run):
            wake = None
        elif deps.processes.has_died(self._id, pid, session.pid_born):
            await deps.storage.write(self._record_process_death)
        elif isinstance(wake, decision.Hint):
            await self._hint(session, run, wake)
        elif isinstance(wake, decision.ToStore):
            wake, started = await deps.storage.write(lambda store: self._store_wake(store, claimed))
            if started and context.is_local(started.run.machine):
                deps.runs.start(*started)
        if isinstance(wake, decision.WaitForBurst):
            self._actor.act_again_in(wake.seconds)
        if isinstance(wake, decision.WaitInLine):
            deps.lines.join(self._id, session.parent_id)
        elif session.spawned:  # it may have made room, by ending its run or by blocking
            deps.lines.leave(self._id)
            deps.lines.notify_next(session.parent_id)
        self._update_budget_lines(wake)

    def _update_budget_lines(self, wake: Wake) -> None:
        """Join or leave a budget's line, and notify those for whom this session may make room."""
        lines = self._deps.budget_lines
        if isinstance(wake, BudgetLine):
            lines.join(self._id, wake.name)
            self._actor.act_again_in(wake.seconds)
            return
        lines.leave(self._id)
        # Two sessions that wait in different lines must not notify each other without end.
        if not isinstance(wake, decision.WaitInLine):
            lines.notify_each_first()

    def _forget_session(self) -> None:
        self._deps.processes.watch(self._id, 0, 0)
        self._deps.stalls.forget(self._id)
        self._deps.contacts.forget(self._id)
        self._update_budget_lines(None)
        self._deps.lines.leave(self._id)
        self._deps.lines.notify_next(self._id)  # its children have passed to another parent

    async def _update_reachability(self, context: Context, snapshot: SessionSnapshot) -> bool:
        """Store any change of the session's reachability. Return whether that took a write."""
        if not reachability.may_be_unreachable(context, snapshot):
            return False
        deps, session = self._deps, snapshot.session

        def next_step(store: Store) -> reachability.Step | None:
            return reachability.next_step(store, deps.context(), deps.contacts, self._id)

        if not session.host:
            deps.contacts.watch_lease(self._id, has_lapsed=bool(session.unreachable))
        if not await deps.storage.read(next_step):
            return False
        await deps.storage.write(lambda store: (step := next_step(store)) and step())
        self._actor.mailbox.notify()  # a commit that only sets a timer notifies nobody
        return True

    async def _supervise_run(self, session: Session, run: Run) -> bool:
        """Settle, stop or time a run as needed. Return whether it is over or being stopped."""
        deps, write = self._deps, self._deps.storage.write
        if exit := deps.runs.exit_of(session, run):
            await write(lambda store: settle_run(store, deps.context(), self._id, run.id, exit))
            deps.runs.forget(run)
            return True
        if run.intent in STOPPING:
            deps.runs.stop(run)
            return True
        if allowed := allowed_run_seconds(deps.context().config, session):

            def next_step(store: Store) -> Callable[[], None] | None:
                live = store.runs.of_session(self._id)
                is_timed = live and live.intent not in STOPPING
                return run_timer_step(store, live, allowed) if live and is_timed else None

            if await deps.storage.read(next_step):  # the limit has changed since the run began
                await write(lambda store: (step := next_step(store)) and step())
        return False

    def _store_wake(self, store: Store, claimed: Sequence[Mark]) -> tuple[Wake, StartedRun | None]:
        """Decide the wake again, since other commits may have come first, and store its effect."""
        if not (snapshot := store.sessions.snapshot(self._id)):
            return None, None
        context, session = self._deps.context(), snapshot.session
        wake = decision.decide_wake(store, context, snapshot, claimed)
        if isinstance(wake, decision.Start):
            session, run, page = begin_run(store, context, snapshot, self._deps.new_id(), claimed)
            # Whole bodies may take megabytes, and only an embedding program has a use for them.
            if self._deps.is_embedded and context.is_local(run.machine):
                page = with_whole_bodies(store, page, session.project)
            else:
                page = evolve(no_page("shown"), text=page.text)
            return wake, StartedRun(session, run, page)
        if isinstance(wake, decision.BlockedByBudget):
            apply_events(store, context.config, session, events.over_budget(wake.stop))
        elif isinstance(wake, decision.ReturnTask):
            return_task(store, session, wake.queue)
        elif isinstance(wake, decision.Remind):
            remind(store, context.config, session, wake.requests)
        return wake, None

    async def _hint(self, session: Session, run: Run | None, hint: decision.Hint) -> None:
        """Send a hint unless the pacer defers it, and store whether the last was ignored."""
        deps, interrupt = self._deps, session.must_interrupt
        step = self._pacer.next_step(session, hint)
        if step.should_send and run and not deps.context().is_local(run.machine):
            await deps.storage.write(lambda store: hint_via_host(store, self._id, interrupt))
        elif step.should_send:
            deps.runs.hint(session, hint.text, interrupt=interrupt)
        if timeout := self._pacer.seconds_until_ignored:
            self._actor.act_again_in(timeout)
        if event := step.event:

            def apply(store: Store) -> None:
                if current := store.sessions.get(self._id):
                    apply_events(store, deps.context().config, current, event)

            await deps.storage.write(apply)

    def _record_process_death(self, store: Store) -> None:
        session = store.sessions.get(self._id)
        if session and self._deps.processes.has_died(self._id, session.pid, session.pid_born):
            end_unless_revived(store, self._deps.context(), session, events.process_died())
