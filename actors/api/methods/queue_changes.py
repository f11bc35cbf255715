"""`queue.set`, which changes the settings of a queue.

It lays the given settings over the stored ones, and checks the result as `queue.create` would.
Most changes are for later workers alone. A change to how or where work is checked and landed needs
a queue in which no task has begun, and is followed by a new baseline.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, get_args

from attrs import evolve, field, fields_dict

from ....storage.project_names import in_text
from ....storage.queues import Baseline, Queue
from ....storage.records import Environment, Session
from ....storage.store import Store
from ....storage.usage import meter_id
from ...base.repositories import repository_of
from ...base.validation import in_command
from ...queues.attempts import take_from_holder
from ...queues.environment import WORKTREE_LOCATION
from ...queues.slots import release_slot, remove_worktrees
from ...queues.suspensions import all_need_a_person, lift_suspensions
from ...queues.timeouts import kill_worker
from ...queues.views import QueueInfo, queue_with_usage
from ...sessions.budgets import set_budget
from ...writer.environments import variables_of
from ..caller import Caller, forbidden, invalid
from .base import Folder, may_choose_commands, method
from .budgets import refuse_uncountable_queue
from .coding_queues import refuse_unknown_base
from .queue_settings import (
    DEFAULT_ATTEMPTS,
    DEFAULT_WORKERS,
    Plan,
    QueueSettings,
    Settings,
    as_flags,
    as_pairs,
    differences,
    join_models,
    settings_of,
    variables_from_owner,
)
from .queues import own_queue

_Limit = Literal["workers", "attempts", "run_timeout", "budget", "title"]
_Program = Literal["agent", "command", "acp", "model", "hosts", "env"]
_GitSetting = Literal["worktree", "check", "setup", "check_timeout", "base", "branch", "remote"]
Setting = Literal[_Limit, _Program, _GitSetting, "allow", "approvals", "cwd", "parent"]

_DEFAULTS = {name: fields_dict(QueueSettings)[name].default for name in get_args(Setting)}


@method("queue.set", may_block=True)
class SetQueue(QueueSettings[QueueInfo]):
    """Changes the settings that it is given, which are those of `queue.create`, and no others.

    An empty value counts as not given: `clear` names the settings that go back to their defaults.
    `env` adds to the queue's variables, and any other list replaces the old one. Attempts that are
    under way keep their agent, variables and `run_timeout`. A new `agent`, `model`, `command`,
    `hosts` or `env` ends its suspensions, and a pause that those have caused.

    A coding queue refuses a new `check`, `setup`, `base`, `branch`, `remote`, `cwd`, `hosts` or
    `worktree` while tasks are under way. It tries them before the next task, as a new queue does.
    `folder`, `path` and `environment` are the caller's, for a queue that had no workers here.
    """

    clear: Sequence[Setting] = field(default=(), kw_only=True)
    folder: Folder = field(default="", kw_only=True)

    async def run(self, caller: Caller) -> QueueInfo:
        if not self._given():
            raise invalid("Give a setting to change, or name one to clear.")
        self._refuse_contradictions()
        plan, stored = await caller.read(partial(self._read, caller))
        if plan.queue.workspace and (self.base or self.remote):
            await self._check_base(caller)
        step = partial(self._apply, caller, stored.get("env", ()))
        call = evolve(self, env=self._with_variables(stored))
        queue = await call.commit_with_environment(caller, step, QueueInfo)
        await caller.services.environments.sweep()
        return queue

    def _refuse_contradictions(self) -> None:
        """Refuse a setting that is both given and cleared. For `env`, that replaces the list."""
        given = evolve(self, clear=(), env=())._given()
        if both := given.keys() & set(self.clear):
            raise invalid(f"{as_flags(both)}: Give it or clear it, not both.")

    async def _check_base(self, caller: Caller) -> None:
        """Refuse an unknown base or remote, unless the queue is to open another checkout."""
        given = self._given()
        if not given.keys() & {"cwd", "hosts"}:
            self.check_may_choose_branch(caller)
            changes = {name: given[name] for name in ("base", "remote") if name in given}
            await refuse_unknown_base(caller, self.name, changes)

    def _given(self) -> Settings:
        """Return the settings that this call gives or clears."""
        values = {name: getattr(self, name) for name in _DEFAULTS}
        given = {name: value for name, value in values.items() if value != _DEFAULTS[name]}
        return {name: _DEFAULTS[name] for name in self.clear} | given

    def _read(self, caller: Caller, store: Store) -> tuple[Plan, Settings]:
        queue = own_queue(store, caller, self.name)
        plan = Plan(queue, store.queues.template(queue.name))
        return plan, settings_of(store, caller, plan)

    def _with_variables(self, stored: Settings) -> tuple[str, ...]:
        kept = () if "env" in self.clear else stored.get("env", ())
        return as_pairs(variables_of([*kept, *self.env]))

    def _apply(
        self, caller: Caller, variables: Sequence[str], store: Store, environment: Environment
    ) -> QueueInfo:
        """Check and store the new settings. `environment` was made from the stored `variables`."""
        old, stored = self._read(caller, store)
        if stored.get("env", ()) != variables:
            raise invalid(f"{in_text(old.queue.name)} has changed meanwhile. Try again.")
        wanted, given = self._laid_over(stored), self._given()
        wanted.check_settings()
        if given.keys() <= set(get_args(_Limit)):
            new = wanted._with_new_limits(old)
        else:
            _check_may_change_runs(caller, evolve(self, **_DEFAULTS | stored))
            new = wanted._with_new_runs(store, caller, old, given, environment)
        settings = settings_of(store, caller, new)
        changed = differences(stored, settings) | (given.keys() & {"budget"})
        changed |= {"base"} if "base" in self.clear and stored.get("base") else set()
        if changed:
            _store(store, caller, old, new, changed, _moves_worktrees(stored, settings, changed))
        if "budget" in given:
            set_budget(store, caller.config, meter_id("queue", old.queue.name), wanted.budget)
        queue = own_queue(store, caller, self.name)
        if changed & {"budget", "agent", "command", "acp", "hosts", "parent"}:
            refuse_uncountable_queue(store, caller.config, queue)
        return queue_with_usage(store, queue, with_commands=True)

    def _laid_over(self, stored: Settings) -> "SetQueue":
        """Return this call with the stored settings that it neither replaces nor rules out."""
        given, kept = self._given(), stored | {"parent": ""}

        def drop(*names: str) -> None:
            kept.update({name: _DEFAULTS[name] for name in names})

        if self.agent:
            drop("command", "acp")
        elif self.command:
            drop("agent", *["model"] * bool(stored.get("agent")))
        elif given.keys() & {name for name in ("agent", "command") if stored.get(name)}:
            _refuse_to_drop_commands(stored, given)
            limits = {name: stored[name] for name in ("attempts", "run_timeout")}
            return evolve(self, **limits | given)  # it has no workers from now on
        if self.worktree is False:
            drop("check_timeout", "base", "branch", "remote")
        elif self.has_git_settings:
            drop("worktree")
        hosts = given.get("hosts", stored.get("hosts"))
        if "cwd" in given or "cwd" not in stored or bool(hosts) != bool(stored["hosts"]):
            kept["cwd"] = "" if hosts else self.folder
            given = {name: value for name, value in given.items() if value or name != "cwd"}
        wanted = evolve(self, **kept | given | {"env": self._with_variables(stored)})
        if not (wanted.agent and stored.get("agent")) or "model" in self.clear:
            return wanted
        return evolve(wanted, model=self._models_for(wanted.agent, stored))

    def _models_for(self, agents: str, stored: Settings) -> str:
        """Return the models for these agents. Each keeps its own, unless it is given another."""
        if "," in self.model:
            return self.model
        before = evolve(self, agent=stored["agent"], model=stored["model"]).agents()
        models: list[str] = []
        for name in agents.split(","):
            same = [agent for agent in before if agent.name == name.strip()]
            models.append(same[0].model if same else "")
            before = [agent for agent in before if agent not in same[:1]]
        return join_models([self.model or models[0], *models[1:]])

    def _with_new_limits(self, old: Plan) -> Plan:
        queue, template = old
        workers = (self.workers or DEFAULT_WORKERS) if template else 0
        queue = evolve(queue, workers=workers, attempts=self.attempts or DEFAULT_ATTEMPTS)
        queue = evolve(queue, run_timeout=self.run_timeout)
        return Plan(queue, template and evolve(template, title=self.title))

    def _with_new_runs(
        self, store: Store, caller: Caller, old: Plan, given: Settings, environment: Environment
    ) -> Plan:
        """Plan a queue with these settings, which keeps what the old one has from its creator."""
        has_new_hosts = "hosts" in given or old.template is None
        hosts = self.hosts_for(store, caller) if has_new_hosts else old.queue.hosts
        queue, template = self.plan(store, caller, old.queue.name, environment, hosts)
        queue = evolve(queue, owner_id=old.queue.owner_id)
        if not (template and old.template):
            return Plan(queue, template)
        kept: dict[str, Any] = {}
        if "parent" not in given:
            kept |= {n: getattr(old.template, n) for n in ("parent_id", "spawned", "works_for")}
        if hosts == old.queue.hosts:
            own = environment.chosen[-1:] if self.env else ()
            chosen = variables_from_owner(store, old.queue, old.template) + own
            kept["environment"] = evolve(old.template.environment, chosen=chosen)
            kept |= {"path": old.template.path, "cwd": self.cwd}
        return Plan(queue, evolve(template, **kept))


def _refuse_to_drop_commands(stored: Settings, given: Settings) -> None:
    """Refuse to let a check or a set-up go with a queue's workers, unless it is cleared too."""
    if lost := [name for name in ("check", "setup") if stored.get(name) and name not in given]:
        raise invalid(
            f"A queue without workers cannot keep its {as_flags(set(lost))}. To do without, add "
            f"--clear {','.join(lost)}. To change the agent, give just --agent."
        )


