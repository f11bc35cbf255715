"""Adding tasks to a queue, taking and cancelling them, and waiting until they are settled."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import trio
from attrs import evolve, field, frozen

from ....storage.addresses import new_key
from ....storage.errors import MootError
from ....storage.project_names import MarkedText, in_text
from ....storage.queues import Queue
from ....storage.store import Store
from ....storage.tasks import Task, task_id
from ...base.codec import encode
from ...base.limits import OPEN_WAITS, TASKS_AT_ONCE, too_large
from ...base.text import lines_of
from ...queues.adding import add_tasks
from ...queues.answering import cancel
from ...queues.attempts import Assignment, hand_to_script, requeue_task
from ...queues.baseline import begin_baseline
from ...queues.cancelled_takes import Take, undo_take
from ...queues.queue_actor import QueueActor, TaskIsReady, UntilChanged, UntilDone, has_scripts
from ...queues.steps import next_task
from ...queues.stuck_detection import why_stuck
from ...queues.views import QueueInfo, queue_info
from ...queues.workers import find_worker_blocker
from ...supervisor.batches import BATCH
from ...supervisor.blockers import Notice
from ...supervisor.deadlocks import cycle_to_break, deadlock_blocker, deadlock_notice
from ..caller import Caller, forbidden, invalid
from ..lookup import find_queue, find_request, unknown_request
from .base import Body, Call, Done, GivenMeta, Keyed, Label, Wait, Write, family, method
from .queues import check_owns_task, may_see_output, refuse_a_coding_queue, why_no_taker
from .scheduled import Delay
from .session_creation import refuse_another_repository

# A script that takes tasks is absent for a moment between two of them.
_STUCK_AFTER_SECONDS = 3
_IDS_AT_ONCE = 1024  # so that a long list does not hold up the loop


@frozen
class Added:
    """The ids of the tasks that were added.

    `warning` is there when nobody is going to take them, and `queue` for a coding queue.
    """

    request_ids: tuple[str, ...]
    warning: MarkedText = ""
    queue: QueueInfo | None = None


@method("queue.add", starts_work=True, may_block=True)
class AddTasks(Keyed[Added]):
    """Adds a task, or with `lines` one for each line of `body` that has text: all, or none.

    Each starts no sooner than in `delay` seconds, and only with the answers to the requests that
    it comes `after`, which its holder is given. `repository` is the main work tree of the one that
    they are meant for, and a coding queue of any other refuses them.
    """

    name: str
    body: Body
    lines: bool = False
    after: Sequence[str] = ()
    delay: Delay = 0
    meta: GivenMeta = field(default=None, kw_only=True)
    repository: str = field(default="", kw_only=True)

    def content(self) -> bytes:
        return encode(evolve(self, repository=""))  # a repeat may come from another folder

    async def begin(self, caller: Caller) -> Call[Any]:
        bodies, after = lines_of(self.body) if self.lines else [self.body], sorted(set(self.after))
        if not bodies or self.body.isspace():
            raise invalid("There is no task in it, only white space.")
        if len(after) > OPEN_WAITS:
            raise too_large("after", OPEN_WAITS, "requests")
        if len(bodies) > (most := TASKS_AT_ONCE // max(1, len(after))):
            raise too_large("The list", most, "tasks")

        def step(store: Store) -> _WaitUntilListed:
            queue = find_queue(store, caller.project, self.name)
            caller.own_session(store)
            refuse_another_repository(caller, queue, self.repository)
            _check_dependencies(store, caller, after)
            queue = begin_baseline(store, queue)
            config, asker, meta = caller.config, caller.sender, self.meta or {}
            serial = add_tasks(store, config, queue.name, asker, bodies, after, self.delay, meta)
            coding = find_queue(store, caller.project, self.name) if queue.workspace else None
            info = coding and queue_info(coding)
            return _WaitUntilListed(
                queue.name, serial, len(bodies), why_no_taker(store, caller, queue), info
            )

        return await self.commit(caller, step, _WaitUntilListed)


def _check_dependencies(store: Store, caller: Caller, ids: Sequence[str]) -> None:
    """Raise unless each request exists, is not cancelled, and has an answer the caller may read."""
    found = store.requests.get_all(ids)
    for id in ids:
        if id not in found:
            raise unknown_request(id)
        if not caller.can_access(store, found[id].asker_id):
            asker = in_text(found[id].asker_name)
            raise forbidden(f"The answer to {id} is for {asker}, who asked it.")
        if found[id].status == "cancelled":
            raise MootError("request-closed", f"{id} was cancelled, so it will have no answer.")


@family
class _WaitUntilListed(Call[Added]):
    """The rest of `queue.add`: wait until the stored tasks of a long list have usable ids."""

    method = "the wait for a list of tasks"

    queue: str
    serial: int
    count: int
    warning: str
    info: QueueInfo | None = None

    async def run(self, caller: Caller) -> Added:
        serials = range(self.serial, self.serial + self.count)
        if self.count > 1:
            listed = UntilDone(lambda store: not store.tasks.has_lists(self.queue, serials[-1]))
            try:
                await caller.services.actors.ask(QueueActor, self.queue, listed)
            except MootError as error:  # their ids would not be of use yet
                advice = "The tasks are stored and will start, so do not add them again."
                message = f"{advice} Listing them failed: {error}"
                raise MootError("outcome-unknown", message) from None
        ids: list[str] = []
        for start in range(0, self.count, _IDS_AT_ONCE):
            ids += map(task_id, serials[start : start + _IDS_AT_ONCE])
            await trio.lowlevel.checkpoint()
        return Added(tuple(ids), self.warning, self.info)


async def _stored_queue_name(caller: Caller, queue: str) -> str:
    return await caller.read(lambda s: find_queue(s, caller.project, queue).name)


@frozen
class Taken:
    """The result of a take. There is no `task` if none was ready in time."""

    task: Assignment | None = None


class _NoneIsReady(MootError):
    """No task is ready. This is raised in the transaction, so that the key is not used up."""


@method("queue.take", may_block=True, is_cancellable=True)
class TakeTask(Keyed[Taken]):
    """Makes the caller the holder of the next task that is ready. It answers with `msg.respond`.

    With `wait` it blocks until there is one, for at most `timeout` seconds. If the call is
    cancelled, any task that it took goes back and uses no attempt.
    """

    name: str
    wait: bool = False
    timeout: float | None = field(default=None, kw_only=True)

    async def run(self, caller: Caller) -> Taken:
        # A client repeats it with the time left. Without a key, it could not be undone.
        keyed = evolve(self, timeout=None, key=self.key or new_key())
        take = caller.services.takes.begin(caller.full_key(keyed.key))
        undo = partial(caller.services.takes.undo_soon, take)
        try:
            taken = await self._take_or_wait(caller, keyed, take)
        except BaseException as error:
            if not isinstance(error, MootError) or error.code == "outcome-unknown":
                undo()
            raise
        if taken.task:
            caller.undo_on_disconnect(undo)
        return taken

    async def _take_or_wait(self, caller: Caller, keyed: Keyed[Taken], take: Take) -> Taken:
        """Take a task, waiting for one if asked to. Return an empty `Taken` if none comes."""
        actors, watch = caller.services.actors, caller.watch_for_deletion()
        deadline = trio.current_time() + (math.inf if self.timeout is None else self.timeout)
        try_to_take = partial(keyed.commit, caller, partial(self._take, caller), Taken)
        with suppress(_NoneIsReady):
            return await try_to_take()
        if not self.wait:
            return Taken()
        with take.waiting:
            while True:
                name = await _stored_queue_name(caller, self.name)
                try:
                    with trio.move_on_at(deadline) as scope, watch.guard():
                        await actors.ask(QueueActor, name, TaskIsReady())
                finally:
                    actors.notify(QueueActor, name)  # the next script's turn
                if scope.cancelled_caught:
                    return Taken()
                await trio.lowlevel.checkpoint_if_cancelled()
                with suppress(_NoneIsReady):
                    return await try_to_take()
        raise MootError("cancelled", "A later call with the same key has ended this take.")

    def _take(self, caller: Caller, store: Store) -> Taken:
        """Hand the next ready task to the caller, or raise `_NoneIsReady`."""
        queue, holder = find_queue(store, caller.project, self.name), caller.own_session(store)
        refuse_a_coding_queue(queue)
        if holder.ended:
            why = f"{in_text(holder.name)} has ended, so it can hold no task."
            raise MootError("session-ended", why)
        if queue.held and (dropped := store.tasks.next_dropped(queue.name)):
            requeue_task(store, caller.config, queue, dropped)  # it may be the next in order
            queue = find_queue(store, caller.project, self.name)
        if task := next_task(store, queue):
            return Taken(hand_to_script(store, queue, task, holder))
        raise _NoneIsReady("timeout", "No task is ready.")


@method("queue.give_back")
class GiveBackTask(Call[Done]):
    """Undoes the caller's `queue.take` that had the key `take_key`, whose answer it never saw.

    The task keeps its place and uses no attempt, and the key is free again. If that take got no
    task, or the attempt is over, nothing changes. moot's clients call it for a cancelled take.
    """

    take_key: Label

    async def run(self, caller: Caller) -> Done:
        key = caller.full_key(self.take_key)
        caller.services.takes.end(key)
        await caller.write(partial(undo_take, slot=key))
        return Done()


def own_tasks(store: Store, caller: Caller, queue: Queue, numbers: Sequence[int]) -> list[Task]:
    """Return a queue's tasks with these numbers, if the caller asked them or made the queue."""
    if len(numbers) > BATCH:
        raise too_large("numbers", BATCH, "tasks")
    tasks: list[Task] = []
    for number in dict.fromkeys(numbers):
        if (task := store.tasks.with_number(queue.name, number)) is None:
            has = f"They go from 1 to {queue.total}." if queue.total else "It has no tasks."
            raise MootError("unknown-request", f"{in_text(queue.name)} has no task {number}. {has}")
        check_owns_task(store, caller, queue, task)
        tasks.append(task)
    return tasks


