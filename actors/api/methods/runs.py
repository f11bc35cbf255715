"""Stopping, resuming and interrupting sessions, and returning from one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import trio
from attrs import evolve, field, frozen

from ....storage.addresses import OPERATOR
from ....storage.errors import MootError
from ....storage.project_names import MarkedText, Name, in_text, shown
from ....storage.records import Environment, Session
from ....storage.store import Store
from ...config.settings import seconds
from ...kernel.actor import Until
from ...mail.backlog import mark_read
from ...mail.delivery_paths import Delivery
from ...mail.sending import OutgoingMessage, Sent, deliver
from ...queues.answering import answer, last_task_of_worker
from ...sessions import events, state_changes
from ...sessions.state_changes import apply_events, find_session_or_operator, set_run_intent
from ...sessions.views import SessionInfo, details_of
from ...supervisor.loop_guard import project_of_reader
from ...wakes.wake_actor import WakeActor
from ..caller import Caller
from .base import Body, Call, Inheriting, Keyed, Target, Text, Write, family, method
from .budgets import refuse_if_over_budget, refuse_uncountable
from .direct_messages import refuse_a_former_worker
from .session_creation import request_run


@family
class _Ending(Keyed[SessionInfo]):
    """A method that stores how a run is to end, and then waits as long as a forced end takes."""

    may_block = True

    session: Target

    def end(self, store: Store, caller: Caller, session: Session) -> Session:
        """Store how the session's run is to end, and return the changed session."""
        raise NotImplementedError

    def audit_text(self, session: Session) -> str:
        raise NotImplementedError

    def also_ended(self, store: Store, session_id: str) -> list[Session]:
        """Return the other sessions whose runs end together with this session's."""
        return []

    async def begin(self, caller: Caller) -> Call[Any]:
        def step(store: Store) -> SessionInfo:
            session = self.end(store, caller, caller.access_session(store, self.session))
            for other in self.also_ended(store, session.id):
                if not other.ended:
                    self.end(store, caller, other)
            caller.audit(self.audit_text(session), store)
            return details_of(session)

        session = await self.commit(caller, step, SessionInfo)
        others = await caller.read(lambda store: self.also_ended(store, session.id))
        return _WaitForRunsToEnd(self, session, [other for other in others if other.ended])


async def _wait_for_run_end(caller: Caller, session: Session | SessionInfo) -> None:
    def has_ended(store: Store) -> bool:
        snapshot = store.sessions.snapshot(session.id)
        return not (snapshot and snapshot.run and snapshot.run.number == session.runs)

    await caller.services.actors.ask(WakeActor, session.id, Until(has_ended))


@family
class _WaitForRunsToEnd(Call[SessionInfo]):
    """The second half of a call that ends runs: the wait until they are over."""

    method = "the wait for a run's end"

    call: _Ending
    before: SessionInfo
    others: Sequence[Session]

    async def run(self, caller: Caller) -> SessionInfo:
        with suppress(MootError):  # the order is stored, and is carried out whatever fails here
            with trio.move_on_after(seconds(caller.config.sessions.stop_grace) + 10):
                for session in (self.before, *self.others):
                    await _wait_for_run_end(caller, session)
            return await self.call.commit_final_result(caller, self._current_info, SessionInfo)
        return self.before

    def _current_info(self, store: Store) -> SessionInfo:
        after = store.sessions.get(self.before.id)
        return details_of(after) if after else self.before


@method("session.stop")
class Stop(_Ending):
    """Ends the live run and leaves the session awaiting, for newer mail to wake."""

    def end(self, store: Store, caller: Caller, session: Session) -> Session:
        return state_changes.stop(store, caller.config, session)

    def audit_text(self, session: Session) -> str:
        return f"stopped {session.name}"


@method("session.kill")
class Kill(_Ending):
    """Ends the session and its live run. Its mail is kept.

    With `children`, it also ends every descendant that has not ended.
    """

    children: bool = field(default=False, kw_only=True)

    def also_ended(self, store: Store, session_id: str) -> list[Session]:
        descendants = store.sessions.descendants(session_id) if self.children else []
        return [other for other in descendants if other.reason in ("", "killed")]

    def end(self, store: Store, caller: Caller, session: Session) -> Session:
        set_run_intent(store, store.runs.of_session(session.id), "kill")
        return apply_events(store, caller.config, session, events.killed())

    def audit_text(self, session: Session) -> str:
        return f"killed {session.name}{' and its descendants' if self.children else ''}"


