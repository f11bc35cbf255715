"""`session.new`, and what all methods that make a session or a queue's workers share."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

from attrs import asdict, evolve, field, frozen

from ....storage.errors import MootError
from ....storage.project_names import DEFAULT, in_text, local, project_of
from ....storage.queues import Queue
from ....storage.records import Approving, Environment, Session, Workspace, Worktree
from ....storage.store import Store
from ...base.limits import COMMAND_BYTES, NAME_CHARACTERS, check_bytes
from ...base.processes import process_start_stamp
from ...base.repositories import repository_of
from ...base.text import one_line
from ...base.units import NO_BUDGET
from ...base.validation import check_host_name, check_session_name, in_command
from ...config.command_lines import agent_without_approvals
from ...config.profiles import SPEAKS_ACP
from ...config.settings import seconds
from ...mail.delivery_paths import PAST_HOP_LIMIT
from ...mail.sending import OutgoingMessage, deliver
from ...sessions import events, state_changes
from ...sessions.budgets import BudgetInfo
from ...sessions.views import SessionInfo, details_of
from ...supervisor.blockers import why_host_is_unavailable
from ...writer.environments import variables_of
from ..caller import Caller, forbidden, invalid
from ..lookup import stored_name
from .base import Folder, Inheriting, Label, R, Text, family, may_choose_commands, method
from .budgets import Amount, refuse_uncountable, set_session_budget

# What `git check-ref-format` refuses, and a dash at the start, which git would take for a flag.
_NOT_IN_A_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[/.]$|^(@|HEAD)$"
)


def may_be_in_a_repository(draft: Session) -> bool:
    """Return whether a session's folder may be in a repository. Only a host knows for its own."""
    return bool(draft.host or (draft.cwd and repository_of(draft.cwd)))


def check_can_have_worktrees(caller: Caller, draft: Session) -> None:
    """Refuse a draft that has nothing to run, no way to run git, or no repository."""
    if not (draft.agent or draft.command):
        raise invalid("A worktree is for runs. Give --agent PROFILE, or -- COMMAND.")
    if not (draft.host or caller.context().can_run_jobs):
        raise MootError("no-launcher", "This runtime's launcher cannot make worktrees.")
    if not may_be_in_a_repository(draft):
        folder = draft.cwd or "The default folder"
        raise invalid(f"{folder} is not in a git repository, which a worktree has to be made from.")


def refuse_another_repository(caller: Caller, queue: Queue, repository: str) -> None:
    """Refuse tasks that come from one repository, if the queue would do them in another.

    Paths can be compared only on one machine. Elsewhere, the caller may be in a clone.
    """
    clones = queue.workspace.clones if queue.workspace else ()
    known = [clone.path for clone in clones if clone.machine == caller.machine]
    if repository and known and repository not in known:
        name, project = in_text(queue.name), project_of(queue.name) or DEFAULT
        raise MootError(
            "other-repository",
            f"No task was added: {name} is for {one_line(known[-1])}, and you are in "
            f"{one_line(repository)}. For work here, make a queue with another name, or run `moot "
            f"project init` first to use the same one. For work there, add --project {project}. "
            f"If that repository has moved here, run `moot queue move {in_command(queue.name)}`.",
        )


def new_workspace(draft: Session, advice: str, branch: str = "") -> Workspace:
    """Return the workspace of a new session or queue. `advice` ends the error for a bad branch."""
    branch = branch.removeprefix("refs/heads/") or f"moot/{local(draft.name)}"
    if _NOT_IN_A_BRANCH.search(branch):
        raise invalid(f"git does not allow a branch named {branch!r}. {advice}")
    return Workspace(draft.id, local(draft.name), draft.cwd, branch)


SessionName = Annotated[str, check_session_name]


def _check_variable(pair: str) -> None:
    name, equals, _ = pair.partition("=")
    if not (name and equals):
        raise invalid(f"{pair[:80]!r} is not NAME=VALUE.")
    if name == "MOOT_TOKEN":
        raise invalid("Each run gets its own MOOT_TOKEN, and no token is stored.")