@method("queue.cancel")
class CancelTasks(Write[Done]):
    """Cancels the tasks of a queue that have these `numbers`: all, or none.

    A worker that is at one of them is ended, and in a coding queue its files are saved.
    """

    name: str
    numbers: Sequence[int]

    def apply(self, store: Store, caller: Caller) -> Done:
        queue = find_queue(store, caller.project, self.name)
        for task in own_tasks(store, caller, queue, self.numbers):
            if task.state in ("done", "cancelled"):
                raise MootError("request-closed", f"Task {task.number} is already {task.state}.")
            shown = caller.services.claims.claimed_marks(task.holder_id)
            request = find_request(store, task.id)
            cancel(store, caller.context(), request, caller.id, shown)
        return Done()


@frozen
class Progress:
    """How a wait on a queue ended. `detail` says why it is `stuck`.

    A `notice` is that of a deadlock: a holder waits for the caller's answer.
    """

    status: Literal["settled", "stuck", "notice", "progress", "timeout"]
    queue: QueueInfo
    detail: MarkedText = ""
    notice: Notice | None = None


class _Snapshot(NamedTuple):
    """The state of a queue, as far as `queue.wait` depends on it."""

    queue: Queue
    info: QueueInfo
    is_over: bool
    stuck: str  # why nobody can take what is left
    awaited: Sequence[str] = ()  # the caller's tasks that are held
    deadlock: Notice | None = None
    next_up: Sequence[str] = ()  # the first task that has no holder


