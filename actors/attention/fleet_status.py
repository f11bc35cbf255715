"""The report for a person who comes back: what needs them, what goes on, and what is over."""

from collections import Counter
from collections.abc import Sequence

from attrs import asdict, frozen

from ...storage.addresses import OPERATOR
from ...storage.database import timestamp
from ...storage.project_names import MarkedText, Name
from ...storage.records import Session, State
from ...storage.store import Store
from ...storage.usage import Spending, scope_and_name
from .need_finders import EXCERPT_CHARACTERS, FinderContext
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


def fleet_status(survey: FinderContext, period: float) -> FleetStatus:
    store = survey.store
    since = max(0, store.wall_time - period)
    needs = NeedsYou.find(survey).entries()
    busy = store.activity.busy(_MOST_SESSIONS + 1)
    at_rest = store.activity.idle_or_ended_since(since, _MOST_SESSIONS + 1)
    queues = _queues(store, timestamp(since))
    is_cut = {
        "needs_you": len(needs) > MOST_NEEDS,
        "working": len(busy) > _MOST_SESSIONS,
        "finished": len(at_rest) > _MOST_SESSIONS,
        "queues": len(queues) > _MOST_QUEUES,
    }
    return FleetStatus(
        timestamp(since),
        tuple(needs[:MOST_NEEDS]),
        _working(store, busy[:_MOST_SESSIONS]),
        _finished(store, at_rest[:_MOST_SESSIONS]),
        tuple(queues[:_MOST_QUEUES]),
        store.streams.unread_in_inboxes([OPERATOR])[OPERATOR],
        tuple(name for name, cut in is_cut.items() if cut),
        fleet_usage(store, since),
    )


def _queues(store: Store, since: str) -> list[QueueProgress]:
    settled = Counter(store.activity.tasks_settled_since(since))
    queues = store.activity.queues_at_work_or_among({name for name, _ in settled}, _MOST_QUEUES + 1)
    landed = store.activity.tasks_landed_since(since)
    return [
        QueueProgress(
            queue.name,
            settled[queue.name, "done"],
            settled[queue.name, "failed"],
            settled[queue.name, "cancelled"],
            queue.held,
            queue.waiting,
            queue.is_paused,
            queue.checking,
            landed.get(queue.name, 0),
            queue.workspace.branch if queue.workspace else "",
            unchecked=bool(queue.workspace and not queue.workspace.check),
        )
        for queue in queues
    ]


def fleet_usage(store: Store, since: float, project: str | None = None) -> FleetUsage:
    biggest: list[Spender] = []
    for meter_id, spending in store.usage.biggest_since(since, project, _MOST_SPENDERS).items():
        scope, name = scope_and_name(meter_id)
        biggest.append(Spender(**asdict(spending), name=name, is_queue=scope == "queue"))
    return FleetUsage(**asdict(store.usage.since(since, project)), biggest=tuple(biggest))


def _working(store: Store, sessions: Sequence[Session]) -> tuple[Working, ...]:
    ids = [session.id for session in sessions]
    tasks = store.activity.oldest_questions_to(ids, EXCERPT_CHARACTERS)
    asked = store.requests.names_asked_by(ids)
    return tuple(
        Working(
            session.name,
            session.state,
            *_time_of_change(store, session),
            tasks[session.id],
            tuple(dict.fromkeys(asked.get(session.id, ()))),
        )
        for session in sessions
    )


def _finished(store: Store, sessions: Sequence[Session]) -> tuple[Finished, ...]:
    words = store.activity.latest_messages_of(
        [session.id for session in sessions], EXCERPT_CHARACTERS
    )
    return tuple(
        Finished(s.name, s.reason or "idle", s.cause, *_time_of_change(store, s), words[s.id])
        for s in sessions
    )


def _time_of_change(store: Store, session: Session) -> tuple[str, int]:
    return timestamp(session.changed_at), max(0, int(store.wall_time - session.changed_at))
