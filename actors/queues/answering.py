"""Answering and cancelling requests, and what follows if they are tasks or have dependants."""

from collections.abc import Sequence

from attrs import evolve

from ...storage.addresses import OPERATOR, inbox_of
from ...storage.errors import MootError
from ...storage.project_names import in_text
from ...storage.queues import Queue
from ...storage.records import Mark, Meta, Request, Sender
from ...storage.requests import already_closed
from ...storage.store import Store
from ...storage.tasks import Task
from ..base.validation import in_command
from ..config.settings import seconds
from ..mail import sending
from ..mail.backlog import mark_read
from ..mail.delivery_paths import Delivery
from ..sessions.lifecycle import STOPPING
from ..sessions.run_time import sync_timeouts_with_approvals
from ..sessions.state_changes import find_session_or_operator, set_run_intent, stop
from ..sessions.transaction_context import Context
from ..supervisor.blockers import is_agent_cli
from ..supervisor.failures import excerpt_of_last_words
from ..supervisor.loop_guard import send_system_message
from .attempts import fail_attempt, give_up
from .dependencies import review_dependants
from .suspensions import record_answer

_EXIT_REPORT_SECONDS = 60
_CAUSE_CHARACTERS = 4000


def answer(
    store: Store,
    context: Context,
    request: Request,
    sender: Sender,
    text: str,
    meta: Meta | None = None,
    *,
    failed: bool = False,
) -> sending.Sent:
    """Answer a request. With `failed`, the text says why it could not be done.

    The answer to a task is deferred until moot knows that the work was done: in a worktree until
    the change lands, and for any other agent CLI until its run ends.
    """
    task = store.tasks.get(request.id) if request.queue else None
    if task is None:
        return sending.answer(store, context, request, sender, text, meta, failed=failed)
    if request.status != "pending":
        raise already_closed(request)
    queue = store.queues.get(task.queue)
    assert queue
    if queue.run_timeout:
        store.timers.cancel("task-overdue", task.id)
    is_worker = queue.workers and _is_held_by_worker(store, task)
    worker = store.sessions.get(sender.id) if is_worker else None
    if worker and queue.suspensions:
        record_answer(store, queue, worker)
    run = worker and store.runs.of_session(worker.id)
    if run:
        mark_read(store, sender.id, run.claimed)  # it has acted on its prompt
        set_run_intent(store, run, "await" if queue.workspace and not failed else "return")
        linger = seconds(context.config.liveness.linger)
        store.timers.set("worker-lingers", sender.id, linger, detail=task.id)
    if slot := store.slots.of_worker(sender.id) if queue.workspace else None:
        stage = "answered" if slot.stage == "working" else slot.stage
        store.slots.save(slot, evolve(slot, stage=stage))
    if failed:
        give_up(store, context.config, task, text.strip()[:_CAUSE_CHARACTERS], by="holder")
        return _unsent_result(store, task, "The task has failed, and its asker is told why.")
    if queue.workspace or (run and worker and is_agent_cli(worker)):
        store.tasks.withdraw_request(request)
        work = evolve(task.work, answer_meta=meta or {})
        store.tasks.save(task, evolve(task, state="checking", work=work), answer=text)
        then = "commits your work" if queue.workspace else "passes your answer on"
        return _unsent_result(store, task, f"End your turn now. moot then {then}.")
    return _finish_task(store, context, task, request, sender, text, meta)


def _unsent_result(store: Store, task: Task, why: str) -> sending.Sent:
    return sending.Sent("", 0, inbox_of(task.asker_id), store.stamp, Delivery("stored", why))