@method("queue.wait")
class WaitForQueue(Wait[Progress]):
    """Blocks until every task is settled, or nobody can take what is left.

    In a coding queue it also waits for the workers to go, and for their files to be saved.
    With `seen`, it also returns as soon as the number of settled tasks is another.
    """

    name: str
    seen: int | None = None

    async def run(self, caller: Caller) -> Progress:
        services, watch = caller.services, caller.watch_for_deletion()
        take_snapshot = partial(self._snapshot, caller, await _stored_queue_name(caller, self.name))
        state, was_stuck = await services.storage.read(take_snapshot), False
        with self.timeout_scope(), watch.guard():
            while not (progress := self._progress(state, was_stuck)):
                with services.waits.awaiting(caller.id, [*state.awaited, *state.next_up]):
                    await self._wait_for_change(caller, state)
                    before, state = state, await services.storage.read(take_snapshot)
                was_stuck = state == before
            return progress
        return Progress("timeout", state.info, state.stuck)

    async def _wait_for_change(self, caller: Caller, state: _Snapshot) -> None:
        """Wait until the queue differs from `state`, or only briefly if it may be stuck."""
        name = state.queue.name

        def differs(store: Store) -> bool:
            return (
                store.queues.get(name) != state.queue
                or self._snapshot(caller, name, store) != state
            )

        if state.awaited:
            caller.notify_own_actor()  # this wait may close a cycle
        # A dependency may get stuck elsewhere, which does not notify this queue.
        is_blocked = not state.queue.under_way and await caller.read(
            lambda store: store.tasks.first_blocked(name)
        )
        with trio.move_on_after(_STUCK_AFTER_SECONDS if state.stuck or is_blocked else math.inf):
            await caller.services.actors.ask(QueueActor, name, UntilChanged(differs, caller.id))

    def _snapshot(self, caller: Caller, name: str, store: Store) -> _Snapshot:
        """Read whether the queue is finished, stuck, or in a deadlock with the caller."""
        queue, context = store.queues.get(name), caller.context()
        if queue is None or queue.is_deleted:
            raise MootError("unknown-queue", f"The queue {self.name} was deleted.")
        stuck = why_stuck(store, context, queue, partial(has_scripts, caller.services.actors))
        is_over = not (queue.waiting or queue.under_way or _is_busy(store, queue))
        starts_no_task = queue.is_paused or not (queue.waiting or queue.under_way)
        is_trying = starts_no_task and queue.baseline and not queue.baseline.is_over
        if is_trying or (not (is_over or queue.total) and queue.hosts):
            blocker = find_worker_blocker(store, context, queue)  # so its check cannot be tried yet
            stuck = blocker.detail if blocker else ""
        with_commands = bool(queue.workspace) and may_see_output(store, caller, queue)
        state = _Snapshot(queue, queue_info(queue, with_commands=with_commands), is_over, stuck)
        if caller.is_operator:
            return state
        held = store.tasks.list_held(queue.name)
        if own := next((task for task in held if task.holder_id == caller.id), None):
            return state._replace(stuck=f"You hold {own.id} yourself. Answer it first.")
        if first := store.tasks.next_ready(name) or store.tasks.first_blocked(name):
            state = state._replace(next_up=[first.id])
        awaited = [task.id for task in held if task.asker_id == caller.id]
        blocked = context.open_waits.blocked
        waits = store.requests.find_wait_cycle(caller.id, blocked) if awaited else []
        if not (cycle := cycle_to_break(caller.id, waits)):
            return state._replace(awaited=awaited)
        question = store.messages.get(cycle[-1].message_id)
        deadlock = evolve(deadlock_notice(cycle, deadlock_blocker(cycle)), request=question)
        return state._replace(awaited=awaited, deadlock=deadlock)

    def _progress(self, state: _Snapshot, was_stuck: bool) -> Progress | None:
        """Return the result with which the wait ends, or None if it goes on."""
        queue = state.queue
        if state.is_over:
            return Progress("settled", state.info)
        if state.deadlock:
            return Progress("notice", state.info, notice=state.deadlock)
        is_certain = queue.is_paused or (queue.held and not queue.workspace)
        if state.stuck and (was_stuck or is_certain):
            return Progress("stuck", state.info, state.stuck)
        has_moved = self.seen not in (None, queue.settled)
        return Progress("progress", state.info) if has_moved else None


def _is_busy(store: Store, queue: Queue) -> bool:
    """Return whether a coding queue still has a worker, a job or its first check to wait for."""
    if queue.baseline is None:
        return False
    has_workers = bool(store.queues.taker_ids(queue.name, "worker"))
    has_jobs = any(slot.is_busy for slot in store.slots.of_queue(queue.name))
    return has_workers or has_jobs or not queue.baseline.is_over