def _check_length(words: Sequence[str]) -> None:
    check_bytes("It", "".join(words), COMMAND_BYTES)


def _check_host(name: str) -> None:
    if name:
        check_host_name(name)


def _check_lease(lease: float) -> None:
    if lease and not 1 <= lease <= seconds("365d"):
        raise invalid("It must be from 1s to 365d.")


Variable = Annotated[str, _check_variable]
HostName = Annotated[str, _check_host]
SearchPath = Annotated[str, _check_length]


def new_session_name(store: Store, caller: Caller, name: str) -> str:
    to_store = stored_name(store, caller.project, name, store.sessions.named)
    check_session_name(local(to_store))
    return to_store


def free_name(store: Store, wanted: str) -> str:
    """Return the stored name `wanted`, shortened and numbered if it is taken."""
    surplus = max(0, len(local(wanted)) - (NAME_CHARACTERS - 8))
    return store.sessions.free_name(wanted, wanted[: len(wanted) - surplus])


def _host_of(store: Store, session: Session) -> str:
    """Return the name of the host that has the session's runs or its process, or ""."""
    host = store.hosts.on_machine(session.machine) if session.machine else None
    return session.host or (host.name if host and not host.is_a_daemon else "")


def process_event(caller: Caller, pid: int) -> events.Event:
    """Return the event that gives a session a pid. Only a local pid's start time is read."""
    start_stamp = process_start_stamp(pid) if caller.machine == caller.services.machine else 0
    return events.process_set(pid, start_stamp, caller.machine)


