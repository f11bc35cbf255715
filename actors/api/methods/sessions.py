"""Looking at sessions, what they report of themselves, and deleting them."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

from attrs import evolve, field, frozen

from ....storage.database import MAX_RESULT_CHARACTERS
from ....storage.errors import MootError, StorageError
from ....storage.project_names import Name, in_text
from ....storage.records import Session
from ....storage.store import Store
from ....storage.usage import Meter, meter_id
from ...base.limits import PAGE_SESSIONS, too_large
from ...base.session_logs import SessionLog
from ...base.text import one_line
from ...base.validation import in_command
from ...sessions import events, state_changes
from ...sessions.budgets import budget_of
from ...sessions.views import SessionInfo, details_of, summary_of
from ...supervisor.reminders import remind_of_read_requests
from ..caller import Caller, forbidden
from ..grants import Role
from ..lookup import find_session
from .base import Cursor, Deleted, Keyed, Label, Query, Target, Write, method


@frozen
class Identity:
    """How the caller's messages are signed, and its role. `token_name` is that of a named token."""

    sender_id: str
    sender_name: Name
    role: Role
    token_name: str = ""


@method("whoami", also=["viewer", "enrol", "host"])
class WhoAmI(Query[Identity]):
    """Says who the daemon takes the caller to be."""

    def read(self, store: Store, caller: Caller) -> Identity:
        return Identity(caller.sender.public_id, caller.sender.name, caller.role, caller.grant.name)


def _describe(store: Store, caller: Caller, sessions: Sequence[Session]) -> list[SessionInfo]:
    in_reach = caller.accessible_among(store, [session.id for session in sessions])
    unread = store.streams.unread_in_inboxes(in_reach)
    asked, presence = store.requests.names_asked_by(in_reach), caller.services.waits.open_waits
    meters = store.meters.get_all([id for session in sessions for id in _meters_of(session)])
    return [
        evolve(
            _with_usage(session, *(meters[id] for id in _meters_of(session))),
            # A command's arguments may hold a key.
            command=session.command[: 1 if caller.role == "viewer" else None],
            unread=unread[session.id],
            listening=presence.is_listening(session),
            waiting_on=tuple(asked.get(session.id, ())),
        )
        if session.id in in_reach
        else summary_of(session)
        for session in sessions
    ]


def _meters_of(session: Session) -> tuple[str, str]:
    return meter_id("alone", session.name), meter_id("session", session.name)


def _with_usage(session: Session, alone: Meter, total: Meter) -> SessionInfo:
    return evolve(
        details_of(session),
        usage=alone.spending if alone.spending.runs else None,
        total_usage=total.spending if total.spending.runs > alone.spending.runs else None,
        budget=budget_of(total, session),
    )


@frozen
class Sessions:
    sessions: tuple[SessionInfo, ...]
    more: bool
    cursor: str = ""


@method("session.list", also=["viewer"])
class ListSessions(Query[Sessions]):
    """Lists sessions in the order they were made. With `more`, ask again with its `cursor`.

    With a `state`, it lists only the sessions that are in it. With `ids`, 250 at most, it
    lists just those of them that exist.
    """

    cursor: Cursor = ""
    state: Literal["", "working", "needs-input", "awaiting", "ended"] = ""
    all_projects: bool = field(default=False, kw_only=True)
    ids: Sequence[Target] = field(default=(), kw_only=True)

    def may_be_slow(self) -> bool:
        return bool(self.state)  # no index finds a rare state in a large fleet

    def read(self, store: Store, caller: Caller) -> Sessions:
        project = caller.listed_project(self.all_projects)
        if len(self.ids) > PAGE_SESSIONS:
            raise too_large("ids", PAGE_SESSIONS, "sessions")
        if self.ids:
            named = store.sessions.in_order_among(self.ids)
            found = [
                s for s in named if project in (None, s.project) and self.state in ("", s.state)
            ]
            return Sessions(tuple(_describe(store, caller, found)), more=False)
        if self.cursor and not re.fullmatch("[0-9]{1,18}", self.cursor):
            raise MootError("invalid", "cursor: Give the one that the last page had.")
        placed = store.sessions.list_oldest_first(
            PAGE_SESSIONS + 1, int(self.cursor or 0), project, self.state
        )
        found = list(placed.values())
        sizes = accumulate(len(s.cwd) + sum(map(len, s.command)) + len(s.command) for s in found)
        taken = max(1, min(PAGE_SESSIONS, bisect(list(sizes), MAX_RESULT_CHARACTERS)))
        more = len(found) > taken
        cursor = str(list(placed)[taken - 1]) if more else ""
        return Sessions(tuple(_describe(store, caller, found[:taken])), more, cursor)


