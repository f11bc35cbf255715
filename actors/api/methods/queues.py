"""Making queues, looking at them, joining them and controlling them."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from attrs import evolve, field, frozen

from ....storage.errors import MootError
from ....storage.naming import Name, Wording, local
from ....storage.queues import Queue, Taker
from ....storage.records import Environment, Session
from ....storage.store import Store
from ....storage.tasks import TaskState
from ....storage.usage import meter_id
from ...base.limits import PAGE_MESSAGES, too_large
from ...base.names import check_host_name, check_session_name
from ...queues.holding import forget_provider_errors, take_from_holder
from ...queues.prospects import why_nobody_takes
from ...queues.queue_actor import has_scripts, until_it_is_gone
from ...queues.views import QueueInfo, TaskInfo, queue_info, queue_with_usage, task_info
from ...sessions.budgets import set_budget
from ..caller import Caller, forbidden
from ..scope import stored_name
from ..targets import find_queue, unknown_request
from .budgets import Amount, BudgetSet
from .call import Call, Cursor, Done, Keyed, Query, Write, family, method
from .creating import Creating
from .scheduled import Delay

_DEFAULT_WORKERS = 4
_MOST_WORKERS = 256
_PAGE_ROWS = 250
_EXCERPT_CHARACTERS = 200


def warning_for(store: Store, caller: Caller, queue: Queue) -> str:
    now = caller.parts.conditions()
    return why_nobody_takes(store, now, queue, partial(has_scripts, caller.parts.actors))


def _own_queue(store: Store, caller: Caller, name: str) -> Queue:
    queue = find_queue(store, caller.project, name)
    if not caller.reaches(store, queue.owner_id):
        raise forbidden(f"Only whoever made {queue.name}, their ancestors or the operator may.")
    return queue


@method("queue.create")
class CreateQueue(Creating[QueueInfo]):
    """Makes a queue. A task has `attempts` tries, each of at most `run_timeout` seconds.

    With an `agent` or a `command` it starts a fresh headless child for each try, `workers` (4)
    at a time, under the same rights as `session.new`. Its `budget` covers their descendants too.
    With `hosts`, each runs on the one that is present and has the fewest.
    """

    name: Annotated[str, check_session_name]
    workers: int | None = field(default=None, kw_only=True)
    attempts: int = field(default=3, kw_only=True)
    run_timeout: Delay = field(default=0, kw_only=True)
    hosts: Sequence[Annotated[str, check_host_name]] = field(default=(), kw_only=True)

    def named_hosts(self) -> Sequence[str]:
        return self.hosts

    async def run(self, caller: Caller) -> QueueInfo:
        if not self.attempts:
            raise MootError("invalid", "attempts: It must be 1 or more.")
        if self.workers is not None and not 0 < self.workers <= _MOST_WORKERS:
            raise MootError("invalid", f"workers: It must be from 1 to {_MOST_WORKERS}.")
        if len(self.hosts) > _MOST_WORKERS:
            raise too_large("hosts: It", _MOST_WORKERS, "names")
        if (self.workers or self.env or self.hosts) and not (self.agent or self.command):
            raise MootError("invalid", "Say what its workers run: --agent PROFILE, or -- COMMAND.")
        return await self.commit_with_environment(caller, partial(self._apply, caller), QueueInfo)

    def _apply(self, caller: Caller, store: Store, environment: Environment) -> QueueInfo:
        name = stored_name(store, caller.project, self.name, store.queues.get)
        check_session_name(local(name))  # its workers are named after it
        template: Session | None = None
        first = self.host_for(store, caller, "".join(self.hosts[:1]))
        hosts = tuple(dict.fromkeys([first, *self.hosts])) if first else ()
        for host in hosts[1:]:
            self.check_host(store, host)
        if self.agent or self.command:
            draft = self.draft(store, caller, name, environment, first)
            works_for = (*draft.works_for, name)
            template = evolve(draft, title=self.title, works_for=works_for, unreachable="")
        workers = (self.workers or _DEFAULT_WORKERS) if template else 0
        limits = (workers, self.attempts, self.run_timeout)
        queue = Queue(name, caller.id, store.stamp, store.now, *limits, hosts=hosts)
        store.queues.add(queue, template)
        store.meters.remove([meter_id("queue", name)])  # a deleted namesake may have left one
        set_budget(store, caller.parts.config, meter_id("queue", name), self.budget)
        return queue_with_usage(store, queue)


@frozen
class QueueView:
    """`warning` says why nobody is going to take the tasks that wait."""

    queue: QueueInfo
    members: tuple[Name, ...]
    tasks: tuple[TaskInfo, ...]
    more: bool
    cursor: str = ""
    warning: Wording = ""
    body: str = ""


@method("queue.show", also=["viewer"])
class ShowQueue(Query[QueueView]):
    """A queue, and its tasks in their order. With `more`, ask again with its `cursor`.

    `body_of` is a task whose whole `body` is wanted, by someone who may see its answer.
    """

    name: str
    state: TaskState | None = None
    limit: int = 0
    cursor: Cursor = ""
    body_of: str = field(default="", kw_only=True)

    def may_be_slow(self) -> bool:
        return self.state is not None

    def read(self, store: Store, caller: Caller) -> QueueView:
        queue = find_queue(store, caller.project, self.name)
        limit = min(self.limit or _PAGE_ROWS, PAGE_MESSAGES)
        found, more = store.tasks.page(
            queue.name, self.state, self.cursor, limit, _EXCERPT_CHARACTERS
        )
        parties = {queue.owner_id, *(task.asker_id for task, _ in found if task.state == "done")}
        reached = {id for id in sorted(parties) if caller.reaches(store, id)}
        tasks = tuple(
            task_info(task, texts, with_answer=bool(reached & {queue.owner_id, task.asker_id}))
            for task, texts in found
        )
        return QueueView(
            queue_with_usage(store, queue),
            tuple(store.queues.willing_members(queue.name)),
            tasks,
            more,
            tasks[-1].request_id if more else "",
            warning_for(store, caller, queue) if queue.waiting else "",
            self._body(store, caller, queue) if self.body_of else "",
        )

    def _body(self, store: Store, caller: Caller, queue: Queue) -> str:
        task = store.tasks.get(self.body_of)
        if task is None or task.queue != queue.name:
            raise unknown_request(self.body_of)
        if not (caller.reaches(store, task.asker_id) or caller.reaches(store, queue.owner_id)):
            raise forbidden(f"{task.id} is not your task, nor in a queue of yours.")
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
        found = store.queues.after(self.cursor, project, _PAGE_ROWS + 1)
        page, more = found[:_PAGE_ROWS], len(found) > _PAGE_ROWS
        return Queues(tuple(map(queue_info, page)), more, page[-1].name if more else "")


@method("queue.join", "session")
class JoinQueue(Write[QueueInfo]):
    """From now on, the caller is woken with one task whenever it is idle and holds none."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue, member = find_queue(store, caller.project, self.name), caller.itself(store)
        if store.queues.is_a_worker(member.id):
            raise MootError("invalid", f"{member.name} was started for one task, and ends with it.")
        store.queues.add_taker(Taker(queue.name, member.id, "member"))
        return queue_info(queue)