def _check_may_change_runs(caller: Caller, stored: SetQueue) -> None:
    """Refuse a caller who could not have made the queue as it is, and so may not undo that."""
    is_privileged = stored.branch or stored.remote or stored.approvals == "off"
    if (is_privileged or stored.chooses_commands()) and not may_choose_commands(caller):
        raise forbidden(
            "This queue has settings that a session may not choose, so a session may change only "
            "its limits and title, unless the operator sets [sessions] allow_commands."
        )


def _moves_worktrees(before: Settings, after: Settings, changed: set[str]) -> bool:
    """Return whether the queue needs other worktrees, or gets or loses them."""
    if not (before.get("worktree") or after.get("worktree")):
        return False
    old, new = (variables_of(settings.get("env", ())) for settings in (before, after))
    has_new_home = any(old.get(name) != new.get(name) for name in WORKTREE_LOCATION)
    return has_new_home or bool(changed & {"worktree", "base", "branch", "remote", "cwd", "hosts"})


def _store(
    store: Store, caller: Caller, old: Plan, new: Plan, changed: set[str], moves_worktrees: bool
) -> None:
    """Store a queue's changed settings, and begin a baseline if they need one."""
    before, planned = old.queue, new.queue
    names = ("workers", "attempts", "run_timeout", "hosts", "fallbacks")
    queue = evolve(before, **{name: getattr(planned, name) for name in names}, fingerprint="")
    has_failed = bool(before.baseline and before.baseline.state == "failed")
    worth_a_trial = {"check", "setup", *(("env", "check_timeout") if has_failed else ())}
    needs_a_trial = moves_worktrees or bool(changed & worth_a_trial)
    if not new.template and old.template and store.queues.taker_ids(queue.name, "worker"):
        raise _busy_error(before, "It cannot do without workers")
    if needs_a_trial:
        _vacate_slots(store, caller, before, changed - set(get_args(_Limit)))
    has_new_program = bool(changed & set(get_args(_Program)))
    if (needs_a_trial and has_failed) or (has_new_program and all_need_a_person(before)):
        queue = evolve(queue, is_paused=False)  # moot had paused it, for what has now changed
    if moves_worktrees:
        queue = _with_new_worktrees(store, queue, new, has_new_folder="cwd" in changed)
        remove_worktrees(store, before)
        store.queues.replace(before, queue, new.template)
    else:
        queue = _with_new_commands(queue, planned, needs_a_trial=needs_a_trial)
        store.queues.set_template(queue.name, new.template)
        store.queues.save(before, queue)
    if before.run_timeout and not queue.run_timeout:
        for task in store.tasks.list_held(queue.name):
            store.timers.cancel("task-overdue", task.id)
    if has_new_program:
        lift_suspensions(store, queue)


