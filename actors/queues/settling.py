"""Answers and cancels requests, with all that follows if they are tasks or have dependants."""

from collections.abc import Sequence

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.errors import MootError
from ...storage.records import Mark, Meta, Request, Sender
from ...storage.store import Store
from ...storage.tasks import Task
from ..base.text import shell_word
from ..mail import cancelling, sending
from ..mail.backlog import mark_read
from ..sessions.conditions import Conditions
from ..sessions.parties import party
from ..sessions.states import order_run
from ..supervisor.loop_guard import tell
from .dependencies import review_dependants
from .holding import forget_provider_errors


def answer(
    store: Store,
    now: Conditions,
    request: Request,
    sender: Sender,
    text: str,
    meta: Meta | None = None,
) -> sending.Sent:
    """Of an asker's tasks in one queue, only the answer to the last wakes it."""
    task = store.tasks.get(request.id) if request.queue else None
    if task is None:
        return sending.answer(store, now, request, sender, text, meta)
    has_more = len(store.tasks.open_from(task.asker_id, 2, task.queue)) > 1
    sent = sending.answer(store, now, request, sender, text, meta, quiet=has_more)
    done = evolve(task, state="done", answer_id=sent.id, settled_at=store.stamp)
    store.tasks.save(task, done, answer=text)
    review_dependants(store, now.config, task.id)
    queue = store.queues.get(task.queue)
    assert queue
    forget_provider_errors(store, queue)
    if queue.run_timeout:
        store.timers.cancel("task-overdue", task.id)
    if queue.workers and _is_worker(store, task) and (run := store.runs.of(sender.id)):
        mark_read(store, sender.id, run.held)  # it has acted on its prompt
        order_run(store, run, "return")
    return sent


def not_its_holder(request: Request) -> MootError:
    where = f"{request.target_name} holds it" if request.target_id else "it is back in its queue"
    if request.status != "pending":
        where = f"it is already {request.status}"
    return MootError("not-holder", f"You do not hold {request.id}: {where}. Leave it.")


def last_task_of_worker(store: Store, session_id: str) -> Task | None:
    """For a session that returns and holds nothing. It is refused if it has lost its task."""
    for taker in store.queues.roles_of(session_id):
        task, request = store.tasks.get(taker.task_id), store.requests.get(taker.task_id)
        if task and request and (task.state, task.holder_id) != ("done", session_id):
            raise not_its_holder(request)
        if task and taker.role == "worker":
            return task
    return None


def cancel(store: Store, now: Conditions, request: Request, by: str, shown: Sequence[Mark]) -> None:
    """`shown` is the mail that is on its way to the request's target."""
    task = store.tasks.get(request.id) if request.queue else None
    if task and request.status == "pending":
        cancel_task(store, task, "It was cancelled.", by, shown)
    else:
        cancelling.cancel(store, now.config, request, shown)


def cancel_task(
    store: Store, task: Task, cause: str, by: str = "", shown: Sequence[Mark] = ()
) -> None:
    """If a worker holds it, the queue's actor then ends that worker."""
    request = store.requests.get(task.id)
    if request and request.target_id:
        if request.status == "pending":  # or else it was closed when its asker was deleted
            store.requests.close(request, "cancelled")
        if not _is_worker(store, task):
            cancelling.tell_target(store, request, shown)
    cancelled = evolve(task, state="cancelled", dropped_for="", cause=cause, settled_at=store.stamp)
    store.tasks.save(task, cancelled)
    store.tasks.clear_obstacles(task.id)
    store.timers.cancel("task-overdue", task.id)
    store.requests.alert_dependants([task.id])
    store.news.sessions.add(task.asker_id)
    if task.is_open and not store.tasks.open_from(task.asker_id, 1, task.queue):
        _wake_asker(store, cancelled, by)


def _wake_asker(store: Store, last: Task, by: str) -> None:
    """No answer is going to wake it now, not even for the earlier ones that it has not read."""
    if last.asker_id == OPERATOR or party(store, last.asker_id) is None:
        return
    if by != last.asker_id or store.backlogs.most_urgent(last.asker_id, (), 1):
        queue = shell_word(last.queue)
        text = (
            f"Your tasks in {queue} are settled. The last, {last.id}, has no answer. {last.cause}"
        )
        tell(store, last.asker_id, text)


def _is_worker(store: Store, task: Task) -> bool:
    taker = store.queues.taker(task.queue, task.holder_id)
    return taker is not None and (taker.role, taker.task_id) == ("worker", task.id)