@family
class Creating(Inheriting[R]):
    """The parameters of every method that makes a session."""

    starts_work = True

    title: Label = field(default="", kw_only=True)
    parent: str = field(default="", kw_only=True)
    agent: str = field(default="", kw_only=True)
    command: Annotated[Sequence[str], _check_length] = field(default=(), kw_only=True)
    cwd: Folder = field(default="", kw_only=True)
    path: SearchPath = field(default="", kw_only=True)
    env: Annotated[Sequence[Variable], _check_length] = field(default=(), kw_only=True)
    budget: Amount = field(default=NO_BUDGET, kw_only=True)
    approvals: Approving = field(default="", kw_only=True)
    acp: bool = field(default=False, kw_only=True)
    worktree: bool | None = field(default=None, kw_only=True)

    def chosen_variables(self) -> dict[str, str]:
        return variables_of(self.env)

    def chooses_commands(self) -> bool:
        """Return whether the call names code to run, which needs more rights than a profile."""
        return bool(self.command or self.env)

    def draft(
        self, store: Store, caller: Caller, name: str, environment: Environment, host: str
    ) -> Session:
        """Check the call, and return the new session without storing it."""
        creator = caller.own_session(store)
        parent = caller.access_session(store, self.parent) if self.parent else creator
        self.check_command(store, caller, host)
        limit = caller.config.sessions.max_depth
        if not caller.is_operator and len(store.sessions.lineage(parent.id)) > limit:
            why = f"A session may nest children {limit} deep ([sessions] max_depth)."
            raise MootError("too-deep", why)
        return Session(
            caller.services.new_id(),
            name,
            self.title or local(name),
            "headless" if self.agent or self.command else "external",
            store.stamp,
            store.wall_time,
            parent_id=parent.id if self.parent or not caller.is_operator else "",
            spawned=not caller.is_operator,
            works_for=parent.works_for,
            unreachable=host and why_host_is_unavailable(store, host, project_of(name)),
            **asdict(self.run_settings(store, caller, environment, host), recurse=False),
        )

    def with_worktree(self, caller: Caller, draft: Session) -> Session:
        """Return the draft with a worktree and a branch of its own, if those were asked for."""
        if not self.worktree:
            return draft
        check_can_have_worktrees(caller, draft)
        worktree = Worktree(new_workspace(draft, "Choose another name."))
        machine = "" if draft.host else caller.services.machine
        return evolve(draft, worktree=worktree, machine=machine)

    def with_run_timeout(self, caller: Caller, draft: Session, limit: float) -> Session:
        """Return the draft with this run timeout, or raise if it may not have it."""
        general = caller.config.sessions.run_timeout
        if not caller.is_operator and 0 < seconds(general) < limit:
            raise forbidden(f"Only the operator may go beyond [sessions] run_timeout ({general}).")
        if limit and not caller.context().can_start(draft) and draft.mode == "external":
            raise invalid("A run timeout is for a session whose runs moot starts.")
        return evolve(draft, run_timeout=limit)

    def give_budget(self, store: Store, caller: Caller, session: Session) -> BudgetInfo | None:
        """Set any budget of a new session. Raise if one that covers it cannot count its agent."""
        is_given = self.budget != NO_BUDGET
        budget = set_session_budget(store, caller, session, self.budget) if is_given else None
        refuse_uncountable(store, caller.config, session)
        return budget

    def host_for(self, store: Store, caller: Caller, chosen: str) -> str:
        """Return the host for a new session's runs: the `chosen` one, or else the caller's."""
        if not (self.agent or self.command):
            if chosen:
                raise invalid("A host is for runs. Say what is to run there.")
            return ""
        return chosen or _host_of(store, caller.own_session(store))

    def run_settings(
        self, store: Store, caller: Caller, environment: Environment, host: str
    ) -> events.RunSettingsChanged:
        """Return the settings for runs. One machine's folders and variables go to no other."""
        creator = caller.own_session(store)
        path = (self.path if may_choose_commands(caller) else "") or creator.path
        return events.RunSettingsChanged(
            self.agent,
            (SPEAKS_ACP, *self.command) if self.acp else tuple(self.command),
            self.cwd or (creator.cwd if host in ("", _host_of(store, creator)) else ""),
            "" if host else path,
            evolve(environment, inherited="") if host else environment,
            self.approvals,
            host,
        )

    def check_host(self, store: Store, name: str) -> None:
        """Refuse what the host last said it cannot run. It decides again when it gets the run."""
        host = store.hosts.get(name)
        if host and self.agent and self.agent not in host.agents:
            raise MootError(
                "unknown-agent",
                f"The host {name} has no profile {self.agent[:80]!r}. "
                f"It has: {', '.join(host.agents)}. Add one to its config.toml.",
            )
        if host and self.chooses_commands() and not host.allows_commands:
            raise forbidden(
                f"The host {name} runs only its own profiles (--agent), with no other command or "
                "variables, unless its config.toml sets [host] allow_commands."
            )

    def check_approvals(self, caller: Caller) -> None:
        if self.approvals == "off" and not may_choose_commands(caller):
            raise forbidden("Only the operator may turn a profile's approvals off.")

    def check_command(self, store: Store, caller: Caller, host: str) -> None:
        """Raise unless the profile or command is valid, and the caller may run it on `host`."""
        profiles = caller.config.agents
        if self.agent and self.command:
            raise invalid("Give an agent profile or a command, not both.")
        if self.acp and not self.command:
            raise invalid('acp is for a command. In a profile, set protocol = "acp" instead.')
        if host:
            self.check_host(store, host)
        elif self.agent and self.agent not in profiles:
            raise MootError(
                "unknown-agent",
                f"There is no profile {self.agent[:80]!r}. There are: {', '.join(profiles)}. "
                "Add one under [agents.NAME] in config.toml.",
            )
        words = profiles[self.agent].command if self.agent in profiles else self.command
        if self.approvals == "ask" and (agent := agent_without_approvals(words, self.command)):
            raise invalid(
                f"{agent} lets no hook answer its permission prompts, so it cannot have "
                "approvals. Allow what it needs in one of its policy files."
            )
        self.check_approvals(caller)
        if self.chooses_commands() and not (may_choose_commands(caller) or caller.role == "host"):
            raise forbidden(
                "A session may start only agent profiles (--agent), with no command or variables "
                "of its own, unless the operator sets [sessions] allow_commands."
            )


