"""Making a queue."""

from functools import partial
from typing import Any

import trio
from attrs import evolve, frozen

from ....storage.errors import MootError
from ....storage.project_names import in_text, local
from ....storage.queues import Queue
from ....storage.records import Clone, Environment, Session
from ....storage.store import Store
from ....storage.usage import meter_id
from ...base.codec import encode
from ...base.validation import check_session_name, in_command
from ...queues.queue_actor import QueueActor, UntilDone, wait_until_deleted
from ...queues.slots import remove_worktrees
from ...queues.views import QueueInfo, queue_with_usage
from ...queues.workers import find_worker_blocker
from ...sessions.budgets import set_budget
from ..caller import Caller, invalid
from ..lookup import stored_name
from .base import Call, family, method
from .budgets import refuse_uncountable_queue
from .queue_settings import Plan, QueueSettings, as_flags, differences, has_budget, settings_of

_LONGEST_OPENING_SECONDS = 60


@method("queue.create", may_block=True)
class CreateQueue(QueueSettings[QueueInfo]):
    """Makes a queue. A task has `attempts` (3) attempts, each of at most `run_timeout` seconds.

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

    async def begin(self, caller: Caller) -> Call[Any]:
        self.check_settings()
        step = partial(self._apply, caller)
        return _WaitUntilOpen(self, await self.commit_with_environment(caller, step, QueueInfo))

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
        plan = self.plan(store, caller, name, environment, self.hosts_for(store, caller))
        queue, template = evolve(plan.queue, fingerprint=fingerprint), plan.template
        if failed and _may_keep_tasks(store, failed, template):
            queue = _reconfigure(store, failed, queue, template)
        elif known and not known.is_deleted and caller.can_access(store, known.owner_id):
            self._refuse_other_settings(store, caller, known, plan)
            return evolve(queue_with_usage(store, known, with_commands=True), existed=True)
        else:
            store.queues.add(queue, template)
            store.meters.remove([meter_id("queue", name)])  # a deleted namesake may have left one
        set_budget(store, caller.config, meter_id("queue", name), self.budget)
        refuse_uncountable_queue(store, caller.config, queue)
        return queue_with_usage(store, queue, with_commands=True)

    def _refuse_other_settings(
        self, store: Store, caller: Caller, known: Queue, plan: Plan
    ) -> None:
        """Raise unless the caller's own queue has these settings, perhaps since `queue.set`."""
        stored = settings_of(store, caller, Plan(known, store.queues.template(known.name)))
        names = differences(stored, settings_of(store, caller, plan))
        names |= set() if has_budget(store, known, self.budget) else {"budget"}
        # Without a folder on its host, only the caller's repository says what a queue is for.
        if known.workspace and self.repository and not self.cwd:
            is_for_it = Clone(caller.machine, self.repository) in known.workspace.clones
            names |= set() if is_for_it else {"cwd"}
        if not names and known.owner_id == caller.id:
            return
        how = f"with other settings ({as_flags(names)})" if names else "which another caller made"
        where = f", for {known.workspace.folder or 'a repository'}" if known.workspace else ""
        raise MootError(
            "name-taken",
            f"There is already a queue named {in_text(known.name)}, {how}{where}. Change it with "
            f"`moot queue set {in_command(known.name)}`, choose another name, or remove it with "
            "`moot queue delete`.",
        )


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