def _finish_task(
    store: Store,
    context: Context,
    task: Task,
    request: Request,
    sender: Sender,
    text: str,
    meta: Meta | None,
    commit: str = "",
) -> sending.Sent:
    """Send a task's answer and mark it `done`. Only the asker's last task in a queue wakes it."""
    has_more = len(store.tasks.open_from(task.asker_id, 2, task.queue)) > 1
    sent = sending.answer(store, context, request, sender, text, meta, quiet=has_more)
    done = evolve(task, state="done", answer_id=sent.id, settled_at=store.stamp, commit_id=commit)
    store.tasks.save(task, done, answer=text)
    review_dependants(store, context.config, task.id)
    return sent


def deliver_deferred_answer(store: Store, context: Context, task: Task, commit: str = "") -> None:
    """Mark a task `done` and send its deferred answer. It has landed if there is a `commit`."""
    if task.state != "checking" or find_session_or_operator(store, task.asker_id) is None:
        # Its asker was deleted while it landed. The record has to agree with git all the same.
        done = evolve(task, state="done", cause="", settled_at=store.stamp, commit_id=commit)
        store.tasks.save(task, done)
        review_dependants(store, context.config, task.id)
        return
    parties = (task.asker_id, task.asker_name, task.holder_id, task.holder_name)
    request = Request(task.id, *parties, task.message_id, task.created_at, True, queue=task.queue)
    store.requests.add(request)
    sender, text = Sender(task.holder_id, task.holder_name), store.tasks.answer(task.id)
    _finish_task(store, context, task, request, sender, text, task.work.answer_meta, commit)


def settle_unchanged_attempt(store: Store, context: Context, queue: Queue, task: Task) -> None:
    """Deliver the answer of an attempt that changed nothing, or fail it if an edit was refused."""
    if any(call.is_edit for call in task.work.refused):
        cause = f"{in_text(task.holder_name)} was refused an edit, and changed nothing."
        work = evolve(task.work, last_words=excerpt_of_last_words(store.tasks.answer(task.id)))
        store.tasks.save(task, task := evolve(task, work=work))
        fail_attempt(store, context.config, queue, task, cause)
    else:
        deliver_deferred_answer(store, context, task)


def settle_after_run(store: Store, context: Context, task_id: str) -> None:
    """Settle a task outside a worktree, if its answer was deferred until its worker's run ended."""
    task = store.tasks.get(task_id)
    if task and task.state == "checking" and (queue := store.queues.get(task.queue)):
        if task.work.has_edited:
            deliver_deferred_answer(store, context, task)
        else:
            settle_unchanged_attempt(store, context, queue, task)


def handle_lingering_worker(store: Store, context: Context, worker_id: str, task_id: str) -> None:
    """Stop a worker that has answered but not exited in time. Its answer stands.

    A deferred answer waits for the run's exit, which says what was refused, but not for ever.
    """
    run, task = store.runs.of_session(worker_id), store.tasks.get(task_id)
    if run and run.intent not in STOPPING:
        set_run_intent(store, run, "timeout")
        wait = seconds(context.config.sessions.stop_grace) + _EXIT_REPORT_SECONDS
        store.timers.set("worker-lingers", worker_id, wait, detail=task_id)
    elif task and task.holder_id == worker_id and not store.slots.of_worker(worker_id):
        settle_after_run(store, context, task_id)


def not_holder_error(store: Store, request: Request) -> MootError:
    holder = in_text(request.target_name)
    where = f"{holder} holds it" if request.target_id else "it is back in its queue"
    task = store.tasks.get(request.id)
    if request.status != "pending":
        where = f"it is already {request.status}"
    elif task and task.state in ("checking", "failed"):
        where = "it has failed" if task.state == "failed" else "it has an answer, being checked"
    return MootError("not-holder", f"You do not hold {request.id}: {where}. Leave it.")


def last_task_of_worker(store: Store, session_id: str) -> Task | None:
    """Return the task that a worker has answered. Raise `not-holder` if the session lost one."""
    for taker in store.queues.roles_of(session_id):
        task, request = store.tasks.get(taker.task_id), store.requests.get(taker.task_id)
        has_answered = task and task.holder_id == session_id and task.state in ("checking", "done")
        if task and request and not has_answered:
            raise not_holder_error(store, request)
        if task and taker.role == "worker":
            return task
    return None