@frozen(kw_only=True)
class NewSession(SessionInfo):
    """A session with its token, which lets its holder act as that session."""

    token: str = field(repr=False)


@frozen(kw_only=True)
class _StoredNewSession(SessionInfo):
    """The result stored for a repeat: what the token is derived from, but not the token."""

    token_generation: int = 0


async def commit_with_token(
    call: Inheriting[NewSession],
    caller: Caller,
    step: Callable[[Store, Environment], SessionInfo],
    *,
    for_its_run: bool = False,
) -> NewSession:
    """Commit a step that makes or finds a session, and return that session with its token."""

    def with_generation(store: Store, environment: Environment) -> _StoredNewSession:
        info = step(store, environment)
        session = store.sessions.get(info.id)
        assert session
        return _StoredNewSession(
            **asdict(info, recurse=False), token_generation=session.token_generation
        )

    # Nothing is read after the commit, since a failure then would look like a refusal.
    made = await call.commit_with_environment(caller, with_generation, _StoredNewSession)
    tokens, info = caller.services.tokens, asdict(made, recurse=False)
    del info["token_generation"]
    token = tokens.of_run(made, made.runs) if for_its_run else tokens.of_session(made)
    return NewSession(**info, token=token)


@method("session.new")
class CreateSession(Creating[NewSession]):
    """Makes a session: headless with an `agent` or a `command`, or else external.

    A `prompt` becomes its first message, which starts its first run. Its runs get the
    variables in `environment`, or a session's own, and then `env`, which holds NAME=VALUE.
    A `budget`, such as `5usd` or `2Mtok`, covers its descendants too.
    `run_timeout`, in seconds, ends each of its runs that takes longer.
    With `worktree`, it works in a git worktree of its own, on the branch `moot/NAME`.
    With a `host`, its runs go there, and get only the variables in `env`. An external session
    with a `lease` is unreachable once it has had no connection or call for so many seconds.
    """

    name: SessionName
    prompt: Text = ""
    pid: int = 0
    notifier: bool = False
    run_timeout: float = field(default=0, kw_only=True)
    host: HostName = field(default="", kw_only=True)
    lease: Annotated[float, _check_lease] = field(default=0, kw_only=True)

    def named_hosts(self) -> Sequence[str]:
        return [self.host]

    async def run(self, caller: Caller) -> NewSession:
        if self.notifier and not caller.is_operator:
            raise forbidden("Only the operator may make a notifier.")
        if self.pid and (self.agent or self.command):
            raise invalid("A pid is for an external session, which has no command.")
        if self.lease and (self.agent or self.command):
            raise invalid("A lease is for an external session, which has no command.")

        def step(store: Store, environment: Environment) -> SessionInfo:
            name = new_session_name(store, caller, self.name)
            host = self.host_for(store, caller, self.host)
            draft = self.draft(store, caller, name, environment, host)
            draft = self.with_run_timeout(caller, draft, self.run_timeout)
            draft = self.with_worktree(caller, draft)
            session = evolve(draft, notifier=self.notifier, lease=self.lease)
            if self.pid:
                session = process_event(caller, self.pid)(session, store.wall_time)
            state_changes.add(store, session)
            budget = self.give_budget(store, caller, session)
            if self.prompt:
                prompt = OutgoingMessage(caller.sender, self.prompt)
                sent = deliver(store, caller.context(), session, prompt)
                if sent.delivery is not PAST_HOP_LIMIT:
                    session = request_run(store, caller, session)
            return evolve(details_of(session), budget=budget)

        return await commit_with_token(self, caller, step)


def request_run(store: Store, caller: Caller, session: Session) -> Session:
    """Ask for a run of the session, if moot can start one. Raise if that exceeds the quota."""
    if not caller.context().can_start(session):
        return session
    if not caller.is_operator and caller.context().is_over_quota(store, session.parent_id):
        raise MootError(
            "too-many-children",
            f"A session may have {caller.config.sessions.max_running} children running at once "
            "([sessions] max_running). Wait for one to finish.",
        )
    return state_changes.apply_events(store, caller.config, session, events.run_owed())
