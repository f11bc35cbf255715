"""The methods that the runner of an interactive run calls."""

import re
from functools import partial

from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.project_names import in_text, project_of
from ....storage.records import Environment, Session
from ....storage.store import Store
from ...base.repositories import repository_of
from ...base.units import NO_BUDGET
from ...base.validation import in_command
from ...mail.backlog import oldest_waking_mail
from ...mail.sending import OutgoingMessage, deliver
from ...sessions import events, state_changes
from ...sessions.views import SessionInfo, details_of
from ...supervisor.blockers import why_host_is_unavailable
from ...wakes.decision import hint_text
from ...wakes.runs import begin_run
from ..caller import Caller, forbidden, invalid
from . import session_creation
from .base import Label, Query, Text, method
from .budgets import refuse_if_over_budget
from .session_creation import Creating, NewSession, SessionName, commit_with_token, request_run


@method("run.open", also=["host"])
class OpenTerminal(Creating[NewSession]):
    """Makes an interactive session, or takes up one with that `name`, and starts its run.

    With a `run_id`, the caller is the run's runner and already holds its lock. Without one, the
    launcher starts it. With `unique`, a name that is taken gets a number. A `prompt` becomes a
    message to it, which gives it its first turn. With `here` or a `run_id`, it runs on the caller's
    machine, which has to be a daemon's or a host's. A host's token opens one only there.
    """

    name: SessionName
    run_id: Label = ""
    unique: bool = False
    prompt: Text = ""
    here: bool = field(default=False, kw_only=True)

    @property
    def _is_on_callers_machine(self) -> bool:
        return self.here or bool(self.run_id)

    async def run(self, caller: Caller) -> NewSession:
        if self.acp:
            raise invalid("An ACP agent has no terminal. Use `moot session new`.")
        if self.run_id and not re.fullmatch(r"[\w-]+", self.run_id):
            raise invalid("run_id: Use letters, digits and dashes.")
        step = partial(self._apply, caller)
        session = await commit_with_token(self, caller, step, for_its_run=bool(self.run_id))
        await caller.services.environments.sweep()
        return session

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> SessionInfo:
        """Create or reopen an interactive session, and begin or request its run."""
        config, context = caller.config, caller.context()
        is_elsewhere = self._is_on_callers_machine and not context.is_local(caller.machine)
        host = "" if self._is_on_callers_machine else self.host_for(store, caller, "")
        name = session_creation.new_session_name(store, caller, self.name)
        host = _terminal_host(store, caller.machine, project_of(name)) if is_elsewhere else host
        name = session_creation.free_name(store, name) if self.unique else name
        known = store.sessions.named(name)
        if caller.role == "host":
            self._check_host_token(store, caller, known)
        if known and known.mode == "interactive":
            session = self._reopen(store, caller, known, environment, host)
            session = state_changes.revive(store, config, session)
        else:
            draft = self.draft(store, caller, name, environment, host)
            draft = self.with_worktree(caller, draft)
            session = state_changes.add(store, evolve(draft, mode="interactive"))
        budget = self.give_budget(store, caller, session)
        refuse_if_over_budget(store, session)
        if not context.can_start(session):
            raise MootError("no-launcher", "This runtime does not host terminals.")
        if self.prompt:
            deliver(store, context, session, OutgoingMessage(caller.sender, self.prompt))
        if (self.run_id or is_elsewhere) and (snapshot := store.sessions.snapshot(session.id)):
            run_id = self.run_id or caller.services.new_id()
            session = begin_run(store, context, snapshot, run_id, machine=caller.machine).session
        else:
            session = request_run(store, caller, store.sessions.get(session.id) or session)
        return evolve(details_of(session), budget=budget)

    def _check_host_token(self, store: Store, caller: Caller, known: Session | None) -> None:
        """Refuse what a host's token may not do when it opens a terminal."""
        caller.own_host(store, caller.machine)
        overrides_operator = known and (known.reason == "killed" or self.budget != NO_BUDGET)
        if self.parent or overrides_operator or not self._is_on_callers_machine:
            raise forbidden(
                "A host's token opens a terminal only on its own machine. It gives it no parent, "
                "changes no budget, and takes up no session that was killed."
            )

    def check_host(self, store: Store, name: str) -> None:
        # A person at the host's own terminal may run what they like there.
        if self.agent or not self.run_id:
            super().check_host(store, name)

    def _reopen(
        self, store: Store, caller: Caller, session: Session, environment: Environment, host: str
    ) -> Session:
        """Update an existing interactive session with this call's settings, for a new run."""
        name = in_text(caller.access_session(store, session.id).name)
        if self.worktree and not session.worktree:
            raise invalid(f"{name} was made without a worktree. Choose another --name.")
        if self.cwd and session.cwd and not (session.project or host or session.host):
            _check_repository(session, self.cwd)
        if store.runs.of_session(session.id):
            advice = f"Use `moot attach {in_command(session.name)}`, or another --name."
            raise MootError("already-running", f"{name} is running. {advice}")
        if not (self.agent or self.command):
            if self._is_on_callers_machine and session.host != host:
                where = f"the host {session.host}" if session.host else "the daemon's machine"
                raise MootError("remote", f"The terminal of {name} is on {where}.")
            self.check_approvals(caller)
            renewal = self.environment_event(caller, environment)
            choice = events.approvals_chosen(self.approvals or session.approvals)
            return state_changes.apply_events(store, caller.config, session, renewal, choice)
        self.check_command(store, caller, host)
        setup = self.run_settings(store, caller, environment, host)
        return state_changes.apply_events(store, caller.config, session, setup)


def _terminal_host(store: Store, machine: str, project: str) -> str:
    """Return the name of the host on `machine`, or "" for a standby. Raise if none is usable."""
    host = store.hosts.on_machine(machine)
    if host is None or host.is_away:
        raise MootError(
            "remote",
            "A terminal needs a daemon or a host on its machine. Start `moot host NAME` here, "
            "with this MOOT_HOME.",
        )
    if why := why_host_is_unavailable(store, host.name, project):
        raise forbidden(f"That terminal cannot be on this machine: {why}.")
    return "" if host.is_a_daemon else host.name


def _check_repository(session: Session, folder: str) -> None:
    """Refuse to reopen a session from another repository, where the name seldom means the same."""
    theirs = repository_of(session.cwd)
    if theirs and theirs != repository_of(folder):
        raise MootError(
            "name-taken",
            f"{in_text(session.name)} belongs to another repository, {theirs}. "
            "Run `moot project init` here to give this one its own names, or use another --name.",
        )


@frozen
class Hint:
    text: str


@method("run.hint", "session")
class DueHint(Query[Hint]):
    """Returns the line that the caller's terminal should be given now, or nothing.

    A hint may have to wait for a pause in typing, so its runner asks just before it types.
    """

    def counts_as_activity(self) -> bool:
        return False

    def read(self, store: Store, caller: Caller) -> Hint:
        session = caller.own_session(store)
        if session.state not in ("working", "awaiting"):
            return Hint("")
        return Hint(hint_text(store, session, oldest_waking_mail(store, session)))
