"""Showing, joining and controlling queues."""

from functools import partial

from attrs import evolve, field, frozen

from ....storage.database import timestamp
from ....storage.project_names import MarkedText, Name, in_text
from ....storage.queues import Queue, Taker
from ....storage.records import Environment
from ....storage.store import Store
from ....storage.tasks import Task, TaskState, Texts
from ....storage.usage import meter_id
from ...base.limits import MESSAGES_PER_RESULT
from ...queues.attempts import take_from_holder
from ...queues.baseline import without_pause
from ...queues.budgets import find_budget_stop
from ...queues.environment import renewed_variables
from ...queues.job_results import retry_job
from ...queues.queue_actor import has_scripts, wait_until_deleted
from ...queues.slots import retry_key
from ...queues.stuck_detection import find_taker_blocker, worktree_failure
from ...queues.suspensions import lift_suspensions
from ...queues.views import QueueInfo, TaskInfo, queue_info, queue_with_usage, task_info
from ...sessions.budgets import set_budget
from ...sessions.state_changes import apply_events
from ...supervisor.blockers import over_budget
from ..caller import Caller, forbidden, invalid
from ..lookup import find_queue, unknown_request
from .base import Call, Cursor, Deleted, Inheriting, Keyed, Query, Write, family, method
from .budgets import Amount, BudgetSet, refuse_uncountable_queue

_PAGE_ROWS = 250
_ROWS_ON_A_SCREEN = 20
_RECENT_SECONDS = 18 * 3600
_EXCERPT_CHARACTERS = 200


def why_no_taker(store: Store, caller: Caller, queue: Queue) -> str:
    """Return why nobody is going to take the queue's tasks, or ""."""
    scripts_are_waiting = partial(has_scripts, caller.services.actors)
    blocker = find_taker_blocker(store, caller.context(), queue, scripts_are_waiting)
    return blocker.detail if blocker else ""


def may_see_output(store: Store, caller: Caller, queue: Queue) -> bool:
    """Return whether the caller may see a queue's commands and output, which may have secrets."""
    return caller.role != "viewer" and caller.can_access(store, queue.owner_id)


def refuse_a_coding_queue(queue: Queue) -> None:
    if queue.workspace:
        raise invalid(
            f"Only its own workers take the tasks of {in_text(queue.name)}, since each needs a "
            "worktree. A queue made with --no-worktree has members and scripts too."
        )


def check_owns_queue(store: Store, caller: Caller, queue: Queue) -> None:
    if not caller.can_access(store, queue.owner_id):
        name = in_text(queue.name)
        raise forbidden(f"Only whoever made {name}, their ancestors or the operator may.")


def check_owns_task(store: Store, caller: Caller, queue: Queue, task: Task) -> None:
    if not (caller.can_access(store, task.asker_id) or caller.can_access(store, queue.owner_id)):
        raise forbidden(f"{task.id} is not your task, nor in a queue of yours.")


def own_queue(store: Store, caller: Caller, name: str) -> Queue:
    queue = find_queue(store, caller.project, name)
    check_owns_queue(store, caller, queue)
    return queue


def _recent_since(store: Store, queue: Queue) -> str:
    """Return the time from which `recent` lists settled tasks, or "" for no limit."""
    if not queue.workspace or queue.total <= _ROWS_ON_A_SCREEN:
        return ""
    return timestamp(queue.changed_at + store.wall_time - store.now - _RECENT_SECONDS)


@frozen
class QueueView:
    """A queue with its members and a page of its tasks.

    `warning` says why nobody is going to take the tasks that wait, or why none can land.
    """

    queue: QueueInfo
    members: tuple[Name, ...]
    tasks: tuple[TaskInfo, ...]
    more: bool
    cursor: str = ""
    warning: MarkedText = ""
    body: str = ""


