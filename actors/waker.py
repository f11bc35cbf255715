"""The half of a session's actor that starts, stops and hints. It works from stored state alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from ..storage.records import Mark, Request, Run, Session
from ..storage.store import Store
from .actor import Actor
from .config import seconds
from .rules.backoff import IGNORED_HINT
from .rules.replies import hint_for
from .rules.text import counted
from .steps.backlog import first_reason
from .steps.notices import has_obstacle, review_requests, tell
from .steps.runs import begin_run, is_held_back, neglected_requests, remind, settle_run
from .steps.states import move

_STOPPING = ("stop", "finish", "kill", "interrupt", "timeout")
_QUOTA_POLL_SECONDS = 1


class _Hint(NamedTuple):
    """The one wake that is outstanding."""

    covers_through: int
    patience_ends: float


class Waker:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._hub = actor.hub
        self._id = actor.key
        self._hint: _Hint | None = None

    async def do_what_is_due(self, session: Session | None, claimed: Sequence[Mark]) -> None:
        """Makes at most one decision a turn: the news of its commit brings the next turn."""
        runs = self._hub.runs
        pid, since = (session.pid, session.pid_at) if session else (0, 0)
        lost = runs.has_lost_its_process(self._id, pid, since)
        if session is None:
            return
        with self._hub.reading() as store:
            run = store.runs.of(self._id)
        if run and await self._tend_run(session, run):
            return
        if lost:
            await self._change(self._lose_process)
        elif session.ended:
            return
        elif session.state == "needs-input":
            self._hint = None  # whatever was hinted could not be typed
            await self._watch_for_a_person(session)
        elif session.retry_at > self._hub.now():
            self._actor.act_again_in(session.retry_at - self._hub.now())
        else:
            await self._wake(session, run, claimed)

    async def _tend_run(self, session: Session, run: Run) -> bool:
        """True if the run is over or on its way out."""
        hub = self._hub
        if exit := hub.runs.exit_of(session, run):
            await hub.write(lambda store: settle_run(store, hub, self._id, run.id, exit))
            hub.runs.forget(run)
            self._hint = None
            return True
        if run.intent in _STOPPING:
            hub.runs.stop(run)
            return True
        allowed = seconds(hub.config.sessions.run_timeout)
        if allowed and session.mode != "interactive":
            left = run.started_at + allowed - hub.now()
            if left <= 0:
                await hub.write(lambda store: store.runs.update(run, intent="timeout"))
                return True
            self._actor.act_again_in(left)
        return False

    async def _watch_for_a_person(self, session: Session) -> None:
        config = self._hub.config
        left = session.changed_at + seconds(config.liveness.grace) - self._hub.now()
        if left > 0:
            self._actor.act_again_in(left)
            return
        with self._hub.reading() as store:
            pending = store.requests.pending_for(self._id)
            all_told = all(has_obstacle(store, request, "awaiting-input") for request in pending)
        if not all_told:
            await self._change(lambda store, session: review_requests(store, config, session))

    async def _wake(self, session: Session, run: Run | None, claimed: Sequence[Mark]) -> None:
        managed = self._hub.runs.manages(session)
        if managed and not run and session.state == "awaiting":
            await self._start_run(claimed)
        elif session.retry_at:
            await self._change(self._prompt_a_retry)
        elif managed and session.mode != "headless":
            await self._hint_once(session, [*claimed, *(run.held if run else ())])

    def _wants_a_run(self, store: Store, session: Session, claimed: Sequence[Mark]) -> bool:
        if session.state != "awaiting" or session.retry_at > store.now:
            return False
        if session.must_run or session.retry_at:
            return True
        return not self._hub.presence.is_listening(self._id) and bool(
            first_reason(store, session, claimed, session.dormant_through)
        )

    async def _start_run(self, claimed: Sequence[Mark]) -> None:
        hub = self._hub

        def may_start(store: Store) -> Session | None:
            session = store.sessions.get(self._id)
            if not session or store.runs.of(self._id):
                return None
            if not self._wants_a_run(store, session, claimed):
                return None
            if is_held_back(store, hub.config, session):
                self._actor.act_again_in(_QUOTA_POLL_SECONDS)
                return None
            return session

        def begin(store: Store) -> tuple[Session, Run, str] | None:
            session = may_start(store)  # again, since other commits may have come first
            return session and begin_run(store, hub.config, session, hub.seams.new_id(), claimed)

        with hub.reading() as store:
            due = may_start(store)
            forgotten = not due and self._forgotten(store, store.sessions.get(self._id))
        if due and (begun := await hub.write(begin)):
            hub.runs.start(*begun)
        elif forgotten:
            await self._change(lambda store, now: remind(store, self._forgotten(store, now)))

    def _forgotten(self, store: Store, session: Session | None) -> list[Request]:
        """What excused it from a reminder at the end of its run may pass without waking it."""
        if not session or session.mode != "headless" or session.state != "awaiting":
            return []
        requests = neglected_requests(store, self._hub, session)
        if not requests or session.must_run or session.retry_at or store.runs.of(session.id):
            return []
        return [] if first_reason(store, session, (), session.dormant_through) else requests

    async def _hint_once(self, session: Session, hidden: Sequence[Mark]) -> None:
        with self._hub.reading() as store:
            reason = first_reason(store, session, hidden, session.dormant_through)
            newest = store.last_serial()
        if reason is None or (self._hint and reason.serial > self._hint.covers_through):
            self._hint = None
            if session.ignored_hints or (session.must_interrupt and reason is None):
                return await self._change(self._forgive)
        if reason is None or (
            self._hub.presence.is_listening(self._id) and not session.must_interrupt
        ):
            return None
        now = trio.current_time()
        if self._hint and not session.must_interrupt:
            if now < self._hint.patience_ends:
                return self._actor.act_again_in(self._hint.patience_ends - now)
            self._hint = None
            return await self._change(self._count_ignored_hint)
        if session.ignored_hints >= len(IGNORED_HINT) and not session.must_interrupt:
            return None
        patience = IGNORED_HINT[min(session.ignored_hints, len(IGNORED_HINT) - 1)]
        self._hint = _Hint(newest, now + patience)
        self._actor.act_again_in(patience)
        self._hub.runs.hint(session, hint_for(reason.message), interrupt=session.must_interrupt)
        if session.must_interrupt:
            await self._change(self._forgive)
        return None

    async def _change(self, step: Callable[[Store, Session], object]) -> None:
        """Commits `step`, with the session as it is by then."""

        def change(store: Store) -> None:
            if session := store.sessions.get(self._id):
                step(store, session)

        await self._hub.write(change)

    def _lose_process(self, store: Store, session: Session) -> None:
        if self._hub.runs.has_lost_its_process(self._id, session.pid, session.pid_at):
            cause = f"its process ({session.pid}) died"
            move(store, self._hub.config, session, "exited", cause=cause)

    def _prompt_a_retry(self, store: Store, session: Session) -> None:
        """For an agent whose turns moot does not start, a retry is a message."""
        store.sessions.update(session, retry_at=0)
        if session.provider_error and session.state == "awaiting":
            tell(
                store, self._id, f"Your last turn failed ({session.provider_error}). Go on with it."
            )

    def _count_ignored_hint(self, store: Store, session: Session) -> None:
        ignored = session.ignored_hints + 1
        cause = f"it has not read its mail after {counted(ignored, 'hint')}"
        session = store.sessions.update(session, ignored_hints=ignored, cause=cause)
        review_requests(store, self._hub.config, session)

    def _forgive(self, store: Store, session: Session) -> None:
        cause = "" if session.ignored_hints else session.cause
        session = store.sessions.update(session, ignored_hints=0, must_interrupt=False, cause=cause)
        review_requests(store, self._hub.config, session)
