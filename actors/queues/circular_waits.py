"""The search for tasks that can never start, because all who could take them wait for them.

A worker of `build` may wait for a task in `review`, whose workers all wait for tasks in `build`.
Those tasks have no holder yet, so the search for deadlocks between sessions does not see them.

The search here starts at a queue and follows what each thing waits for:

- a queue with a ready task waits for any of its members and holders;
- a session waits for any of the requests that it has asked;
- a request waits for its target, and a task without a holder for its queue or its dependencies.

If any of these can make progress, the others can follow, so the search stops there. Otherwise a
queue with workers starts an extra one for an awaited task. If no queue can do that, the asker gets
the notice `circular-wait`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Literal

from ...storage.project_names import in_text
from ...storage.queues import Queue
from ...storage.records import Session, StoredBlocker
from ...storage.store import Store
from ...storage.tasks import Task
from ..mail.backlog import oldest_waking_mail
from ..sessions.transaction_context import Context
from ..supervisor.batches import BATCH
from ..supervisor.blockers import ACCURATE, Why, is_agent_cli
from ..supervisor.notices import block_requests
from .stuck_detection import CIRCULAR_WAIT, HasScripts, circular_wait_cause, grace_left
from .workers import find_worker_blocker, has_room

_Node = tuple[Literal["queue", "session", "request"], str]
_WAITS_NAMED = 4


class CircularWaitSearch:
    """One search from one queue, in one snapshot of the store.

    `watched` collects the sessions and queues whose next change may change the result.
    """

    def __init__(self, store: Store, context: Context, queue: Queue, has_scripts: HasScripts):
        self.watched: set[str] = set()
        self._store = store
        self._context = context
        self._queue = queue
        self._has_scripts = has_scripts
        self._can_add_a_worker: set[str] = set()

    def starved_task(self) -> Task | None:
        """Return a task of this queue that is waited for in a circle, if there is one."""
        return self._starved.get(self._queue.name)

    def notice_step(self) -> Callable[[], None] | None:
        """Return the step that reports a circle which no extra worker can break, or clears that."""
        store, cause = self._store, circular_wait_cause(self._queue)
        task = self.starved_task()
        is_stuck = task is not None and not self._can_add_a_worker & self._starved.keys()
        if any(blocker.cause == cause for blocker in self._notices):
            return None if is_stuck else partial(store.requests.clear_blockers_caused_by, cause)
        if not (task and is_stuck) or grace_left(store, self._context, self._queue):
            return None
        requests = list(store.requests.get_all([task.id]).values())
        waits = ", and ".join(
            f"{in_text(task.asker_name)} waits for {task.id} in {in_text(task.queue)}"
            for task in list(self._starved.values())[:_WAITS_NAMED]
        )
        blocker = Why.CIRCULAR_WAIT.about(note=waits, cause=cause)
        return partial(block_requests, store, self._context.config, requests, blocker)

    @cached_property
    def _notices(self) -> list[StoredBlocker]:
        return self._store.needs.blockers([CIRCULAR_WAIT])

    @cached_property
    def _notified_tasks(self) -> dict[str, list[str]]:
        """The ids of the tasks that have the notice `circular-wait`, by asker."""
        ids = [blocker.request_id for blocker in self._notices]
        by_asker: defaultdict[str, list[str]] = defaultdict(list)
        for request in self._store.requests.get_all(ids).values():
            by_asker[request.asker_id].append(request.id)
        return by_asker

    @cached_property
    def _starved(self) -> dict[str, Task]:
        """A ready, awaited task for each queue in the circle. Empty if there is no circle."""
        starved: dict[str, Task] = {}
        pending: list[_Node] = [("queue", self._queue.name)]
        seen = set(pending)
        while pending:
            kind, key = pending.pop()
            if kind == "request":
                awaited = list(self._awaited_by_request(key, starved))
            else:
                self.watched.add(key)
                awaited = (
                    self._awaited_by_queue(key)
                    if kind == "queue"
                    else self._awaited_by_session(key)
                )
            if not awaited:
                return {}
            pending += [node for node in reversed(awaited) if node not in seen]
            seen.update(awaited)
        return starved

    def _awaited_by_queue(self, name: str) -> list[_Node]:
        """Return a queue's busy takers, or [] if it can hand a task out or is stopped anyway."""
        store = self._store
        queue = self._queue if name == self._queue.name else store.queues.get(name)
        if not (queue and queue.may_start_tasks) or self._has_scripts(name):
            return []
        if store.queues.idle_member(name, last_resort=""):
            return []
        if queue.workers and not find_worker_blocker(store, self._context, queue):
            if has_room(store, queue, store.queues.taker_ids(name, "worker")):
                return []
            self._can_add_a_worker.add(name)
        return [("session", id) for id in store.queues.busy_takers(name)]

    def _awaited_by_session(self, session_id: str) -> list[_Node]:
        """Return the requests that a session waits for, or [] if it is working."""
        store = self._store
        ids = list(self._context.open_waits.blocked.get(session_id, ()))
        snapshot = None if ids else store.sessions.snapshot(session_id)
        if snapshot and self._is_idle(snapshot.session):
            asked = store.requests.pending_from(session_id)
            ids = [each.id for each in (*asked, *store.tasks.open_from(session_id, BATCH))]
            ids = [
                id
                for id, known in store.requests.blockers(ids).items()
                if _is_answer_expected(known)
            ]
        # The notice ends the asker's wait. That alone must not count as the end of the circle.
        return [("request", id) for id in ids or self._notified_tasks.get(session_id, ())]

    def _is_idle(self, session: Session) -> bool:
        """Return whether a session does nothing until more mail comes."""
        open_waits = self._context.open_waits
        is_reading = session.id in open_waits.in_turn or session.id in open_waits.inbox_readers
        # A script that has only registered is `awaiting` even while it works.
        is_asleep = session.state == "awaiting" and bool(
            session.runs or is_agent_cli(session) or open_waits.is_listening(session)
        )
        if session.ended or session.must_run or not (is_reading or is_asleep):
            return False
        return not oldest_waking_mail(self._store, session)

    def _awaited_by_request(self, id: str, starved: dict[str, Task]) -> Iterator[_Node]:
        """Yield what a request waits for. Add a task that only lacks a taker to `starved`."""
        store = self._store
        request = store.requests.get(id)
        if not (request and request.status == "pending"):
            return
        if not _is_answer_expected(store.requests.blockers([id])[id]):
            return
        if request.target_id:
            yield "session", request.target_id
        elif (task := store.tasks.get(id)) and task.state == "waiting":
            self.watched.add(task.queue)
            if task.is_delayed:
                return
            if task.is_blocked:
                for after in store.tasks.unmet_dependencies([id])[id]:
                    yield "request", after
            else:
                starved.setdefault(task.queue, task)
                yield "queue", task.queue


def _is_answer_expected(blockers: list[StoredBlocker]) -> bool:
    """Return whether no blocker rules an answer out, apart from this module's own notices."""
    return not any(o.reason in ACCURATE and o.reason != CIRCULAR_WAIT for o in blockers)
