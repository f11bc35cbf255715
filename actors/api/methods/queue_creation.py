"""Making a queue."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Annotated, Any

import trio
from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.project_names import in_text, local
from ....storage.queues import Agent, Baseline, Queue
from ....storage.records import Clone, Environment, Session
from ....storage.store import Store
from ....storage.usage import meter_id
from ...base.codec import encode
from ...base.limits import COMMAND_BYTES, check_bytes, too_large
from ...base.validation import check_host_name, check_label, check_session_name
from ...queues.baseline import NEEDS_A_REMOTE
from ...queues.queue_actor import QueueActor, UntilDone, wait_until_deleted
from ...queues.slots import remove_worktrees
from ...queues.views import QueueInfo, queue_with_usage
from ...queues.workers import find_worker_blocker
from ...sessions.budgets import set_budget
from ..caller import Caller, forbidden, invalid
from ..lookup import stored_name
from .base import Call, family, may_choose_commands, method
from .scheduled import Delay
from .session_creation import (
    Creating,
    check_can_have_worktrees,
    may_be_in_a_repository,
    new_workspace,
)

_DEFAULT_WORKERS = 4
_MOST_WORKERS = 256
_DEFAULT_CHECK_SECONDS = 1800
_LONGEST_OPENING_SECONDS = 60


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


@method("queue.create", may_block=True)
class CreateQueue(Creating[QueueInfo]):
    """Makes a queue. A task has `attempts` attempts, each of at most `run_timeout` seconds.

    With an `agent` or a `command` it starts a fresh headless child for each attempt, `workers` (4)
    at a time, under the same rights as `session.new`. Its `budget` covers their descendants too.
    With `hosts`, each runs on the one that is present and has the fewest. The same call again
    changes nothing.

    `agent` may name several profiles, as in `claude,codex`. The next takes over when one meets a
    usage limit or an account failure. `model` then has one model for each, or one for the first.

    With `worktree`, which is the default for an `agent` in a git repository, it is a coding queue.
    Each task then gets a worktree, which `setup` prepares, and its change lands on `branch` once
    `check` has passed. Each may take `check_timeout` seconds (1800). The call returns when the
    repository has been opened, and `queue.wait` when both have been tried there. If either failed,
    the queue is paused, and this call gives it new settings and tries again. `repository` is the
    caller's own. Tasks may be added from there, even if the queue works elsewhere.
    """

    name: Annotated[str, check_session_name]
    workers: int | None = field(default=None, kw_only=True)
    attempts: int = field(default=3, kw_only=True)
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

    async def begin(self, caller: Caller) -> Call[Any]:
        self._check_settings(caller)
        step = partial(self._apply, caller)
        return _WaitUntilOpen(self, await self.commit_with_environment(caller, step, QueueInfo))

    @property
    def _has_git_settings(self) -> bool:
        settings = (self.check, self.setup, self.check_timeout, self.base, self.branch, self.remote)
        return any(settings)

    def _check_settings(self, caller: Caller) -> None:
        """Refuse settings that are out of range, inconsistent, or forbidden to the caller."""
        if not self.attempts:
            raise invalid("attempts: It must be 1 or more.")
        if self.workers is not None and not 0 < self.workers <= _MOST_WORKERS:
            raise invalid(f"workers: It must be from 1 to {_MOST_WORKERS}.")
        if len(self.hosts) > _MOST_WORKERS:
            raise too_large("hosts: It", _MOST_WORKERS, "names")
        for_workers = (self.workers, self.env, self.hosts, self.worktree, self.allow, self.model)
        if (any(for_workers) or self._has_git_settings) and not (self.agent or self.command):
            raise invalid("Say what its workers run: --agent PROFILE, or -- COMMAND.")
        if self._has_git_settings and self.worktree is False:
            raise invalid("--check, --setup, --base, --branch and --remote all need worktrees.")
        if (self.branch or self.remote) and not may_choose_commands(caller):
            raise forbidden(
                "A session may not choose a queue's branch or remote, unless the operator sets "
                "[sessions] allow_commands."
            )

    def _agents(self) -> list[Agent]:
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

    def _fingerprint(self, caller: Caller) -> str:
        """Return a hash of these settings. It is keyed, since `env` may contain secrets."""
        repository = "" if self.cwd else self.repository
        settings = encode(evolve(self, environment={}, path="", key="", repository=repository))
        return caller.services.tokens.fingerprint(caller.id.encode() + settings)

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> QueueInfo:
        """Create the queue, reconfigure a failed one, or return an identical existing one."""
        name = stored_name(store, caller.project, self.name, store.queues.get)
        check_session_name(local(name))  # its workers are named after it
        fingerprint, known = self._fingerprint(caller), store.queues.get(name)
        failed = known if known and _may_reconfigure(store, caller, known) else None
        if known and known.fingerprint == fingerprint and not (known.is_deleted or failed):
            return evolve(queue_with_usage(store, known, with_commands=True), existed=True)
        first = self.host_for(store, caller, "".join(self.hosts[:1]))
        hosts = tuple(dict.fromkeys([first, *self.hosts])) if first else ()
        agent, *fallbacks = agents = self._agents()
        for each in agents if self.agent or self.command else ():
            for host in hosts or ("",):
                evolve(self, agent=each.name).check_command(store, caller, host)
        limits = (0, self.attempts, self.run_timeout)
        queue = Queue(name, caller.id, store.stamp, store.now, *limits, fingerprint=fingerprint)
        template: Session | None = None
        if self.agent or self.command:
            draft = evolve(self, agent=agent.name).draft(store, caller, name, environment, first)
            allow = tuple(" ".join(words.split()) for words in self.allow)
            template = evolve(draft, title=self.title, model=agent.model, allow=allow)
            template = evolve(template, works_for=(*draft.works_for, name), unreachable="")
            queue = evolve(queue, workers=self.workers or _DEFAULT_WORKERS, hosts=hosts)
            queue = self._with_worktrees(caller, evolve(queue, fallbacks=tuple(fallbacks)), draft)
        if failed and _may_keep_tasks(store, failed, template):
            queue = _reconfigure(store, failed, queue, template)
        elif known and known.workspace and not known.is_deleted:
            raise MootError(
                "name-taken",
                f"There is already a queue named {in_text(name)}, with other settings, for "
                f"{known.workspace.folder or 'a repository'}. Choose another name, or remove that "
                "one with `moot queue delete`.",
            )
        else:
            store.queues.add(queue, template)
            store.meters.remove([meter_id("queue", name)])  # a deleted namesake may have left one
        set_budget(store, caller.config, meter_id("queue", name), self.budget)
        return queue_with_usage(store, queue, with_commands=True)

    def _with_worktrees(self, caller: Caller, queue: Queue, draft: Session) -> Queue:
        """Return the queue as a coding queue, if that was asked for or is the default."""
        is_asked_for = self.worktree or self._has_git_settings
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
        time_limit = self.check_timeout or _DEFAULT_CHECK_SECONDS
        workspace = evolve(workspace, setup=self.setup, check=self.check, time_limit=time_limit)
        return evolve(queue, workspace=workspace, baseline=baseline)


def _may_reconfigure(store: Store, caller: Caller, queue: Queue) -> bool:
    """Return whether the caller's own idle queue is paused because its set-up or check failed."""
    has_failed = bool(queue.baseline and queue.baseline.state == "failed")
    is_in_use = queue.is_deleted or any(slot.is_busy for slot in store.slots.of_queue(queue.name))
    return has_failed and queue.owner_id == caller.id and not is_in_use


