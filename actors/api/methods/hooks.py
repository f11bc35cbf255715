"""`session.report`: all that an agent CLI's hook needs in one call, as it runs after every tool."""

from typing import Literal

import trio

from ....storage.records import Session
from ....storage.store import Store
from ...base.limits import BURST_SECONDS
from ...mail.backlog import oldest_waking_mail
from ...mail.page import Page, no_page
from ...sessions import events
from ...sessions.state_changes import apply_events
from ...wakes.decision import burst_delay
from ..caller import Caller
from .base import Call, ConversationId, Label, Text, method
from .pages import ReadThePage
from .sessions import SetState

ReportedState = Literal["working", "needs-input", "awaiting", "finished"]


@method("session.report", "session")
class Report(Call[Page]):
    """Combines `session.set_state` and, with `page`, `page.read`, and writes only what changed.

    A session that is about to be `awaiting` gets its Page only for a reason to wake, and then
    stays `working`. If mail is still arriving, the call first waits for a pause in it.
    `finished` ends an external session. `conversation` is the one to resume.
    """

    state: ReportedState
    page: bool = False
    conversation: ConversationId = ""
    error: Label = ""
    prompted: bool = False
    last_words: Text = ""
    resets_at: float = 0

    async def run(self, caller: Caller) -> Page:
        services = caller.services
        # A hook on another machine cannot see the no-mail flag's file.
        if not (self.page and self.state == "working" and caller.machine == services.machine):
            return await self._report(caller, await services.storage.read(caller.own_session))
        watch = services.no_mail_flags.watch(caller.id)
        session, rooms = await services.storage.read(
            lambda store: (caller.own_session(store), store.rooms.joined_by(caller.id))
        )
        watch.update(rooms)
        was_claimed = any(services.claims.of(caller.id))  # such mail may be freed without a commit
        page = await self._report(caller, session)
        if session.state == "working" and not (page.receipt or was_claimed):
            services.no_mail_flags.set_flag(caller.id, watch)
        return page

    async def _report(self, caller: Caller, session: Session) -> Page:
        """Store the reported state, and return the Page. Mail to show keeps a session working."""
        if session.ended:
            return no_page("ended")
        page = no_page("shown")
        if self.page:
            if self.state == "awaiting":
                await _wait_for_pause_in_mail(caller)
            page = await ReadThePage(only_to_wake=self.state == "awaiting").run(caller)
        state = "working" if page.receipt else self.state
        same_conversation = self.conversation in ("", session.conversation)
        if state != session.state or self.error or self.prompted or not same_conversation:
            await caller.write(lambda store: self._apply(store, caller, state))
            if self.page and state == "awaiting" and not self.error:
                return await self._continue_if_reminded(caller)
        return page

    async def _continue_if_reminded(self, caller: Caller) -> Page:
        """Return any reminder that the turn's end brought, as an idle agent may not be wakeable."""
        page = await ReadThePage(only_to_wake=True).run(caller)
        if page.receipt:
            await caller.write(lambda store: SetState("working").apply(store, caller))
        return page

    def _apply(self, store: Store, caller: Caller, state: ReportedState) -> None:
        """Store the conversation and state. "finished" ends only an external session."""
        session = caller.own_session(store)
        conversation = events.conversation_set(self.conversation or session.conversation)
        session = apply_events(store, caller.config, session, conversation)
        if state != "finished":
            # A headless run's prompt comes from moot, and must not reset the loop guard.
            prompted = self.prompted and session.mode != "headless"
            SetState(
                state,
                error=self.error,
                prompted=prompted,
                last_words=self.last_words,
                resets_at=self.resets_at,
            ).apply(store, caller)
        elif session.mode == "external":
            apply_events(store, caller.config, session, events.finished())


async def _wait_for_pause_in_mail(caller: Caller) -> None:
    """Wait until a burst of mail to the caller is over, for at most `BURST_SECONDS`."""

    def seconds_left(store: Store) -> float:
        session, run = caller.own_session(store), store.runs.of_session(caller.id)
        hidden = [*claimed_by_commands, *(run.claimed if run else ())]
        return burst_delay(store, session, hidden, oldest_waking_mail(store, session, hidden))

    # A pager's claim does not count, since a pager releases it again in mid-turn.
    claimed_by_commands = caller.services.claims.of(caller.id).by_holds
    with trio.move_on_after(BURST_SECONDS):
        while seconds := await caller.read(seconds_left):
            await trio.sleep(seconds)
