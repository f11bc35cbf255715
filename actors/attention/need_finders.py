"""Everything that can need a person. To add a kind, write its function and list it in `FINDERS`.

A finder reads through an index that holds little but what it returns.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from attrs import evolve, frozen

from ...storage.addresses import OPERATOR
from ...storage.database import timestamp
from ...storage.project_names import in_text, project_of, shown
from ...storage.queues import Queue
from ...storage.records import Request, Session
from ...storage.store import Store
from ...storage.tasks import Task
from ...storage.usage import scope_and_name
from ..base.backoff import IGNORED_HINT, PROVIDER_ERROR, is_persistent
from ..base.text import one_line, shell_word
from ..base.units import format_amount
from ..config.settings import Config
from ..mail.approvals import call_on_one_line
from ..mail.backlog import oldest_waking_mail
from ..queues.stuck_detection import is_halted
from ..sessions import events
from ..sessions.state_changes import apply_events
from ..supervisor.blockers import ACCURATE, why_host_is_unavailable

EXCERPT_CHARACTERS = 200
_ENDED_BY_A_RUN = ("exited", "failed-unreturned", "loop-guard")


@frozen
class Cause:
    """`key` tells this occurrence from every other of its kind, and stays the same while it lasts.

    `words` are moot's own, and `text` is whatever an agent wrote. A kind that piles up has a
    `put_away`, which takes a dismissed one out of its finder's index. The rest is as in a `Need`.
    """

    kind: str
    key: str
    session: str
    words: str
    since: str
    command: str
    text: str = ""
    request_id: str = ""
    queue: str = ""
    jailed_id: str = ""
    to_resume: str = ""
    put_away: Callable[[Store], object] | None = None


@frozen
class FinderContext:
    """What a finder works with. `project` is the one in which the person will type a command."""

    store: Store
    config: Config
    project: str = ""

    def word(self, stored_name: str) -> str:
        """A name as an argument of a command."""
        return shell_word(shown(stored_name, self.project))


def _approvals(survey: FinderContext) -> Iterator[Cause]:
    """The command that approves is offered only beside the whole call."""
    pending = survey.store.approvals.pending()
    requests = survey.store.requests.get_all([approval.request_id for approval in pending])
    for approval in pending:
        request, call = requests[approval.request_id], call_on_one_line(approval)
        is_whole = len(call) < EXCERPT_CHARACTERS
        yield Cause(
            "approval",
            request.id,
            request.asker_name,
            "waits for your approval of a call, which `moot approvals` shows",
            request.created_at,
            f"moot approve {request.id}" if is_whole else "moot approvals",
            one_line(call, EXCERPT_CHARACTERS),
            request.id,
        )


def _questions(survey: FinderContext) -> Iterator[Cause]:
    approvals = survey.store.approvals.pending_askers()
    owed = survey.store.requests.pending_for(OPERATOR)
    # A task that the operator holds is in the hands of a script.
    requests = [request for request in owed if not (request.queue or request.id in approvals)]
    ids = [request.message_id for request in requests]
    messages = survey.store.messages.get_all(ids, clip=EXCERPT_CHARACTERS)
    for request in requests:
        question = messages.get(request.message_id)
        yield Cause(
            "question",
            request.id,
            request.asker_name,
            "waits for your answer",
            request.created_at,
            f'moot msg respond {request.id} "TEXT"',
            question.body if question else "",
            request.id,
        )


def _live_sessions(survey: FinderContext) -> Iterator[Cause]:
    with_approvals = set(survey.store.approvals.pending_askers().values())
    for session in survey.store.needs.struggling_sessions():
        name = survey.word(session.name)
        look = f"moot {'attach' if session.mode == 'interactive' else 'session show'} {name}"
        if session.id in with_approvals:
            pass  # those are listed, and say more
        elif session.state == "needs-input":
            yield _cause_of(session, "needs-input", "waits for a person", look)
        elif session.silent_since:
            yield _stall(survey, session)
        elif session.ignored_hints >= len(IGNORED_HINT):
            # A program without hooks never changes its state, so the mail marks the occurrence.
            deaf = _cause_of(session, "needs-input", "does not react to its mail", look)
            yield evolve(deaf, key=f"{deaf.key} {oldest_waking_mail(survey.store, session)}")
        elif session.state == "working":
            pass  # this try may be the one that succeeds
        elif is_persistent(session.infrastructure_failures):
            # Each try moves `changed_at`, but adds one to both of these counts.
            key = f"{session.id} {session.runs - session.infrastructure_failures}"
            since = timestamp(session.changed_at)
            yield Cause("cannot-start", key, session.name, session.cause, since, "moot doctor")
        elif session.provider_failures > len(PROVIDER_ERROR):
            words = f"moot gave up after {session.provider_failures} tries: {session.cause}"
            yield _cause_of(session, "provider-error", words, f"moot session resume {name}")


def _absent_hosts(survey: FinderContext) -> Iterator[Cause]:
    """One for each host that work waits for, however many sessions and queues that is."""
    store, waiting = survey.store, defaultdict[tuple[str, str], list[Session | Queue]](list)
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


def _unreachable_sessions(survey: FinderContext) -> Iterator[Cause]:
    store = survey.store
    for session in store.needs.unreachable_with_work():
        if not session.host:
            since = max(session.changed_at, session.lapsed_at + store.wall_time - store.now)
            yield Cause(
                "unreachable",
                f"{session.id} {session.changed_at} {session.lapsed_at}",
                session.name,
                f"cannot be reached: {session.unreachable}",
                timestamp(since),
                f"moot session show {survey.word(session.name)}",
            )


def _spent_budgets(survey: FinderContext) -> Iterator[Cause]:
    for meter in survey.store.meters.spent():
        assert meter.budget
        scope, name = scope_and_name(meter.id)
        limit = format_amount(meter.budget.amount, meter.budget.unit)
        yield Cause(
            "over-budget",
            f"{meter.id} {limit}{meter.occurrence}",
            name if scope == "session" else "",
            f"{'its' if scope == 'session' else f'the queue {in_text(name)} stands still: its'} "
            f"budget of {limit} is spent",
            meter.changed_at,
            f"moot {scope} budget {survey.word(name)} AMOUNT",
            queue=name if scope == "queue" else "",
        )


def _stall(survey: FinderContext, session: Session) -> Cause:
    command = {
        "headless": 'moot interrupt {} "Go on"',
        "interactive": "moot attach {}",
        "external": "moot session show {}",
    }[session.mode].format(survey.word(session.name))
    key, since = f"{session.id} {session.silent_since}", timestamp(session.silent_since)
    return Cause("stalled", key, session.name, "works, but shows no sign of life", since, command)


def _crashes(survey: FinderContext) -> Iterator[Cause]:
    for session in survey.store.needs.crashed_sessions():
        command = f"moot session resume {survey.word(session.name)}"
        crash = _cause_of(session, "crashed", session.cause or "it has exited", command)
        yield evolve(crash, put_away=partial(_put_crash_away, survey.config, session))


def _put_crash_away(config: Config, crashed: Session, store: Store) -> None:
    session = store.sessions.get(crashed.id)
    if session and session.changed_at == crashed.changed_at:
        apply_events(store, config, session, events.CrashDismissed())


def _failed_tasks(survey: FinderContext) -> Iterator[Cause]:
    for task, body in survey.store.needs.failed_tasks(EXCERPT_CHARACTERS):
        # A holder's own words are `text`, which an alert has only with `include_text`.
        was_given_up = task.failed_by == "holder"
        yield Cause(
            "failed-task",
            f"{task.id} {task.settled_at}",
            task.holder_name or task.asker_name,
            "gave its task up" if was_given_up else task.cause,
            task.settled_at,
            f"moot queue retry {survey.word(task.queue)} {task.number}",
            task.cause if was_given_up else body,
            task.id,
            task.queue,
            put_away=partial(_put_task_away, task),
        )


def _put_task_away(failed: Task, store: Store) -> None:
    if store.tasks.get(failed.id) == failed:
        store.tasks.save(failed, evolve(failed, is_dismissed=True))


def _stuck_queues(survey: FinderContext) -> Iterator[Cause]:
    store = survey.store
    blockers = {o.request_id: o for o in store.needs.blockers(["unattended"])}
    tasks = store.tasks.get_all(blockers).values() if blockers else ()
    newest_first = sorted(tasks, key=lambda task: blockers[task.id].message_id, reverse=True)
    for name, task in {t.queue: t for t in newest_first if t.state == "waiting"}.items():
        blocker, queue = blockers[task.id], store.queues.get(name)
        if queue and not queue.under_way:
            notice = store.messages.get(blocker.message_id, clip=1)
            yield Cause(
                "stuck-queue",
                f"{name} {blocker.message_id}",
                "",
                blocker.detail,
                (notice or task).created_at,
                f"moot queue {'resume' if queue.is_paused else 'show'} {survey.word(name)}",
                queue=name,
            )


def _stuck_worktrees(survey: FinderContext) -> Iterator[Cause]:
    """Yields a cause for each coding queue that cannot land a change or prepare a worktree."""
    halted = [slot for slot in survey.store.slots.with_problems() if is_halted(slot)]
    for name, slot in {slot.queue: slot for slot in reversed(halted)}.items():
        yield Cause(
            "stuck-queue",
            f"{name} {slot.problem_since}",
            "",
            f"{in_text(name)} cannot go on. {slot.problem}",
            slot.problem_since,
            f"moot queue show {survey.word(name)}",
            queue=name,
        )


def _stuck_waits(survey: FinderContext) -> Iterator[Cause]:
    store = survey.store
    reasons = set(ACCURATE) - {"over-budget", "gave-up"}  # those are kinds of their own
    blockers = {o.request_id: o for o in store.needs.blockers(reasons)}
    requests = store.requests.get_all(blockers).values()
    askers = store.sessions.get_all({request.asker_id for request in requests})
    notices = store.messages.get_all([o.message_id for o in blockers.values()], clip=1)
    for request in requests:
        if (asker := askers.get(request.asker_id)) and asker.ended:
            continue
        blocker = blockers[request.id]
        notice = notices.get(blocker.message_id)
        to_resume = request.target_name if blocker.reason in _ENDED_BY_A_RUN else ""
        yield Cause(
            "stuck-wait",
            f"{request.id} {blocker.reason} {blocker.message_id or request.reminders}",
            request.asker_name,
            f"gets no answer. {blocker.detail}",
            (notice or request).created_at,
            _way_out(survey, request, to_resume),
            request_id=request.id,
            to_resume=to_resume,
        )


def _way_out(survey: FinderContext, request: Request, to_resume: str) -> str:
    if to_resume:
        return f"moot session resume {survey.word(to_resume)}"
    acting = "" if request.asker_id == OPERATOR else f"--as {survey.word(request.asker_name)} "
    return f"moot {acting}msg request --cancel {request.id}"


def _jailed_notices(survey: FinderContext) -> Iterator[Cause]:
    for jailed in survey.store.jail.newest(sys.maxsize, released=False, targets=None):
        yield Cause(
            "jailed",
            jailed.id,
            jailed.target_name,
            "a notice from an untrusted author is held for it",
            jailed.created_at,
            f"moot msg jail show {jailed.id}",
            f"By {jailed.author}, from {jailed.source}",
            jailed_id=jailed.id,
        )


def _cause_of(session: Session, kind: str, words: str, command: str) -> Cause:
    """For a cause that lasts no longer than the session's state."""
    key = f"{session.id} {session.changed_at}"
    return Cause(kind, key, session.name, words, timestamp(session.changed_at), command)


# In the order of the list: first what holds an agent up until the person acts.
FINDERS: tuple[Callable[[FinderContext], Iterator[Cause]], ...] = (
    _approvals,
    _questions,
    _live_sessions,
    _absent_hosts,
    _unreachable_sessions,
    _spent_budgets,
    _stuck_queues,
    _stuck_worktrees,
    _failed_tasks,
    _crashes,
    _stuck_waits,
    _jailed_notices,
)