@method("queue.leave", "session")
class LeaveQueue(Write[QueueInfo]):
    """The caller gets no more tasks from the queue, and any that it holds goes back."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue = find_queue(store, caller.project, self.name)
        cause = f"{caller.sender.name} left the queue."
        for task in store.tasks.held(queue.name):
            if task.holder_id == caller.id:
                take_from_holder(store, task.id, "left", cause)
        if (taker := store.queues.taker(queue.name, caller.id)) and taker.role == "member":
            store.queues.remove_taker(queue.name, caller.id)
        return queue_info(queue)


@method("queue.pause")
class PauseQueue(Write[QueueInfo]):
    """No more tasks start. Those that are held go on."""

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue = _own_queue(store, caller, self.name)
        store.queues.save(queue, paused := evolve(queue, is_paused=True))
        return queue_info(paused)


@method("queue.resume")
class ResumeQueue(Write[QueueInfo]):
    """Tasks start again now, also in a queue that was backing off after a provider error."""

    starts_work = True

    name: str

    def apply(self, store: Store, caller: Caller) -> QueueInfo:
        queue = _own_queue(store, caller, self.name)
        store.queues.save(queue, evolve(queue, is_paused=False))
        forget_provider_errors(store, queue)
        return queue_info(find_queue(store, caller.project, self.name))


@method("queue.budget")
class SetQueueBudget(Write[BudgetSet]):
    """Sets a queue's budget to `5usd`, `2Mtok` or `none`. That includes what has been spent."""

    starts_work = True

    name: str
    amount: Amount

    def apply(self, store: Store, caller: Caller) -> BudgetSet:
        queue = _own_queue(store, caller, self.name)
        set_budget(store, caller.parts.config, meter_id("queue", queue.name), self.amount)
        store.news.queues.add(queue.name)
        return BudgetSet(queue_with_usage(store, queue).budget)


@method("queue.delete")
class DeleteQueue(Keyed[Done]):
    """Cancels a queue's open tasks, ends their workers, and removes it with all its tasks."""

    lingers = True

    name: str

    async def begin(self, caller: Caller) -> Call[Done]:
        def step(store: Store) -> str:
            queue = _own_queue(store, caller, self.name)
            store.queues.mark_deleted(queue.name)
            caller.log(f"deleted the queue {queue.name}", store)
            return queue.name

        return _UntilItIsGone(await self.commit(caller, step, str))


@family
class _UntilItIsGone(Call[Done]):
    method = "the wait for a queue's removal"

    name: str

    async def run(self, caller: Caller) -> Done:
        await until_it_is_gone(caller.parts.actors, self.name)
        await caller.parts.environments.sweep()
        return Done()