@method("session.resume", starts_work=True)
class Resume(Inheriting[SessionInfo]):
    """Starts a run, also of an ended session. A `prompt` becomes a message to it.

    The operator's `environment` replaces the one that the session had from its creator.
    """

    session: Target
    prompt: Text = ""

    async def run(self, caller: Caller) -> SessionInfo:
        step = partial(self._apply, caller)
        session = await self.commit_with_environment(caller, step, SessionInfo)
        if self.environment:
            await caller.services.environments.sweep()
        return session

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> SessionInfo:
        """Revive the session, request a run, and deliver the prompt if there is one."""
        session = caller.access_session(store, self.session)
        refuse_a_former_worker(store, session)
        run = store.runs.of_session(session.id)
        if run and not run.intent:
            raise MootError(
                "already-running",
                f"{in_text(session.name)} has a live run. "
                "Send it a message, or use `moot interrupt`.",
            )
        if caller.context().can_start(session):
            refuse_if_over_budget(store, session)
            refuse_uncountable(store, caller.config, session)
        session = state_changes.revive(store, caller.config, session)
        changes = events.operator_wrote(), self.environment_event(caller, environment)
        session = apply_events(store, caller.config, session, *changes)
        session = request_run(store, caller, session)
        if self.prompt:
            deliver(store, caller.context(), session, OutgoingMessage(caller.sender, self.prompt))
        return details_of(session)


@method("session.interrupt", starts_work=True)
class Interrupt(Write[Sent]):
    """Stores a message, and has the session drop what it is doing to read it."""

    session: Target
    body: Body

    def apply(self, store: Store, caller: Caller) -> Sent:
        context, session = caller.context(), caller.access_session(store, self.session)
        run = store.runs.of_session(session.id)
        # A run that is being stopped for its timeout gives way to the one that this asks for.
        revive = bool(run and run.intent == "timeout")
        outgoing = OutgoingMessage(caller.sender, self.body, revive=revive)
        sent = deliver(store, context, session, outgoing)
        if sent.delivery.path in ("quiet", "stored"):
            return sent
        session = store.sessions.get(session.id) or session
        if run and session.mode != "interactive":
            set_run_intent(store, store.runs.of_session(session.id), "interrupt")
            apply_events(store, context.config, session, events.run_owed())
            return evolve(sent, delivery=Delivery("wake"))
        if session.state != "awaiting" and context.can_start(session):
            apply_events(store, context.config, session, events.interrupt_owed())
        return sent


@frozen
class Returned:
    """The result of a return. `to` got the text, as the answer to `request_id` if that is set."""

    to: Name
    request_id: str = ""
    warning: MarkedText = ""


@method("session.return", "session")
class Return(Write[Returned]):
    """Answers the caller's task or delegated request, or else writes to its parent.

    The caller ends as `finished` when its run exits, unless it chooses to `stay`.
    With `failed`, the text says why it could not do the work.
    """

    text: Text = ""
    stay: bool = False
    failed: bool = field(default=False, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> Returned:
        context, session = caller.context(), caller.own_session(store)
        if delegated := store.requests.delegated_to(session.id):
            text = self._text_for(store, session, delegated.asker_name)
            sent = answer(store, context, delegated, caller.sender, text, failed=self.failed)
            returned = Returned(delegated.asker_name, delegated.id, sent.delivery.warning)
        elif answered := last_task_of_worker(store, session.id):
            returned = Returned(answered.asker_name, warning="Its task has its answer already.")
        else:
            parent = find_session_or_operator(store, session.parent_id or OPERATOR)
            parent = parent or state_changes.THE_OPERATOR
            text = self._text_for(store, session, parent.name)
            text = f"Failed: {text}" if self.failed else text
            outgoing = OutgoingMessage(caller.sender, text, no_reply=not self.stay)
            sent = deliver(store, context, parent, outgoing)
            returned = Returned(parent.name, warning=sent.delivery.warning)
        if run := store.runs.of_session(session.id):
            mark_read(store, session.id, run.claimed)  # it has acted on its prompt
            # A worker in a worktree may yet be asked for a repair.
            stays = self.stay or (session.is_in_a_slot and not self.failed)
            set_run_intent(store, run, "await" if stays else "return")
        else:
            event = events.rested(stays=True) if self.stay else events.finished()
            state_changes.end_unless_revived(store, context, session, event)
        if owed := store.requests.pending_for(session.id, limit=1):
            advice = (
                f"{in_text(owed[0].asker_name)} is still waiting for an answer to {owed[0].id}. "
                f'Give it with: moot msg respond {owed[0].id} "TEXT"'
            )
            return evolve(returned, warning=f"{returned.warning} {advice}".lstrip())
        return returned

    def _text_for(self, store: Store, session: Session, reader_name: str) -> str:
        """Return the text to send, or without one a sentence that says the session has returned."""
        if self.text:
            return self.text
        name = shown(session.name, project_of_reader(store, reader_name))
        return f"{name} has {'given up' if self.failed else 'returned'}."
