"""The settings of a queue, as `queue.create` and `queue.set` take, check and compare them."""

import os
from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Any, NamedTuple

from attrs import evolve, field

from ....storage.project_names import local
from ....storage.queues import Agent, Baseline, Queue
from ....storage.records import Clone, Environment, Session, Workspace
from ....storage.store import Store
from ....storage.usage import meter_id
from ...base.limits import COMMAND_BYTES, check_bytes, too_large
from ...base.units import NO_BUDGET, format_budget, parse_budget
from ...base.validation import check_host_name, check_label, check_session_name
from ...config.profiles import SPEAKS_ACP
from ...queues.baseline import NEEDS_A_REMOTE
from ...queues.suspensions import agents_of
from ..caller import Caller, forbidden, invalid
from .base import R, family, may_choose_commands
from .scheduled import Delay
from .session_creation import (
    Creating,
    check_can_have_worktrees,
    may_be_in_a_repository,
    new_workspace,
)

DEFAULT_WORKERS = 4
DEFAULT_ATTEMPTS = 3
DEFAULT_CHECK_SECONDS = 1800
_MOST_WORKERS = 256

# Settings by the names of their parameters.
Settings = dict[str, Any]


def _check_command(command: str) -> None:
    check_bytes("It", command, COMMAND_BYTES // 2)  # it is passed on as a single argument
    if command.isspace():
        raise invalid("It has only white space.")


def _check_argument(word: str) -> None:
    check_label(word)
    if word.startswith("-"):
        raise invalid("It starts with a dash, so it would be taken for a flag.")


def _check_allowed_command(words: str) -> None:
    _check_argument(words)
    if not words.strip() or set(words) & set("*?;&|<>`$()\n"):
        raise invalid("Give the first words of one command, such as 'npm test', with no pattern.")


ShellCommand = Annotated[str, _check_command]
Argument = Annotated[str, _check_argument]


class Plan(NamedTuple):
    """A queue with the session that its workers are copied from, if it has workers."""

    queue: Queue
    template: Session | None


@family
class QueueSettings(Creating[R]):
    """The parameters of the methods that give a queue its settings."""

    name: Annotated[str, check_session_name]
    workers: int | None = field(default=None, kw_only=True)
    attempts: int | None = field(default=None, kw_only=True)
    run_timeout: Delay = field(default=0, kw_only=True)
    hosts: Sequence[Annotated[str, check_host_name]] = field(default=(), kw_only=True)
    check: ShellCommand = field(default="", kw_only=True)
    setup: ShellCommand = field(default="", kw_only=True)
    check_timeout: Delay = field(default=0, kw_only=True)
    base: Argument = field(default="", kw_only=True)
    branch: Argument = field(default="", kw_only=True)
    remote: Argument = field(default="", kw_only=True)
    allow: Sequence[Annotated[str, _check_allowed_command]] = field(default=(), kw_only=True)
    model: Argument = field(default="", kw_only=True)
    repository: str = field(default="", kw_only=True)

    def named_hosts(self) -> Sequence[str]:
        return self.hosts

    def chooses_commands(self) -> bool:
        return super().chooses_commands() or bool(self.check or self.setup or self.allow)

    @property
    def has_git_settings(self) -> bool:
        settings = (self.check, self.setup, self.check_timeout, self.base, self.branch, self.remote)
        return any(settings)

    def check_settings(self) -> None:
        """Refuse settings that are out of range or inconsistent."""
        if self.attempts == 0:
            raise invalid("attempts: It must be 1 or more.")
        if self.workers is not None and not 0 < self.workers <= _MOST_WORKERS:
            raise invalid(f"workers: It must be from 1 to {_MOST_WORKERS}.")
        if len(self.hosts) > _MOST_WORKERS:
            raise too_large("hosts: It", _MOST_WORKERS, "names")
        for_workers = (self.workers, self.env, self.hosts, self.worktree, self.allow, self.model)
        if (any(for_workers) or self.has_git_settings) and not (self.agent or self.command):
            raise invalid("Say what its workers run: --agent PROFILE, or -- COMMAND.")
        if "," in self.model and "," not in self.agent:
            raise invalid("model: A list of models needs a list of agents, as in --agent A,B.")
        if self.has_git_settings and self.worktree is False:
            raise invalid("--check, --setup, --base, --branch and --remote all need worktrees.")

    def check_may_choose_branch(self, caller: Caller) -> None:
        if (self.branch or self.remote) and not may_choose_commands(caller):
            raise forbidden(
                "A session may not choose a queue's branch or remote, unless the operator sets "
                "[sessions] allow_commands."
            )

    def agents(self) -> list[Agent]:
        """Return the profiles that workers may run, in order, each with its model."""
        if "," not in self.agent:
            return [Agent(self.agent, self.model)]
        names = [name.strip() for name in self.agent.split(",")]
        models = [model.strip() for model in self.model.split(",")]
        if not all(names):
            raise invalid("agent: A name in the list is empty.")
        if len(models) not in (1, len(names)):
            raise invalid(f"model: Give one for each of the {len(names)} agents, or just one.")
        if any(model.startswith("-") for model in models):
            raise invalid("model: It starts with a dash, so it would be taken for a flag.")
        agents = [Agent(name, model) for name, model in zip_longest(names, models, fillvalue="")]
        if len(set(agents)) < len(agents):
            raise invalid("agent: A profile is named twice with the same model.")
        return agents

    def hosts_for(self, store: Store, caller: Caller) -> tuple[str, ...]:
        """Return the hosts for the workers: those that were chosen, or else the caller's."""
        first = self.host_for(store, caller, "".join(self.hosts[:1]))
        return tuple(dict.fromkeys([first, *self.hosts])) if first else ()

    def plan(
        self,
        store: Store,
        caller: Caller,
        name: str,
        environment: Environment,
        hosts: Sequence[str],
    ) -> Plan:
        """Check that the caller may have these settings, and return a new queue with them."""
        self.check_may_choose_branch(caller)
        limits = (0, self.attempts or DEFAULT_ATTEMPTS, self.run_timeout)
        queue = Queue(name, caller.id, store.stamp, store.now, *limits)
        if not (self.agent or self.command):
            return Plan(queue, None)
        first, *fallbacks = agents = self.agents()
        for agent in agents:
            for host in hosts or ("",):
                evolve(self, agent=agent.name).check_command(store, caller, host)
        call = evolve(self, agent=first.name)
        draft = call.draft(store, caller, name, environment, "".join(hosts[:1]))
        allow = tuple(" ".join(words.split()) for words in self.allow)
        template = evolve(draft, title=self.title, model=first.model, allow=allow)
        template = evolve(template, works_for=(*draft.works_for, name), unreachable="")
        queue = evolve(queue, workers=self.workers or DEFAULT_WORKERS, hosts=tuple(hosts))
        queue = evolve(queue, fallbacks=tuple(fallbacks))
        return Plan(self._with_worktrees(caller, queue, draft), template)

    def _with_worktrees(self, caller: Caller, queue: Queue, draft: Session) -> Queue:
        """Return the queue as a coding queue, if that was asked for or is the default."""
        is_asked_for = self.worktree or self.has_git_settings
        if is_asked_for:
            check_can_have_worktrees(caller, draft)
            if len(queue.hosts) > 1 and not self.remote:
                raise invalid(NEEDS_A_REMOTE)
        else:
            is_possible = draft.host or caller.context().can_run_jobs
            is_the_default = self.worktree is None and self.agent and may_be_in_a_repository(draft)
            if not (is_possible and is_the_default):
                return queue
        baseline = Baseline(is_optional=not is_asked_for)
        clones = (Clone(caller.machine, self.repository),) if self.repository else ()
        workspace = new_workspace(draft, "Choose another with --branch.", self.branch)
        workspace = evolve(workspace, base=self.base, remote=self.remote, clones=clones)
        time_limit = self.check_timeout or DEFAULT_CHECK_SECONDS
        workspace = evolve(workspace, setup=self.setup, check=self.check, time_limit=time_limit)
        return evolve(queue, workspace=workspace, baseline=baseline)


def settings_of(store: Store, caller: Caller, plan: Plan) -> Settings:
    """Return the parameters that would make this queue, apart from its budget."""
    queue, template = plan
    settings: Settings = {"attempts": queue.attempts, "run_timeout": queue.run_timeout}
    if template is None:
        return settings
    agents = agents_of(queue, template)
    is_acp = template.command[:1] == (SPEAKS_ACP,)
    passed_on = variables_from_owner(store, queue, template)
    own = [name for name in template.environment.chosen if name not in passed_on]
    variables = caller.services.environments.store.read(*own)
    settings |= {
        "workers": queue.workers,
        "hosts": queue.hosts,
        "agent": ",".join(agent.name for agent in agents),
        "model": join_models([agent.model for agent in agents]),
        "command": template.command[is_acp:],
        "acp": is_acp,
        "env": as_pairs(variables),
        "parent": template.parent_id,
        "worktree": queue.workspace is not None,
    }
    settings |= {name: getattr(template, name) for name in ("title", "cwd", "allow", "approvals")}
    return settings | _git_settings(queue, queue.workspace) if queue.workspace else settings


def _git_settings(queue: Queue, workspace: Workspace) -> Settings:
    """Return a coding queue's parameters. A default branch is "", since naming one needs rights."""
    settings = {name: getattr(workspace, name) for name in ("check", "setup", "base", "remote")}
    settings["branch"] = "" if workspace.branch == f"moot/{local(queue.name)}" else workspace.branch
    settings["check_timeout"] = workspace.time_limit
    if workspace.first_folder:  # it was moved
        settings["cwd"] = os.path.normpath(os.path.join(workspace.folder, workspace.subfolder))
    return settings


def join_models(models: Sequence[str]) -> str:
    return ",".join(models) if any(models[1:]) else models[0]


def as_pairs(variables: dict[str, str]) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in sorted(variables.items()))


