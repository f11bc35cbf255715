"""Attempts at a task: handing it to a holder, taking it back, and failing it for good."""

from collections import defaultdict
from collections.abc import Sequence

from attrs import evolve, field, frozen

from ...storage.addresses import OPERATOR, inbox_of, message_id, readable, serial_of
from ...storage.project_names import MarkedText
from ...storage.queues import Agent, Queue, Taker
from ...storage.read_positions import Ack
from ...storage.records import DAEMON, Chain, Draft, Meta, Request, Sender, Session, StoredBlocker
from ...storage.store import Store
from ...storage.tasks import AgentOnHost, Excuse, FailedBy, Task
from ..base.text import counted
from ..config.settings import Config
from ..sessions.state_changes import find_session_or_operator
from ..supervisor.blockers import AGENT_FAILED, Blocker
from ..supervisor.failures import RESPONSES
from ..supervisor.loop_guard import send_system_message
from ..supervisor.notices import block_requests
from .suspensions import (
    Ruling,
    may_be_caused_by_a_task,
    record_failure,
    was_started_by,
    with_excuse,
)

# With a body of 4 MiB, this leaves a frame of 32 MiB room for JSON's escapes.
_BYTES_IN_ALL = 8 << 20
_TRIES_KEPT = 10
_REPEATS_EXCUSED = 4


@frozen
class GivenAnswer:
    """The answer to a request that a task comes after.

    With `is_cut`, part or all of it is missing, and its last line says so.
    """

    request_id: str
    answer: str
    is_cut: bool = False


def given_answers(store: Store, task_id: str) -> tuple[GivenAnswer, ...]:
    """Return the answers that a task comes after, cutting the longest if they are too large."""
    if not (ids := store.tasks.dependency_ids(task_id)):
        return ()
    most_bytes = _size_limit(store.tasks.answer_sizes(ids))
    answers = store.tasks.answers(ids, clip=most_bytes + 1)
    return tuple(_clip_answer(id, answers.get(id), most_bytes) for id in ids)


def _size_limit(sizes: Sequence[int]) -> int:
    """Return the size at which to cut, so that short answers leave their room to the others."""
    room = _BYTES_IN_ALL
    for left, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * left > room:
            return room // left
        room -= size
    return _BYTES_IN_ALL


def _clip_answer(id: str, answer: str | None, most_bytes: int) -> GivenAnswer:
    """Cut an answer to `most_bytes`, and add a note if it was cut or is no longer stored."""
    if answer is None:
        return GivenAnswer(id, "[This answer is no longer stored.]", is_cut=True)
    if len(encoded := answer.encode()) <= most_bytes:
        return GivenAnswer(id, answer)
    start = encoded[:most_bytes].decode(errors="ignore")
    mark = f"[This answer was cut. For all of it: moot msg request --wait {id}]"
    return GivenAnswer(id, f"{start}\n{mark}", is_cut=True)


def fail_tasks(
    store: Store, config: Config, tasks: list[Task], cause: str, by: FailedBy = "", after: str = ""
) -> None:
    """Fail tasks. Their requests stay pending behind the blocker `gave-up`, for a retry.

    `after` is the request that they came after, if its failure is the reason. However many tasks
    one failure takes with it, directly or through others, each asker gets one notice of it.
    """
    by_asker: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        failed = evolve(task, state="failed", cause=cause, failed_by=by, settled_at=store.stamp)
        store.tasks.save(task, failed)
        by_asker[task.asker_id].append(task)
    origin = _first_failure_id(store, after) if after else tasks[0].id
    for asker_id, own in by_asker.items():
        key = f"{asker_id} {origin}"
        _block_failed_tasks(store, config, own, cause, key, may_be_told=bool(after))
    store.requests.alert_dependants([task.id for task in tasks])


def _first_failure_id(store: Store, failed_id: str) -> str:
    """Return the id of the request that failed first, in the chain that led to this one."""
    blockers = store.requests.blockers([failed_id])[failed_id]
    key = next((blocker.cause for blocker in blockers if blocker.reason == "gave-up"), "")
    return key.rpartition(" ")[2] or failed_id


def _block_failed_tasks(
    store: Store, config: Config, tasks: list[Task], cause: str, key: str, *, may_be_told: bool
) -> None:
    """Give one asker's tasks their blockers, which share a notice and have `key` as `cause`."""
    ids = sorted(task.id for task in tasks)
    # A notice that was sent before a task was added says nothing about that task.
    newest = message_id(int(ids[-1].removeprefix("req_"), 16))
    told = store.requests.blocker_caused_by(key, told_after=newest) if may_be_told else None
    if told is None:
        first, *ids = ids
        has_others = ids or store.tasks.dependants(first, "", 1)
        detail = f"{cause} Other tasks fail with it." if has_others else cause
        requests = list(store.requests.get_all([first]).values())
        block_requests(store, config, requests, Blocker("gave-up", detail, key))
        told = store.requests.blockers([first])[first][0] if ids else None
    if told:
        shared = [StoredBlocker(id, "gave-up", key, cause, told.message_id, "") for id in ids]
        store.requests.add_blockers(shared)
        store.changes.sessions.add(tasks[0].asker_id)