def _may_keep_tasks(store: Store, queue: Queue, template: Session | None) -> bool:
    """Return whether new workers would be in the folder that the queue's tasks were meant for."""
    before = store.queues.template(queue.name)
    return not queue.total or bool(before and template and before.cwd == template.cwd)


def _reconfigure(store: Store, old: Queue, new: Queue, template: Session | None) -> Queue:
    """Give a queue the settings of a new one and fresh worktrees, and keep its tasks."""
    settings = ("workers", "attempts", "run_timeout", "hosts", "fingerprint", "workspace")
    changes = {name: getattr(new, name) for name in (*settings, "fallbacks")}
    queue = evolve(old, **changes, baseline=new.baseline, is_paused=False, changed_at=store.now)
    remove_worktrees(store, old)
    store.queues.replace(old, queue, template)
    return queue


@frozen
class _Opened:
    """A new coding queue, or the `error` for which it was removed again."""

    queue: QueueInfo
    error: str = ""


@family
class _WaitUntilOpen(Call[QueueInfo]):
    """The rest of `queue.create`: wait for the repository to open, or remove the queue again."""

    method = "the wait for a queue's repository"

    call: CreateQueue
    made: QueueInfo

    async def run(self, caller: Caller) -> QueueInfo:
        services, name = caller.services, self.made.name
        if self.made.baseline is None or self.made.existed:
            return self.made

        def is_open(store: Store) -> bool:
            queue = store.queues.get(name)
            if not (queue and queue.baseline and queue.baseline.state == "opening"):
                return True
            return bool(find_worker_blocker(store, services.context(), queue))  # its host is away

        try:
            with trio.move_on_after(_LONGEST_OPENING_SECONDS):
                await services.actors.ask(QueueActor, name, UntilDone(is_open))
            opened = await self.call.commit_final_result(caller, self._keep_or_discard, _Opened)
        except MootError:  # the queue is stored, so this must not look like a refusal
            return self.made
        if opened.error:
            await wait_until_deleted(services.actors, name)
            raise invalid(opened.error)
        return opened.queue

    def _keep_or_discard(self, store: Store) -> _Opened:
        """Delete a queue whose repository did not open, unless it has been given a task."""
        queue = store.queues.get(self.made.name)
        if queue is None or queue.created_at != self.made.created_at:
            return _Opened(self.made)
        baseline = queue.baseline
        if baseline and baseline.state == "failed" and not (baseline.machine or queue.total):
            store.queues.mark_deleted(queue.name)
            advice = " --no-worktree does without git." * baseline.is_optional
            return _Opened(self.made, baseline.detail + advice)
        return _Opened(queue_with_usage(store, queue, with_commands=True))