def cancel(
    store: Store, context: Context, request: Request, by: str, shown: Sequence[Mark]
) -> None:
    """Cancel a request or a task. `shown` is the mail that is on its way to the target."""
    task = store.tasks.get(request.id) if request.queue else None
    if task and request.status == "pending":
        if (slot := store.slots.of_worker(task.holder_id)) and slot.stage == "landing":
            raise MootError("request-closed", f"{task.id} is landing, so it is too late to cancel.")
        cancel_task(store, task, "It was cancelled.", by, shown)
    else:
        store.requests.close(request, "cancelled")
        if request.target_id == OPERATOR:  # it may be an approval
            sync_timeouts_with_approvals(store, request.asker_id)
        _notify_cancelled(store, request, shown)
        child = store.sessions.get(request.target_id) if request.delegated else None
        if child and not child.ended:
            # This comes after the message, which therefore does not wake the child.
            stop(store, context.config, child)


def cancel_task(
    store: Store, task: Task, cause: str, by: str = "", shown: Sequence[Mark] = ()
) -> None:
    """Mark a task `cancelled` and tell its holder. The queue's actor then ends any worker."""
    request = store.requests.get(task.id)
    if request and request.target_id:
        if request.status == "pending":  # or else it was closed when its asker was deleted
            store.requests.close(request, "cancelled")
        if not _is_held_by_worker(store, task):
            _notify_cancelled(store, request, shown)
    cancelled = evolve(task, state="cancelled", dropped_for="", cause=cause, settled_at=store.stamp)
    store.tasks.save(task, cancelled)
    store.tasks.clear_blockers(task.id)
    store.timers.cancel("task-overdue", task.id)
    store.requests.alert_dependants([task.id])
    store.changes.sessions.add(task.asker_id)
    if task.is_open and not store.tasks.open_from(task.asker_id, 1, task.queue):
        _wake_asker_after_last_task(store, cancelled, by)


def _wake_asker_after_last_task(store: Store, last: Task, by: str) -> None:
    """Wake an asker whose last open task was cancelled, since no answer will come to wake it."""
    if last.asker_id == OPERATOR or find_session_or_operator(store, last.asker_id) is None:
        return
    if by != last.asker_id or store.backlogs.most_urgent(last.asker_id, (), 1):
        settled = f"Your tasks in {in_command(last.queue)} are settled."
        text = f"{settled} The last, {last.id}, has no answer. {last.cause}"
        send_system_message(store, last.asker_id, text)


def _is_held_by_worker(store: Store, task: Task) -> bool:
    taker = store.queues.taker(task.queue, task.holder_id)
    return taker is not None and (taker.role, taker.task_id) == ("worker", task.id)


def _notify_cancelled(store: Store, request: Request, shown: Sequence[Mark]) -> None:
    """Tell a target that has seen the request. Any other finds it marked as closed on its Page."""
    target = find_session_or_operator(store, request.target_id)
    if target is None or not _has_seen(store, request, shown):
        return
    asker = in_text(request.asker_name)
    text = f"{request.id} from {asker} was cancelled. Leave it, and do not answer."
    is_idle = target.ended or (target.state == "awaiting" and target.mode != "external")
    # An idle target is not woken, since it would take a turn only to do nothing.
    send_system_message(store, target.id, text, wakes=not is_idle)


def _has_seen(store: Store, request: Request, shown: Sequence[Mark]) -> bool:
    """Return whether the request's message was read, is in `shown` or a run's claim, or is gone."""
    question = store.messages.get(request.message_id, clip=1)
    if question is None or not store.messages.unread_by_recipients([question.id]):
        return True
    run = store.runs.of_session(request.target_id)
    marks = [*shown, *(run.claimed if run else ())]
    return any(mark.stream == question.stream and question.seq in mark.seqs for mark in marks)