def variables_from_owner(store: Store, queue: Queue, template: Session) -> tuple[str, ...]:
    """Return the names of the chosen sets of variables that a queue has from its owner."""
    owner = store.sessions.get(queue.owner_id)
    theirs = owner.environment.chosen if owner else ()
    return tuple(name for name in template.environment.chosen if name in theirs)


def differences(stored: Settings, wanted: Settings) -> set[str]:
    """Return the names of the settings that differ."""
    names = {n for n in {*stored, *wanted} if (stored.get(n) or None) != (wanted.get(n) or None)}
    # A stored base is the full name of a ref. A new queue's may be short, or left to git.
    base = wanted.get("base", "")
    if not base or stored.get("base") in (f"refs/heads/{base}", f"refs/remotes/{base}"):
        names.discard("base")
    return names


def has_budget(store: Store, queue: Queue, amount: str) -> bool:
    """Return whether `amount` is the queue's own budget."""
    budget = store.meters.get(meter_id("queue", queue.name)).budget
    stored = format_budget(budget.usd, budget.tokens) if budget else NO_BUDGET
    return stored == (amount if amount == NO_BUDGET else format_budget(*parse_budget(amount)))


def as_flags(names: set[str]) -> str:
    """Format the names of settings as the command line has them."""
    special = {"hosts": "--host", "command": "the command"}
    return ", ".join(special.get(name, f"--{name.replace('_', '-')}") for name in sorted(names))