def _with_new_commands(queue: Queue, planned: Queue, *, needs_a_trial: bool) -> Queue:
    """Return the queue with the planned set-up and check, in the worktrees that it has."""
    if not (queue.workspace and queue.baseline and planned.workspace):
        return queue
    commands = {n: getattr(planned.workspace, n) for n in ("setup", "check", "time_limit")}
    baseline = Baseline(machine=queue.baseline.machine) if needs_a_trial else queue.baseline
    return evolve(queue, workspace=evolve(queue.workspace, **commands), baseline=baseline)


def _with_new_worktrees(store: Store, queue: Queue, new: Plan, *, has_new_folder: bool) -> Queue:
    """Return the queue with the planned workspace. Raise if its tasks or members rule that out."""
    workspace, name = new.queue.workspace, in_text(queue.name)
    if workspace and store.queues.taker_ids(queue.name, "member"):
        raise invalid(f"{name} has members, who get no worktrees. They have to leave it first.")
    if workspace and new.template and queue.workspace:
        clones = queue.workspace.clones
        if has_new_folder and _is_in_another_repository(queue, new.template):
            if queue.total:
                raise invalid(
                    f"The tasks of {name} are for {queue.workspace.folder}. For another "
                    "repository, make another queue. If that one has moved, run `moot queue move "
                    f"{in_command(queue.name)}`."
                )
            clones = workspace.clones
        workspace = evolve(workspace, clones=clones)
    return evolve(queue, workspace=workspace, baseline=new.queue.baseline)