@method("session.show", also=["viewer", "host"])
class ShowSession(Query[SessionInfo]):
    """One session, or the caller. A host sees only its own."""

    session: str = ""

    def counts_as_activity(self) -> bool:
        return bool(self.session)

    def read(self, store: Store, caller: Caller) -> SessionInfo:
        if caller.role == "host":
            return self._for_a_host(store, caller)
        return _describe(
            store, caller, [find_session(store, caller.project, self.session or caller.id)]
        )[0]

    def _for_a_host(self, store: Store, caller: Caller) -> SessionInfo:
        try:
            return details_of(caller.access_session(store, self.session))
        except StorageError:
            raise
        except MootError:  # whose text may name other sessions
            raise forbidden("No session of that name runs on this host.") from None


@method("session.set_state")
class SetState(Write[SessionInfo]):
    """Reports what a session is doing. `error` is a kind of provider error, which moot retries.

    `prompted` says that a person has just prompted it, so the loop guard starts afresh.
    """

    state: Literal["working", "needs-input", "awaiting"]
    session: str = ""
    error: Label = ""
    prompted: bool = False

    def apply(self, store: Store, caller: Caller) -> SessionInfo:
        config = caller.services.config
        session = caller.access_session(store, self.session)
        if session.ended:
            raise MootError(
                "session-ended",
                f"{in_text(session.name)} has ended ({session.reason}). "
                f"Use `moot session resume {in_command(session.name)}` first.",
            )
        if self.prompted:
            session = state_changes.apply_events(store, config, session, events.OperatorWrote())
        if self._leaves_an_approval_open(store, caller, session):
            return details_of(session)
        run = store.runs.of(session.id)
        error = one_line(self.error, 200)
        busy = events.Busy("working" if self.state == "awaiting" else self.state)
        if run and session.mode != "interactive":
            # Only the end of its run lays such a session to rest, or starts a retry.
            store.runs.save(run, evolve(run, provider_error=error or run.provider_error))
            session = state_changes.apply_events(store, config, session, busy)
        elif error:
            failure = events.ProviderFailed(error)
            session = state_changes.record_provider_error(store, config, session, failure)
        elif not run and session.mode != "external":
            pass  # a straggler from a run that is over must not keep the next from starting
        elif self.state != "awaiting":
            session = state_changes.apply_events(store, config, session, busy)
        elif session.state != "awaiting":
            session = state_changes.apply_events(store, config, session, events.TurnEnded())
            remind_of_read_requests(store, config, caller.services.waits.open_waits, session)
        return details_of(session)

    def _leaves_an_approval_open(self, store: Store, caller: Caller, session: Session) -> bool:
        """Other calls may go on beside the one that waits, so only the end of a turn counts.

        And only the session can report that. On another's word a hint would be typed into its
        terminal, whose Enter would answer the dialog there.
        """
        if session.state != "needs-input" or (self.state == "awaiting" and caller.id == session.id):
            return False
        return bool(store.approvals.pending_from(session.id))


@method("session.watch")
class WatchSession(Write[SessionInfo]):
    """Has a message sent to the caller, once, when a session next goes idle, needs input or ends.

    It returns at once, with the session as it is now.
    """

    session: Target

    def apply(self, store: Store, caller: Caller) -> SessionInfo:
        session = find_session(store, caller.project, self.session)
        if session.id == caller.own_session(store).id:
            raise MootError("invalid", "A session cannot watch itself. Name another.")
        if session.ended:
            raise MootError(
                "session-ended", f"{in_text(session.name)} has already ended ({session.reason})."
            )
        store.watches.add(session.id, caller.id)
        return summary_of(session)


@method("session.delete")
class DeleteSession(Keyed[Deleted]):
    """Removes an ended session with its inbox and logs, and cancels its open requests.

    Its children pass to its parent. Its worktree is saved and removed, and its branch stays.
    """

    session: Target

    async def run(self, caller: Caller) -> Deleted:
        services = caller.services
        id = await self.commit(caller, lambda store: self._apply(store, caller), str)
        SessionLog(services.home, id).remove()
        warnings = await services.job_results.wait_for_removals([id])
        await services.environments.sweep()
        return Deleted(" ".join(warnings))

    def _apply(self, store: Store, caller: Caller) -> str:
        session = caller.access_session(store, self.session)
        if session.ended and store.runs.of(session.id):
            raise MootError(
                "session-alive",
                f"The run of {in_text(session.name)} is still ending. Try again shortly.",
            )
        if not session.ended:
            raise MootError(
                "session-alive",
                f"{in_text(session.name)} has not ended. "
                f"Use `moot session kill {in_command(session.name)}` first.",
            )
        if session.id == caller.id and store.meters.get(meter_id("session", session.name)).budget:
            raise forbidden("A session cannot delete itself with its budget. Ask the operator.")
        state_changes.remove(store, caller.services.config, session)
        caller.log(f"deleted the session {session.name}", store)
        return session.id
