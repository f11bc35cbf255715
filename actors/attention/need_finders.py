"""Everything that can need a person. To add a kind, write its function and list it in `FINDERS`.

Each finder reads through an index that has few rows besides those it returns.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.database import timestamp
from ...storage.project_names import in_text, project_of
from ...storage.queues import Queue
from ...storage.records import Request, Session
from ...storage.store import Store
from ...storage.tasks import Task
from ...storage.usage import scope_and_name
from ..base.backoff import IGNORED_HINT, is_persistent
from ..base.text import one_line
from ..base.units import format_budget
from ..config.settings import Config
from ..mail.approvals import format_call_on_one_line
from ..mail.backlog import oldest_waking_mail
from ..queues.stuck_detection import is_halted
from ..sessions import events
from ..sessions.state_changes import apply_events
from ..supervisor.blockers import ACCURATE, why_host_is_unavailable
from .causes import Cause, FinderContext
from .failure_finders import failure_cause, is_worth_telling, suspended_agents, suspensions_to_tell

EXCERPT_CHARACTERS = 200
_KINDS_OF_THEIR_OWN = {"over-budget", "gave-up", "account-error"}  # these make no stuck wait
_ENDED_BY_A_RUN = ("exited", "failed-unreturned", "loop-guard")


def _pending_approvals(context: FinderContext) -> Iterator[Cause]:
    """Yield the pending approvals. Offer the command that approves only beside the whole call."""
    pending = context.store.approvals.pending()
    requests = context.store.requests.get_all([approval.request_id for approval in pending])
    for approval in pending:
        request, call = requests[approval.request_id], format_call_on_one_line(approval)
        id, text = request.id, one_line(call, EXCERPT_CHARACTERS)
        words = "waits for your approval of a call, which `moot approvals` shows"
        command = f"moot approve {id}" if len(call) < EXCERPT_CHARACTERS else "moot approvals"
        asker, since = request.asker_name, request.created_at
        yield Cause("approval", id, asker, words, since, command, text, request_id=id)


def _open_questions(context: FinderContext) -> Iterator[Cause]:
    """Yield the requests that the operator has to answer, except approvals and tasks."""
    approvals = context.store.approvals.pending_askers()
    owed = context.store.requests.pending_for(OPERATOR)
    # A task that the operator holds was taken by a script.
    requests = [request for request in owed if not (request.queue or request.id in approvals)]
    ids = [request.message_id for request in requests]
    messages = context.store.messages.get_all(ids, clip=EXCERPT_CHARACTERS)
    for request in requests:
        question = messages.get(request.message_id)
        id, asker, since = request.id, request.asker_name, request.created_at
        command, text = f'moot msg respond {id} "TEXT"', question.body if question else ""
        yield Cause("question", id, asker, "waits for your answer", since, command, text, id)


def _struggling_sessions(context: FinderContext) -> Iterator[Cause]:
    """Yield the live sessions that need input, have stalled, ignore mail or cannot run."""
    with_approvals = set(context.store.approvals.pending_askers().values())
    for session in context.store.needs.struggling_sessions():
        name = context.argument(session.name)
        show = f"moot {'attach' if session.mode == 'interactive' else 'session show'} {name}"
        if session.id in with_approvals:
            pass  # its approvals are listed instead
        elif session.state == "needs-input":
            yield _session_cause(session, "needs-input", "waits for a person", show)
        elif session.silent_since:
            yield _stall_cause(context, session)
        elif session.ignored_hints >= len(IGNORED_HINT):
            # A program without hooks never changes its state, so the mail marks the occurrence.
            ignored = _session_cause(session, "needs-input", "does not react to its mail", show)
            yield evolve(ignored, key=f"{ignored.key} {oldest_waking_mail(context.store, session)}")
        elif session.failure and is_worth_telling(context, session):
            yield failure_cause(context, session)
        elif session.state == "working":
            pass  # this attempt may be the one that succeeds
        elif is_persistent(session.infrastructure_failures):
            # Each attempt moves `changed_at`, but adds one to both of these counts.
            key = f"{session.id} {session.runs - session.infrastructure_failures}"
            since = timestamp(session.changed_at)
            yield Cause("cannot-start", key, session.name, session.cause, since, "moot doctor")


def _absent_hosts(context: FinderContext) -> Iterator[Cause]:
    """Yield one cause for each absent host that any sessions or queues wait for."""
    store, waiting = context.store, defaultdict[tuple[str, str], list[Session | Queue]](list)
    with_work = {session.id for session in store.needs.unreachable_with_work()}
    sessions = store.needs.unreachable_on_hosts()
    unread = store.streams.unread_in_inboxes([s.id for s in sessions]) if sessions else {}
    for session in sessions:
        if session.id in with_work or unread[session.id]:
            waiting[session.host, session.unreachable].append(session)
    for queue in store.queues.with_hosts():
        for name in queue.hosts if queue.waiting else ():
            if why := why_host_is_unavailable(store, name, project_of(queue.name)):
                waiting[name, why].append(queue)
    for (name, why), work in waiting.items():
        host = store.hosts.get(name)
        since = timestamp(host.changed_at) if host else min(each.created_at for each in work)
        more = f" and {len(work) - 1:,} more wait" if work[1:] else " waits"
        words = f"{why}, and {in_text(work[0].name)}{more} for it. Start `moot host {name}` there"
        key = f"{why} {host.changed_at if host else since}"
        yield Cause("host-away", key, "", words, since, "moot hosts")


def _unreachable_sessions(context: FinderContext) -> Iterator[Cause]:
    store = context.store
    for session in store.needs.unreachable_with_work():
        if not session.host:
            since = max(session.changed_at, session.lapsed_at + store.wall_time - store.now)
            key = f"{session.id} {session.changed_at} {session.lapsed_at}"
            words = f"cannot be reached: {session.unreachable}"
            command = f"moot session show {context.argument(session.name)}"
            yield Cause("unreachable", key, session.name, words, timestamp(since), command)


def _spent_budgets(context: FinderContext) -> Iterator[Cause]:
    for meter in context.store.meters.spent():
        assert meter.budget
        scope, name = scope_and_name(meter.id)
        limit = format_budget(meter.budget.usd, meter.budget.tokens)
        session, queue = (name, "") if scope == "session" else ("", name)
        whose = "its" if scope == "session" else f"the queue {in_text(name)} stands still: its"
        key, words = f"{meter.id} {limit}{meter.occurrence}", f"{whose} budget of {limit} is spent"
        command = f"moot {scope} budget {context.argument(name)} AMOUNT"
        yield Cause("over-budget", key, session, words, meter.changed_at, command, queue=queue)


def _budgets_that_cannot_count(context: FinderContext) -> Iterator[Cause]:
    for meter_id, unreported in context.store.meters.unable_to_count():
        scope, name = scope_and_name(meter_id)
        meter = context.store.meters.get(meter_id)
        session, queue = (name, "") if scope == "session" else ("", name)
        whose = "its" if scope == "session" else f"the queue {in_text(name)} has work waiting: its"
        fix = "Add tokens, as in 20usd,40Mtok" if unreported == "cost" else "It has to print JSON"
        words = f"{whose} budget cannot count an agent that reports no {unreported}. {fix}"
        amount = "AMOUNT" if unreported == "cost" else "none"
        command = f"moot {scope} budget {context.argument(name)} {amount}"
        key = f"{meter_id} {unreported} {meter.occurrence}"
        yield Cause("over-budget", key, session, words, meter.changed_at, command, queue=queue)


def _stall_cause(context: FinderContext, session: Session) -> Cause:
    command = {
        "headless": 'moot interrupt {} "Go on"',
        "interactive": "moot attach {}",
        "external": "moot session show {}",
    }[session.mode].format(context.argument(session.name))
    key, since = f"{session.id} {session.silent_since}", timestamp(session.silent_since)
    return Cause("stalled", key, session.name, "works, but shows no sign of life", since, command)


def _crashed_sessions(context: FinderContext) -> Iterator[Cause]:
    for session in context.store.needs.crashed_sessions():
        command = f"moot session resume {context.argument(session.name)}"
        words = session.cause or "it has exited"
        words = context.quote(words, session.last_words, session.failure)
        crash = _session_cause(session, "crashed", words, command)
        yield evolve(crash, on_dismiss=partial(_dismiss_crash, context.config, session))


def _dismiss_crash(config: Config, crashed: Session, store: Store) -> None:
    session = store.sessions.get(crashed.id)
    if session and session.changed_at == crashed.changed_at:
        apply_events(store, config, session, events.crash_dismissed())


def _failed_tasks(context: FinderContext) -> Iterator[Cause]:
    for task, body in context.store.needs.failed_tasks(EXCERPT_CHARACTERS):
        # A holder's own words are `text`, which an alert has only with `include_text`.
        by_holder = task.failed_by == "holder"
        words, text = ("gave its task up", task.cause) if by_holder else (task.cause, body)
        words = context.quote(words, task.work.last_words, task.work.failure)
        key, session = f"{task.id} {task.settled_at}", task.holder_name or task.asker_name
        # A dependant cannot be retried before the task that it comes after.
        which = "--failed" if task.failed_by == "dependency" else task.number
        command = f"moot queue retry {context.argument(task.queue)} {which}"
        cause = Cause("failed-task", key, session, words, task.settled_at, command, text, task.id)
        yield evolve(cause, queue=task.queue, on_dismiss=partial(_dismiss_task, task))


def _dismiss_task(failed: Task, store: Store) -> None:
    if store.tasks.get(failed.id) == failed:
        store.tasks.save(failed, evolve(failed, is_dismissed=True))


def _stuck_queues(context: FinderContext) -> Iterator[Cause]:
    """Yield the queues with unattended waiting tasks and nothing under way."""
    store = context.store
    blockers = {o.request_id: o for o in store.needs.blockers(["unattended"])}
    tasks = store.tasks.get_all(blockers).values() if blockers else ()
    newest_first = sorted(tasks, key=lambda task: blockers[task.id].message_id, reverse=True)
    for name, task in {t.queue: t for t in newest_first if t.state == "waiting"}.items():
        blocker, queue = blockers[task.id], store.queues.get(name)
        if queue and not queue.under_way and not suspensions_to_tell(store, queue):
            notice = store.messages.get(blocker.message_id, clip=1)
            key, since = f"{name} {blocker.message_id}", (notice or task).created_at
            verb = "resume" if queue.is_paused else "show"
            command = f"moot queue {verb} {context.argument(name)}"
            yield Cause("stuck-queue", key, "", blocker.detail, since, command, queue=name)


def _stuck_worktrees(context: FinderContext) -> Iterator[Cause]:
    """Yield a cause for each coding queue that cannot land a change or prepare a worktree."""
    halted = [slot for slot in context.store.slots.with_problems() if is_halted(slot)]
    for name, slot in {slot.queue: slot for slot in reversed(halted)}.items():
        since, words = slot.problem_since, f"{in_text(name)} cannot go on. {slot.problem}"
        command = f"moot queue show {context.argument(name)}"
        yield Cause("stuck-queue", f"{name} {since}", "", words, since, command, queue=name)


def _stuck_waits(context: FinderContext) -> Iterator[Cause]:
    """Yield the requests whose answer is known to be blocked, unless the asker has ended."""
    store = context.store
    blockers = {o.request_id: o for o in store.needs.blockers(set(ACCURATE) - _KINDS_OF_THEIR_OWN)}
    requests = store.requests.get_all(blockers).values()
    askers = store.sessions.get_all({request.asker_id for request in requests})
    notices = store.messages.get_all([o.message_id for o in blockers.values()], clip=1)
    for request in requests:
        if (asker := askers.get(request.asker_id)) and asker.ended:
            continue
        blocker = blockers[request.id]
        notice = notices.get(blocker.message_id)
        to_resume = request.target_name if blocker.reason in _ENDED_BY_A_RUN else ""
        key = f"{request.id} {blocker.reason} {blocker.message_id or request.reminders}"
        words, since = f"gets no answer. {blocker.detail}", (notice or request).created_at
        command = _command_to_end_wait(context, request, to_resume)
        cause = Cause("stuck-wait", key, request.asker_name, words, since, command)
        yield evolve(cause, request_id=request.id, to_resume=to_resume)


def _command_to_end_wait(context: FinderContext, request: Request, to_resume: str) -> str:
    if to_resume:
        return f"moot session resume {context.argument(to_resume)}"
    acting = "" if request.asker_id == OPERATOR else f"--as {context.argument(request.asker_name)} "
    return f"moot {acting}msg request --cancel {request.id}"


def _jailed_notices(context: FinderContext) -> Iterator[Cause]:
    for jailed in context.store.jail.newest(sys.maxsize, released=False, targets=None):
        id, target, since = jailed.id, jailed.target_name, jailed.created_at
        words = "a notice from an untrusted author is held for it"
        command, text = f"moot msg jail show {id}", f"By {jailed.author}, from {jailed.source}"
        yield Cause("jailed", id, target, words, since, command, text, jailed_id=id)


def _session_cause(session: Session, kind: str, words: str, command: str) -> Cause:
    """Return a cause that lasts until the session's state changes."""
    key = f"{session.id} {session.changed_at}"
    return Cause(kind, key, session.name, words, timestamp(session.changed_at), command)


# Needs are listed in this order. Those that block an agent until a person acts come first.
FINDERS: tuple[Callable[[FinderContext], Iterator[Cause]], ...] = (
    _pending_approvals,
    _open_questions,
    _struggling_sessions,
    _absent_hosts,
    _unreachable_sessions,
    _spent_budgets,
    _budgets_that_cannot_count,
    suspended_agents,
    _stuck_queues,
    _stuck_worktrees,
    _failed_tasks,
    _crashed_sessions,
    _stuck_waits,
    _jailed_notices,
)