def reopen_task(store: Store, failed: Task) -> None:
    """Make a failed task wait again, with all its attempts and at its old place in the order."""
    waiting = evolve(failed, state="waiting", attempts=0, cause="", settled_at="")
    waiting = evolve(waiting, work=evolve(waiting.work, excuses=(), crash=None))
    store.tasks.save(failed, evolve(waiting, is_dismissed=False, failed_by=""))
    store.tasks.clear_blockers(failed.id)
    store.requests.alert_dependants([failed.id])


@frozen
class Assignment:
    """A task as its holder gets it. `tries` says what became of the earlier ones.

    `note` is from whoever retried it.
    """

    request_id: str
    body: str
    attempt: int
    tries: tuple[MarkedText, ...] = ()
    after: tuple[GivenAnswer, ...] = ()
    meta: Meta = field(factory=Meta, hash=False)
    note: str = ""


def hand_to_member(store: Store, queue: Queue, task: Task, member: Session) -> None:
    store.queues.add_taker(Taker(queue.name, member.id, "member", task.id))
    start_attempt(store, task, member, by_mail=True)
    _start_task_timeout(store, queue, task)


def hand_to_script(store: Store, queue: Queue, task: Task, holder: Session) -> Assignment:
    _start_task_timeout(store, queue, task)
    return start_attempt(store, task, holder, by_mail=False)


def start_attempt(store: Store, task: Task, holder: Session, *, by_mail: bool) -> Assignment:
    """Make a session a task's holder. Unless `by_mail`, the caller passes the assignment on."""
    body, given = store.tasks.body(task.id), given_answers(store, task.id)
    attempt, note = task.attempts + 1, task.work.note
    assignment = Assignment(task.id, body, attempt, task.tries, given, task.meta, note)
    fresh = evolve(task.work, refused=(), has_edited=False, last_words="", failure="")
    _assign(store, task, evolve(task, work=fresh), holder, assignment, by_mail=by_mail)
    return assignment


def return_to_worker(
    store: Store, task: Task, worker: Session, cause: str, *, uses_an_attempt: bool
) -> None:
    """Ask a worker again for a task that it has answered, because of `cause`."""
    attempt = task.attempts + uses_an_attempt
    assignment = Assignment(task.id, store.tasks.body(task.id), attempt)
    _assign(store, task, _with_failed_attempt(task, cause), worker, assignment, by_mail=True)


def _with_failed_attempt(task: Task, cause: str) -> Task:
    return evolve(task, tries=(*task.tries, cause)[-_TRIES_KEPT:])


def _assign(
    store: Store, before: Task, task: Task, holder: Session, work: Assignment, *, by_mail: bool
) -> None:
    """Mark a task `held`, and store it as a request in its holder's inbox."""
    asker, inbox = Sender(task.asker_id, task.asker_name), inbox_of(holder.id)
    if asker.id == OPERATOR:
        asker = Sender(OPERATOR)
    question = Draft(inbox, work.body, asker, kind="request", request_id=task.id, meta=task.meta)
    question = question._replace(wakes=by_mail, chain=Chain(task.hops, task.origin))
    notes = _context_messages(question, task, work, holder) if by_mail else ()
    sent, *_ = store.messages.append_all([question, *notes])
    if not by_mail:
        store.positions.ack(holder.id, [Ack(inbox, (sent.seq,), told_of_gap=False)])
    store.tasks.clear_blockers(task.id)
    parties = (task.asker_id, task.asker_name, holder.id, holder.name)
    request = Request(task.id, *parties, sent.id, task.created_at, delegated=True, queue=task.queue)
    store.requests.add(request)
    held = evolve(task, state="held", attempts=work.attempt, cause="", started_at=store.stamp)
    held = evolve(held, holder_id=holder.id, holder_name=holder.name, message_id=sent.id)
    store.tasks.save(before, held)


def take_from_holder(store: Store, task_id: str, reason: str, detail: str) -> None:
    """Mark a held task as lost by its holder. The queue's actor then calls `requeue_task`."""
    request = store.requests.get(task_id)
    if request and request.status == "pending" and request.target_id:
        store.tasks.drop([request], reason, detail)


def undo_assignment(store: Store, task: Task) -> None:
    """Make a held task wait again as if it had not been taken, since its holder never saw it."""
    _withdraw_from_holder(store, task)
    unheld = evolve(task, holder_id="", holder_name="", message_id="", started_at="")
    store.tasks.save(task, evolve(unheld, state="waiting", attempts=task.attempts - 1))


def fail_attempt(store: Store, config: Config, queue: Queue, answered: Task, cause: str) -> None:
    """End an attempt whose worker has answered, but whose work cannot be used."""
    store.tasks.save(answered, dropped := evolve(answered, cause=cause))
    requeue_task(store, config, queue, dropped)


def give_up(store: Store, config: Config, task: Task, cause: str, by: FailedBy = "") -> None:
    """Fail a task that is under way, however many attempts it has left."""
    _withdraw_from_holder(store, task)
    store.tasks.save(task, task := _with_failed_attempt(task, cause))
    fail_tasks(store, config, [task], cause, by)