@method("queue.show", also=["viewer"])
class ShowQueue(Query[QueueView]):
    """Returns a queue, and its tasks in their order. With `more`, ask again with its `cursor`.

    `body_of` is a task whose whole `body` is wanted, by someone who may see its answer.
    With `recent`, a coding queue of over 20 tasks lists only its latest night: those that are open,
    or were settled in the 18 hours up to its last change.
    """

    name: str
    state: TaskState | None = None
    limit: int = 0
    cursor: Cursor = ""
    body_of: str = field(default="", kw_only=True)
    recent: bool = field(default=False, kw_only=True)

    def may_be_slow(self) -> bool:
        return self.state is not None or self.recent

    def read(self, store: Store, caller: Caller) -> QueueView:
        queue = find_queue(store, caller.project, self.name)
        limit = min(self.limit or _PAGE_ROWS, MESSAGES_PER_RESULT)
        since = _recent_since(store, queue) if self.recent else ""
        found, more = store.tasks.page(
            queue.name, self.state, self.cursor, since, limit, _EXCERPT_CHARACTERS
        )
        parties = {queue.owner_id, *(task.asker_id for task, _ in found if task.attempts)}
        accessible = {id for id in sorted(parties) if caller.can_access(store, id)}
        is_a_viewer = caller.role == "viewer"  # it finds only the queues that it may read whole
        holders = [task.holder_id for task, _ in found if task.state == "held"]
        asking = set(store.approvals.askers_among(holders) if holders else ())

        def info(task: Task, texts: Texts) -> TaskInfo:
            is_theirs = is_a_viewer or bool(accessible & {queue.owner_id, task.asker_id})
            with_output = is_theirs and not is_a_viewer
            shown = task_info(task, texts, with_answer=is_theirs, with_output=with_output)
            is_asking = task.state == "held" and task.holder_id in asking
            return evolve(shown, awaits_approval=True) if is_asking else shown

        tasks = tuple(info(task, texts) for task, texts in found)
        warning = why_no_taker(store, caller, queue) if queue.waiting else ""
        return QueueView(
            queue_with_usage(store, queue, with_commands=may_see_output(store, caller, queue)),
            tuple(store.queues.available_members(queue.name)),
            tasks,
            more,
            tasks[-1].request_id if more else "",
            worktree_failure(store, queue) or warning,
            self._body(store, caller, queue) if self.body_of else "",
        )

    def _body(self, store: Store, caller: Caller, queue: Queue) -> str:
        task = store.tasks.get(self.body_of)
        if task is None or task.queue != queue.name:
            raise unknown_request(self.body_of)
        if caller.role != "viewer":
            check_owns_task(store, caller, queue, task)
        return store.tasks.body(task.id)


@frozen
class Queues:
    queues: tuple[QueueInfo, ...]
    more: bool
    cursor: str = ""


@method("queue.list", also=["viewer"])
class ListQueues(Query[Queues]):
    """Lists queues by name. With `more`, ask again with its `cursor`."""

    cursor: Cursor = ""
    all_projects: bool = field(default=False, kw_only=True)

    def read(self, store: Store, caller: Caller) -> Queues:
        project = caller.listed_project(self.all_projects)
        found = store.queues.list_after(self.cursor, project, _PAGE_ROWS + 1)
        page, more = found[:_PAGE_ROWS], len(found) > _PAGE_ROWS
        return Queues(tuple(map(queue_info, page)), more, page[-1].name if more else "")


@method("queue.join", "session")
class JoinQueue(Write[QueueInfo]):
    """Joins a queue. The caller is then woken with one task whenever it is idle and holds none."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue, member = find_queue(store, caller.project, self.name), caller.own_session(store)
        refuse_a_coding_queue(queue)
        if store.queues.is_a_worker(member.id):
            raise invalid(f"{in_text(member.name)} was started for one task, and ends with it.")
        store.queues.add_taker(Taker(queue.name, member.id, "member"))
        return queue_info(queue)


@method("queue.leave", "session")
class LeaveQueue(Write[QueueInfo]):
    """Leaves a queue. The caller gets no more of its tasks, and any that it holds goes back."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue = find_queue(store, caller.project, self.name)
        cause = f"{in_text(caller.sender.name)} left the queue."
        for task in store.tasks.list_held(queue.name):
            if task.holder_id == caller.id:
                take_from_holder(store, task.id, "left", cause)
        if (taker := store.queues.taker(queue.name, caller.id)) and taker.role == "member":
            store.queues.remove_taker(queue.name, caller.id)
        return queue_info(queue)


