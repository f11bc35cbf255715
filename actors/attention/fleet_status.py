"""The report of `moot status`: what needs a person, what is running, and what has finished."""

import math
from collections import Counter
from collections.abc import Sequence

from attrs import asdict, evolve, frozen

from ...storage.addresses import OPERATOR
from ...storage.database import timestamp
from ...storage.project_names import MarkedText, Name
from ...storage.records import Session, State
from ...storage.store import Store
from ...storage.usage import Spending, scope_and_name
from ..base.outages import MOST_OUTAGES, OutageKind, StoredOutage
from ..queues.views import SuspensionInfo, describe_suspensions
from .causes import FinderContext
from .need_finders import EXCERPT_CHARACTERS
from .needs import Need, NeedsYou

MOST_NEEDS = 1000
_MOST_SESSIONS = 200
_MOST_QUEUES = 200
_MOST_SPENDERS = 20


@frozen
class Working:
    """`age` is the seconds that it has been in this state. `task` starts its oldest request."""

    session: Name
    state: State
    since: str
    age: int
    task: str
    waiting_on: tuple[Name, ...]


@frozen
class Finished:
    """`outcome` is why it ended, or `idle` after a run. `text` starts the last thing it sent."""

    session: Name
    outcome: str
    cause: MarkedText
    at: str
    age: int
    text: str


@frozen
class QueueProgress:
    """The tasks that were settled within the period, and those that are open now.

    In a coding queue, those of the `done` that changed anything have `landed` on its `branch`.
    """

    name: Name
    done: int
    failed: int
    cancelled: int
    held: int
    waiting: int
    paused: bool
    checking: int = 0
    landed: int = 0
    branch: str = ""
    unchecked: bool = False
    suspensions: tuple[SuspensionInfo, ...] = ()


@frozen
class Spender(Spending):
    """A queue, or a session's own runs outside any queue."""

    name: Name
    is_queue: bool


@frozen
class FleetUsage(Spending):
    """What the runs that ended in the period reported, and who used most of it."""

    biggest: tuple[Spender, ...]


@frozen
class Outage:
    """A time in which the daemon did not run. It may have begun up to ten seconds later."""

    kind: OutageKind
    since: str
    until: str
    seconds: int
    had_work: bool


@frozen
class FleetStatus:
    """`unread` counts the operator's mail. `more` names the lists that were cut short."""

    since: str
    needs_you: tuple[Need, ...]
    working: tuple[Working, ...]
    finished: tuple[Finished, ...]
    queues: tuple[QueueProgress, ...]
    unread: int
    more: tuple[str, ...]
    usage: FleetUsage
    outages: tuple[Outage, ...]


def fleet_status(
    context: FinderContext, period: float, outages: Sequence[StoredOutage]
) -> FleetStatus:
    """Build the status report, which looks back `period` seconds."""
    store = context.store
    since = max(0, store.wall_time - period)
    needs = NeedsYou.find(context).entries()
    busy = store.activity.busy(_MOST_SESSIONS + 1)
    finished = store.activity.idle_or_ended_since(since, _MOST_SESSIONS + 1)
    queues = _queue_progress(context, timestamp(since))
    outages = [outage for outage in reversed(outages) if outage.end >= since]
    is_cut = {
        "needs_you": len(needs) > MOST_NEEDS,
        "working": len(busy) > _MOST_SESSIONS,
        "finished": len(finished) > _MOST_SESSIONS,
        "queues": len(queues) > _MOST_QUEUES,
        "outages": len(outages) >= MOST_OUTAGES,
    }
    return FleetStatus(
        timestamp(since),
        tuple(needs[:MOST_NEEDS]),
        _describe_working(store, busy[:_MOST_SESSIONS]),
        _describe_finished(store, finished[:_MOST_SESSIONS]),
        tuple(queues[:_MOST_QUEUES]),
        store.streams.unread_in_inboxes([OPERATOR])[OPERATOR],
        tuple(name for name, cut in is_cut.items() if cut),
        fleet_usage(store, since),
        tuple(map(_describe_outage, outages)),
    )


def _describe_outage(outage: StoredOutage) -> Outage:
    kind, start, end, had_work = outage
    return Outage(kind, timestamp(start), timestamp(end), math.ceil(end - start), had_work)


def _queue_progress(context: FinderContext, since: str) -> list[QueueProgress]:
    """Return the progress of the queues that are at work or have settled a task `since`."""
    store = context.store
    settled = Counter(store.activity.tasks_settled_since(since))
    queues = store.activity.queues_at_work_or_among({name for name, _ in settled}, _MOST_QUEUES + 1)
    landed = store.activity.tasks_landed_since(since)
    progress: list[QueueProgress] = []
    for queue in queues:
        name, workspace = queue.name, queue.workspace
        ended = (settled[name, "done"], settled[name, "failed"], settled[name, "cancelled"])
        each = QueueProgress(name, *ended, queue.held, queue.waiting, queue.is_paused)
        each = evolve(each, checking=queue.checking, landed=landed.get(name, 0))
        suspensions = describe_suspensions(queue, with_output=context.quotes == "all")
        each = evolve(each, suspensions=suspensions)
        if workspace:
            each = evolve(each, branch=workspace.branch, unchecked=not workspace.check)
        progress.append(each)
    return progress


def fleet_usage(store: Store, since: float, project: str | None = None) -> FleetUsage:
    biggest: list[Spender] = []
    for meter_id, spending in store.usage.biggest_since(since, project, _MOST_SPENDERS).items():
        scope, name = scope_and_name(meter_id)
        biggest.append(Spender(**asdict(spending), name=name, is_queue=scope == "queue"))
    return FleetUsage(**asdict(store.usage.since(since, project)), biggest=tuple(biggest))


def _describe_working(store: Store, sessions: Sequence[Session]) -> tuple[Working, ...]:
    ids = [session.id for session in sessions]
    tasks = store.activity.oldest_questions_to(ids, EXCERPT_CHARACTERS)
    asked = {id: tuple(dict.fromkeys(to)) for id, to in store.requests.names_asked_by(ids).items()}
    return tuple(
        Working(s.name, s.state, *_since_and_age(store, s), tasks[s.id], asked.get(s.id, ()))
        for s in sessions
    )


def _describe_finished(store: Store, sessions: Sequence[Session]) -> tuple[Finished, ...]:
    texts = store.activity.latest_messages_of([s.id for s in sessions], EXCERPT_CHARACTERS)
    return tuple(
        Finished(s.name, s.reason or "idle", s.cause, *_since_and_age(store, s), texts[s.id])
        for s in sessions
    )


def _since_and_age(store: Store, session: Session) -> tuple[str, int]:
    return timestamp(session.changed_at), max(0, int(store.wall_time - session.changed_at))