def _is_in_another_repository(queue: Queue, template: Session) -> bool:
    """Return whether the new folder is in none of the queue's clones. Only a host knows its own."""
    known = {clone.path for clone in queue.workspace.clones} if queue.workspace else set[str]()
    return bool(known) and not template.host and repository_of(template.cwd) not in known


def _vacate_slots(store: Store, caller: Caller, queue: Queue, changed: set[str]) -> None:
    """Free all slots for a new baseline, or raise if a task has got beyond its set-up.

    A task whose set-up keeps failing never gets further, so it goes back and keeps its attempt.
    """
    slots = [slot for slot in store.slots.of_queue(queue.name) if slot.is_busy]
    unprepared = {slot.task_id for slot in slots if slot.stage == "preparing"}
    held = {task.id for task in store.tasks.list_held(queue.name) if not task.dropped_for}
    begun = held | {slot.task_id for slot in slots}
    if queue.checking or begun - unprepared - {""}:
        raise _busy_error(queue, f"{as_flags(changed)} cannot change")
    cause = "The queue's settings changed before work on it began."
    for slot in slots:
        if worker := store.sessions.get(slot.worker_id):
            take_from_holder(store, slot.task_id, "no-worktree", cause)
            kill_worker(store, caller.config, worker, cause)
        release_slot(store, queue, slot)


def _busy_error(queue: Queue, what: str) -> Exception:
    name = in_command(queue.name)
    return invalid(
        f"Nothing was changed. {what} while tasks of {in_text(queue.name)} are under way. Let them "
        f"finish first, with `moot queue pause {name}` and `moot queue wait {name}`."
    )
