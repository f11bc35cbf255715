"""Showing, watching and deleting sessions, and setting their state."""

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
from ....storage.usage import meter_id
from ...base.limits import SESSIONS_PER_RESULT, too_large
from ...base.session_logs import SessionLog
from ...base.text import one_line
from ...base.validation import in_command
from ...sessions import events, state_changes
from ...sessions.budgets import budget_of
from ...sessions.views import SessionInfo, details_of, summary_of
from ...supervisor.failures import classify_failure, excerpt_of_last_words
from ...supervisor.reminders import remind_of_read_requests
from ..caller import Caller, forbidden, invalid
from ..grants import Role
from ..lookup import find_session
from .base import Cursor, Deleted, Keyed, Label, Query, Target, Text, Write, method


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


def _session_infos(store: Store, caller: Caller, sessions: Sequence[Session]) -> list[SessionInfo]:
    """Return the details of each session that the caller may access, and a summary of others."""
    accessible = caller.accessible_among(store, [session.id for session in sessions])
    unread = store.streams.unread_in_inboxes(accessible)
    asked, open_waits = store.requests.names_asked_by(accessible), caller.services.waits.open_waits
    meters = store.meters.get_all([id for session in sessions for id in _meter_ids(session)])

    def details(session: Session) -> SessionInfo:
        alone, total = (meters[id] for id in _meter_ids(session))
        return evolve(
            details_of(evolve(session, last_words="") if caller.role == "viewer" else session),
            usage=alone.spending if alone.spending.runs else None,
            total_usage=total.spending if total.spending.runs > alone.spending.runs else None,
            budget=budget_of(total, session),
            # A command's arguments may contain a key.
            command=session.command[: 1 if caller.role == "viewer" else None],
            unread=unread[session.id],
            listening=open_waits.is_listening(session),
            waiting_on=tuple(asked.get(session.id, ())),
        )

    return [details(s) if s.id in accessible else summary_of(s) for s in sessions]


def _meter_ids(session: Session) -> tuple[str, str]:
    return meter_id("alone", session.name), meter_id("session", session.name)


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
        if len(self.ids) > SESSIONS_PER_RESULT:
            raise too_large("ids", SESSIONS_PER_RESULT, "sessions")
        if self.ids:
            named = store.sessions.get_oldest_first(self.ids)
            in_project = [session for session in named if project in (None, session.project)]
            found = [session for session in in_project if self.state in ("", session.state)]
            return Sessions(tuple(_session_infos(store, caller, found)), more=False)
        if self.cursor and not re.fullmatch("[0-9]{1,18}", self.cursor):
            raise invalid("cursor: Give the one that the last page had.")
        after = int(self.cursor or 0)
        by_order = store.sessions.list_oldest_first(
            SESSIONS_PER_RESULT + 1, after, project, self.state
        )
        found = list(by_order.values())
        sizes = accumulate(len(s.cwd) + sum(map(len, s.command)) + len(s.command) for s in found)
        taken = max(1, min(SESSIONS_PER_RESULT, bisect(list(sizes), MAX_RESULT_CHARACTERS)))
        more = len(found) > taken
        cursor = str(list(by_order)[taken - 1]) if more else ""
        return Sessions(tuple(_session_infos(store, caller, found[:taken])), more, cursor)


@method("session.show", also=["viewer", "host"])
class ShowSession(Query[SessionInfo]):
    """Returns one session, or the caller. A host sees only its own."""

    session: str = ""

    def counts_as_activity(self) -> bool:
        return bool(self.session)

    def read(self, store: Store, caller: Caller) -> SessionInfo:
        if caller.role != "host":
            session = find_session(store, caller.project, self.session or caller.id)
            return _session_infos(store, caller, [session])[0]
        try:
            return details_of(caller.access_session(store, self.session))
        except StorageError:
            raise
        except MootError:  # whose text may name other sessions
            raise forbidden("No session of that name runs on this host.") from None


@method("session.set_state")
class SetState(Write[SessionInfo]):
    """Reports what a session is doing. `error` names the provider's error that ended its turn.

    `last_words` is that error's text, and `resets_at` the Unix time at which a `usage-limit` ends.
    `prompted` says that a person has just prompted it, so the loop guard starts afresh.
    """

    state: Literal["working", "needs-input", "awaiting"]
    session: str = ""
    error: Label = ""
    prompted: bool = False
    last_words: Text = field(default="", kw_only=True)
    resets_at: float = field(default=0, kw_only=True)

    def apply(self, store: Store, caller: Caller) -> SessionInfo:
        config = caller.config
        session = caller.access_session(store, self.session)
        if session.ended:
            raise MootError(
                "session-ended",
                f"{in_text(session.name)} has ended ({session.reason}). "
                f"Use `moot session resume {in_command(session.name)}` first.",
            )
        if self.prompted:
            session = state_changes.apply_events(store, config, session, events.operator_wrote())
        if self._leaves_an_approval_open(store, caller, session):
            return details_of(session)
        run = store.runs.of_session(session.id)
        error = one_line(self.error, 200)
        busy = events.busy("working" if self.state == "awaiting" else self.state)
        if run and session.mode != "interactive":
            # Only the end of its run makes such a session idle, or starts a retry.
            store.runs.save(run, evolve(run, provider_error=error or run.provider_error))
            session = state_changes.apply_events(store, config, session, busy)
        elif error:
            said = events.last_words_said(excerpt_of_last_words(self.last_words))
            session = state_changes.apply_events(store, config, session, said)
            failure = classify_failure("", error, self.resets_at, store.wall_time)
            session = state_changes.back_off(store, config, session, failure, owes_a_run=False)
        elif not run and session.mode != "external":
            pass  # a late report from a run that is over must not keep the next from starting
        elif self.state != "awaiting":
            session = state_changes.apply_events(store, config, session, busy)
        elif session.state != "awaiting":
            session = state_changes.apply_events(store, config, session, events.turn_ended())
            remind_of_read_requests(store, config, caller.services.waits.open_waits, session)
        return details_of(session)

    def _leaves_an_approval_open(self, store: Store, caller: Caller, session: Session) -> bool:
        """Return whether to ignore this report because the session still waits for an approval.

        Other tool calls may go on meanwhile, so only the end of a turn counts, and only the session
        may report that. Otherwise a hint might be typed, whose Enter would answer the open dialog.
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
            raise invalid("A session cannot watch itself. Name another.")
        if session.ended:
            why = f"{in_text(session.name)} has already ended ({session.reason})."
            raise MootError("session-ended", why)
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
        """Delete a session that has ended and has no run left, and return its id."""
        session = caller.access_session(store, self.session)
        name = in_text(session.name)
        if not session.ended:
            advice = f"Use `moot session kill {in_command(session.name)}` first."
            raise MootError("session-alive", f"{name} has not ended. {advice}")
        if store.runs.of_session(session.id):
            why = f"The run of {name} is still ending. Try again shortly."
            raise MootError("session-alive", why)
        if session.id == caller.id and store.meters.get(meter_id("session", session.name)).budget:
            raise forbidden("A session cannot delete itself with its budget. Ask the operator.")
        state_changes.remove(store, caller.config, session)
        caller.audit(f"deleted the session {session.name}", store)
        return session.id