def requeue_task(store: Store, config: Config, queue: Queue, dropped: Task) -> None:
    """Make a task that its holder has lost wait again, or fail it if that was its last attempt."""
    task, is_excused, refunds = _judge_attempt(store, queue, dropped)
    task = evolve(
        _with_failed_attempt(task, task.cause),
        state="waiting",
        attempts=task.attempts - is_excused,
        dropped_for="",
    )
    store.tasks.save(dropped, task)
    store.timers.cancel("task-overdue", task.id)
    _notify_former_holder(store, dropped)
    if not is_excused and task.attempts >= queue.attempts:
        cause = f"After {counted(task.attempts, 'attempt')}: {task.cause}"
        fail_tasks(store, config, [task], cause)
    _return_attempts(store, refunds, task.work.excuses[-1:])


def _judge_attempt(store: Store, queue: Queue, task: Task) -> Ruling:
    """Decide whether a lost task keeps its attempt, and note how its worker ended."""
    holder = store.sessions.get(task.holder_id) if task.dropped_for else None
    agent_failed = task.dropped_for in AGENT_FAILED
    if holder and was_started_by(store, queue, holder):
        work = evolve(task.work, last_words=holder.last_words, failure=holder.failure)
        if task.dropped_for in ("exited", "stalled") and holder.failure != "task":
            crash = AgentOnHost(Agent(holder.agent, holder.model), holder.host)
            work = evolve(work, crash=crash)
        task = evolve(task, work=work)
        # A worker that was killed just after it failed has no failure any more.
        if holder.failure == "sudden-exit" or (agent_failed and holder.failure in RESPONSES):
            return record_failure(store, queue, holder, task)
    elif holder and agent_failed:
        # A member that recovers each time, only to fail at this task again, is not to blame.
        is_repeat = holder.failed_runs == 1 and task.tries.count(task.cause) >= _REPEATS_EXCUSED
        return Ruling(task, not (is_repeat and may_be_caused_by_a_task(holder)))
    return Ruling(task, agent_failed or task.dropped_for in ("over-budget", "no-worktree"))


def _return_attempts(store: Store, task_ids: Sequence[str], excuses: Sequence[Excuse]) -> None:
    """Give each task an attempt back for each time that it is listed, also if it has failed."""
    for task in store.tasks.get_all(task_ids).values():
        attempts = max(task.attempts - task_ids.count(task.id), int(task.state == "held"))
        has_its_asker = find_session_or_operator(store, task.asker_id)
        if task.state == "failed" and not task.failed_by and has_its_asker:
            reopen_task(store, task)
            task = store.tasks.get(task.id) or task
        if task.state in ("waiting", "held"):
            store.tasks.save(task, evolve(with_excuse(task, *excuses), attempts=attempts))


def _withdraw_from_holder(store: Store, task: Task) -> None:
    """Withdraw a task's request from its holder, and cancel its timeout."""
    if request := store.requests.get(task.id):
        store.tasks.withdraw_request(request)
    store.timers.cancel("task-overdue", task.id)


def _start_task_timeout(store: Store, queue: Queue, task: Task) -> None:
    if queue.run_timeout:
        store.timers.set("task-overdue", task.id, queue.run_timeout)


def _context_messages(
    question: Draft, task: Task, assignment: Assignment, holder: Session
) -> list[Draft]:
    """Return the messages that tell a holder of earlier attempts and of dependencies' answers."""
    id = assignment.request_id
    note = question._replace(kind="", no_reply=True, wakes=False, meta=None)
    drafts = [
        note._replace(body=f"{id} comes after {given.request_id}, whose answer is:\n{given.answer}")
        for given in assignment.after
    ]
    if assignment.tries:
        is_clean = holder.worktree and not task.work.unfinished_in
        left = "but you start from a clean tree" if is_clean else "so part of it may be done"
        lines = [f"{id} was tried before, {left}:"]
        lines += [readable(cause, holder.project) for cause in assignment.tries]
        drafts.insert(0, note._replace(body="\n".join(lines), sender=DAEMON))
    if assignment.note:  # It comes first, since a full Page leaves the last messages out.
        drafts.insert(0, note._replace(body=f"{id} was retried with this note:\n{assignment.note}"))
    return drafts


def _notify_former_holder(store: Store, dropped: Task) -> None:
    """Tell a holder that it lost its task, and note on a member that it was stopped."""
    holder = store.sessions.get(dropped.holder_id)
    if holder is None or holder.ended:
        return
    text = f"You no longer hold {dropped.id}, so leave it and do not answer. {dropped.cause}"
    # An overdue holder is woken, since it may still be working on the task.
    send_system_message(store, holder.id, text, wakes=dropped.dropped_for == "overdue")
    # The next task would undo a stop at once, so a stopped member gets none until it has worked.
    was_stopped = holder.dormant_through >= serial_of(dropped.message_id)
    if was_stopped and (member := store.queues.taker(dropped.queue, holder.id)):
        store.queues.add_taker(evolve(member, stopped_at=holder.changed_at))