@method("queue.pause")
class PauseQueue(Write[QueueInfo]):
    """Pauses a queue, so that no more tasks start. Those that are held go on."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue = own_queue(store, caller, self.name)
        store.queues.save(queue, paused := evolve(queue, is_paused=True))
        return queue_info(paused)


@method("queue.resume", starts_work=True)
class ResumeQueue(Inheriting[QueueInfo]):
    """Lets tasks start again now, also those of a suspended agent.

    The operator's `environment` replaces the one that the queue had from its creator, unless its
    workers run on hosts. A coding queue keeps the variables by which its check finds code.
    """

    name: str

    async def run(self, caller: Caller) -> QueueInfo:
        offered = await caller.read(partial(self._variables_to_take, caller))
        call = evolve(self, environment=offered)
        queue = await call.commit_with_environment(caller, partial(call._apply, caller), QueueInfo)
        if offered:
            await caller.services.environments.sweep()
        return queue

    def _variables_to_take(self, caller: Caller, store: Store) -> dict[str, str]:
        """Return the variables that the queue is to inherit, or none if it keeps its own."""
        queue = own_queue(store, caller, self.name) if self.environment else None
        template = queue and store.queues.template(queue.name)
        if not (queue and template and caller.is_operator) or queue.hosts:
            return {}
        if queue.workspace is None:
            return self.environment
        old = caller.services.environments.store.read(template.environment.inherited)
        old |= {"PATH": template.path} if template.path else {}
        return renewed_variables(old, self.environment, queue.workspace.folder)

    def _hand_on(self, caller: Caller, store: Store, name: str, environment: Environment) -> None:
        """Give the environment to the queue's template, and to the workers that may run again."""
        event = self.environment_event(caller, environment)
        if template := store.queues.template(name):
            store.queues.set_template(name, event(template, store.wall_time))
        for worker in store.sessions.get_all(store.queues.taker_ids(name, "worker")).values():
            if not worker.host:
                apply_events(store, caller.config, worker, event)

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> QueueInfo:
        queue = own_queue(store, caller, self.name)
        if self.environment:
            self._hand_on(caller, store, queue.name, environment)
        store.queues.save(queue, without_pause(queue))
        for slot in store.slots.of_queue(queue.name) if queue.workspace else ():
            retry_job(store, caller.context(), retry_key(slot))
        lift_suspensions(store, queue)
        queue = find_queue(store, caller.project, self.name)
        stop = find_budget_stop(store, caller.config, queue)
        warning = over_budget("queue", queue.name, stop).detail if stop else ""
        return evolve(queue_info(queue), warning=warning)


@method("queue.budget", starts_work=True)
class SetQueueBudget(Write[BudgetSet]):
    """Sets a queue's budget to `5usd`, `2Mtok`, `20usd,40Mtok` or `none`, with what is spent."""

    name: str
    amount: Amount

    def apply(self, store: Store, caller: Caller) -> BudgetSet:
        queue = own_queue(store, caller, self.name)
        set_budget(store, caller.config, meter_id("queue", queue.name), self.amount)
        refuse_uncountable_queue(store, caller.config, queue)
        store.changes.queues.add(queue.name)
        return BudgetSet(queue_with_usage(store, queue).budget)


@method("queue.delete", may_block=True)
class DeleteQueue(Keyed[Deleted]):
    """Cancels a queue's open tasks, ends their workers, and removes it with all its tasks.

    Its worktrees are saved and removed, and its branch stays.
    """

    name: str

    async def begin(self, caller: Caller) -> Call[Deleted]:
        def step(store: Store) -> _WaitUntilDeleted:
            queue = own_queue(store, caller, self.name)
            store.queues.mark_deleted(queue.name)
            caller.audit(f"deleted the queue {queue.name}", store)
            return _WaitUntilDeleted(queue.name, queue.workspace.id if queue.workspace else "")

        return await self.commit(caller, step, _WaitUntilDeleted)


@family
class _WaitUntilDeleted(Call[Deleted]):
    """The second half of deleting a queue: the wait until it has gone."""

    method = "the wait for a queue's removal"

    name: str
    workspace_id: str

    async def run(self, caller: Caller) -> Deleted:
        await wait_until_deleted(caller.services.actors, self.name)
        warnings = await caller.services.job_results.wait_for_removals([self.workspace_id])
        await caller.services.environments.sweep()
        return Deleted(" ".join(warnings))
