"""The frozen values that go into the store and come out of it."""

from typing import Literal, NamedTuple, TypeVar

from attrs import evolve, field, frozen

from .addresses import OPERATOR, SEPARATOR, SYSTEM
from .project_names import MarkedText, Name, StreamName, in_text, project_of, shown, shown_stream

Kind = Literal["", "request", "answer", "notice"]
StoredKind = Literal[Kind, "failure"]  # a failure is read as an answer that has `failed` set
Mode = Literal["external", "headless", "interactive"]
State = Literal["working", "needs-input", "awaiting", "ended"]
Intent = Literal[
    "", "stop", "kill", "interrupt", "return", "finish", "revived", "await", "rest", "timeout"
]
_TaskTimerKind = Literal["dependants", "task-delay", "task-overdue", "asker-deleted"]
QueueTimerKind = Literal[
    _TaskTimerKind, "worker-overdue", "worker-lingers", "queue-back-off", "job-retry"
]
_RunTimerKind = Literal["run-overdue", "stall"]
_SessionTimerKind = Literal[
    _RunTimerKind, "back-off", "grace", "review", "abandon", "remind", "deleted", "empty", "budget"
]
_OtherTimerKind = Literal["message", "approval", "lease", "host-lease", "queue-settled"]
TimerKind = Literal[_SessionTimerKind, QueueTimerKind, _OtherTimerKind]
RequestStatus = Literal["pending", "answered", "cancelled"]
# What kind of failure a run met. `actors/supervisor/failures.py` says what moot does about each.
FailureKind = Literal["", "provider", "usage-limit", "account", "task", "workers"]
StoredFailure = Literal[FailureKind, "sudden-exit"]  # that one is a queue worker's early crash
# What an agent does not report: its cost, or any usage at all.
Unreported = Literal["", "cost", "usage"]
Approving = Literal["", "ask", "off"]  # a session with none follows its profile
Policy = Literal["all", "mentions", "mute"]
Meta = dict[str, str]  # what programs tell each other beside a body. The Page leaves it out


@frozen
class Sender:
    """Who writes: a session's id, `operator` or `system`."""

    id: str
    name: str = ""
    pid: int = 0

    @property
    def public_id(self) -> str:
        return f"pid:{self.pid}" if self.id == OPERATOR else self.id

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def marked_label(self) -> str:
        """The sender's label, marked for use in a sentence unless it is an automated source."""
        return self.label if self.id == SYSTEM else in_text(self.label)


DAEMON = Sender(SYSTEM, "moot")


@frozen(order=True)
class Chain:
    """How many wakes led to a message, and the message that set them off."""

    hops: int = 0
    origin: int = 0


class Draft(NamedTuple):
    """A message that has not been stored yet. It is a tuple, since those are quickest to make."""

    stream: str
    body: str
    sender: Sender
    thread_id: str = ""
    reply_to: str = ""
    no_reply: bool = False
    kind: StoredKind = ""
    request_id: str = ""
    wakes: bool = False
    chain: Chain = Chain()
    meta: Meta | None = None
    is_inert: bool = False  # a direct message that needs no action until a call asks for it


@frozen
class Receipt:
    """Where a message was stored."""

    id: str
    seq: int
    stream: StreamName
    created_at: str


@frozen
class Message:
    """One entry of a topic, an inbox or a room. An answer that `failed` says why."""

    id: str
    seq: int
    stream: str
    body: str
    sender_id: str
    sender_name: str
    thread_id: str
    reply_to: str
    created_at: str
    no_reply: bool = False
    system: bool = False
    request_id: str = ""
    kind: Kind = ""
    meta: Meta = field(factory=Meta, hash=False)
    failed: bool = False

    @property
    def sender_label(self) -> str:
        return self.sender_name or OPERATOR


M = TypeVar("M", bound=Message)


def seen_from(project: str, message: M) -> M:
    """Return the message with its names as someone in that project would type them."""
    if not project and SEPARATOR not in message.stream + message.sender_name + message.reply_to:
        return message
    return evolve(
        message,
        stream=shown_stream(message.stream, project),
        sender_name=message.sender_name if message.system else shown(message.sender_name, project),
        reply_to=shown_stream(message.reply_to, project),
    )


@frozen
class Selection:
    """The messages of a stream to read. Every field but `missed_after` narrows the choice.

    What was pruned up to that seq was gone before this reader came, so it does not count as missed.
    """

    stream: str
    unread_by: str = ""
    after: int = 0
    thread_id: str = ""
    senders: tuple[str, ...] = ()
    missed_after: int = 0


@frozen
class Batch:
    """A page of a stream. Read on with `after=cursor`.

    `missed` counts the wanted messages that retention took first, all up to `pruned_through`.
    """

    messages: tuple[Message, ...]
    more: bool
    cursor: int
    missed: int = 0
    pruned_through: int = 0


@frozen
class Stream:
    """A stream's counters. It holds every message from `pruned_seq + 1` to `last_seq`.

    Below those, retention has spared only the questions of open requests.
    """

    id: int = 0
    last_seq: int = 0
    pruned_seq: int = 0


@frozen
class StreamSummary:
    """A stream as one subscriber sees it."""

    name: StreamName
    total: int
    unread: int
    latest_at: str
    latest_sender: MarkedText
    latest_id: str = ""


@frozen
class Mark:
    """What a reader was shown of one stream, and for a room, of its context.

    Mail that it `awaited` did not wake it, so the loop guard does not count it.
    """

    stream: StreamName
    seqs: tuple[int, ...] = ()
    revision: int = 0
    awaited: bool = False


@frozen
class Environment:
    """The names of the private files that hold a run's variables.

    `inherited` has those of its creator. `chosen` has those given with `env`, and later ones win.
    """

    inherited: str = ""
    chosen: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        return (self.inherited, *self.chosen) if self.inherited else self.chosen


@frozen
class Clone:
    """A git repository on one machine, by the path that all its worktrees have in common."""

    machine: str
    path: str


@frozen
class Workspace:
    """The git settings that all the worktrees of one queue or session share.

    `folder` is in the user's checkout. On a host it may be empty, for the host's own folder.
    Workers start in the same place in their worktree, or in `subfolder` below it.
    """

    id: str
    name: str
    folder: str
    branch: str
    subfolder: str = ""
    base: str = ""
    remote: str = ""
    setup: str = ""
    check: str = ""
    time_limit: float = 0  # for each run of the set-up or the check, in seconds
    clones: tuple[Clone, ...] = ()  # where a queue works, and where it was made from
    landmark: str = ""  # an old commit, by which the repository is known wherever it has moved
    first_folder: str = ""  # what `folder` was before it moved, which still names the worktrees


@frozen
class Worktree:
    """Where a session works. A queue numbers its slots from 1, and a session's own is 0."""

    workspace: Workspace
    slot: int = 0


@frozen
class Session:
    """One agent. Its times are on the wall clock, for people: timers decide what is due."""

    id: str
    name: str
    title: str
    mode: Mode
    created_at: str
    changed_at: float
    state: State = "awaiting"
    reason: str = ""
    cause: str = ""  # why it ended, or why the last wake failed
    parent_id: str = ""
    notifier: bool = False
    spawned: bool = False  # made by a session, so it counts against that session's quota
    agent: str = ""
    command: tuple[str, ...] = ()
    cwd: str = ""
    path: str = ""
    environment: Environment = Environment()
    conversation: str = ""
    pid: int = 0
    pid_born: float = 0
    runs: int = 0
    provider_error: str = ""
    must_run: bool = False  # a run is owed even without mail
    must_interrupt: bool = False
    is_awaiting_more: bool = False  # it returned with --await: no reminders until its next run
    token_generation: int = 0  # how often its token has been replaced
    dormant_through: int = 0  # mail up to this serial no longer wakes it
    # The queues that started it or an ancestor, the nearest last. A deleted one's name is empty.
    works_for: tuple[str, ...] = ()
    over_budget: str = ""  # with `unreported`, the `BudgetStop` that has kept a run from starting
    unreported: Unreported = ""
    needs_person: bool = False  # it has needed input for longer than the grace
    failed_runs: int = 0  # in a row, all with the same `failure`
    failed_starts: int = 0  # in a row, by a fault of its own command
    infrastructure_failures: int = 0  # failed starts in a row, by moot's or the machine's fault
    ignored_hints: int = 0
    retry_at: float = 0
    hops: int = 0
    origin: int = 0
    run_timeout: float = 0  # in seconds; overrides the setting unless 0
    silent_since: float = 0  # the time of its last activity, once it has stalled
    is_dismissed: bool = False  # its crash is not reported to a person
    host: str = ""  # where its runs go, if not to the daemon's machine
    machine: str = ""  # the machine that `pid` belongs to
    lease: float = 0  # in seconds
    lapsed_at: float = 0  # when its lease last ran out, on the steady clock
    unreachable: str = ""  # why it cannot be reached, or empty if it can
    revoked_up_to_run: int = 0  # the tokens of its runs up to this number are revoked
    enrolled_by: str = ""  # the name of the token that registered it
    approvals: Approving = ""
    worktree: Worktree | None = None
    model: str = ""
    allow: tuple[str, ...] = ()  # the first words of the commands that it may run unasked
    revive_through: int = 0  # the serial of the newest message that was sent to revive it
    failure: StoredFailure = ""  # of its latest run or turn
    failing_since: float = 0  # the time of the first of its `failed_runs`
    resets_at: float = 0  # when the usage limit that it has met ends
    last_words: str = ""  # the agent's, in its latest run. Not for those who may not read its log

    @property
    def budget_stop(self) -> "BudgetStop | None":
        return BudgetStop(self.over_budget, self.unreported) if self.over_budget else None

    @property
    def is_in_a_slot(self) -> bool:
        """Whether it is a worker in one of its queue's worktrees."""
        return self.worktree is not None and self.worktree.slot > 0

    @property
    def project(self) -> str:
        return project_of(self.name)

    @property
    def ended(self) -> bool:
        return self.state == "ended"

    @property
    def wake_failures(self) -> int:
        return self.failed_runs + self.failed_starts + self.infrastructure_failures


@frozen
class Budget:
    """An amount of dollars, of tokens, or of both. None is no limit in that unit."""

    usd: float | None = None
    tokens: float | None = None


class BudgetStop(NamedTuple):
    """A meter whose budget keeps runs from starting.

    The budget is spent, or else it cannot count an agent that leaves something `unreported`.
    """

    meter_id: str
    unreported: Unreported = ""


@frozen
class Run:
    """A live run. `claimed` is the mail in its prompt, and `intent` how it is meant to end."""

    id: str
    session_id: str
    number: int
    started_at: float
    claimed: tuple[Mark, ...] = ()
    intent: Intent = ""
    provider_error: str = ""
    queue: str = ""  # the queue that it works for, as a worker or a member
    machine: str = ""
    # These three are stored for a host, which may ask any daemon for them, at any time.
    prompt: str = ""
    hints: int = 0
    interrupts: int = 0
    budget_left: Budget | None = None  # when it was opened, of all the budgets that cover it


@frozen
class SessionSnapshot:
    """A snapshot of a session with its live run. The flags let callers skip further queries."""

    session: Session
    run: Run | None
    is_asking: bool
    is_asked: bool
    is_in_rooms: bool
    may_have_a_budget: bool = False


@frozen
class Timer:
    """Something that is due later. There is at most one of each kind for each key."""

    kind: TimerKind
    key: str
    due: float
    detail: str = ""


@frozen
class Request:
    """A question or task that awaits an answer.

    `answer_id` is the message that closed it: the answer, or the notice of a deletion. A task has a
    `queue`. While nobody holds it, `target_id` is empty and `target_name` is the queue's name.
    """

    id: str
    asker_id: str
    asker_name: str
    target_id: str
    target_name: str
    message_id: str
    created_at: str
    delegated: bool = False
    status: RequestStatus = "pending"
    answer_id: str = ""
    reminders: int = 0
    queue: str = ""
    thread_id: str = ""
    is_failed: bool = False  # its answer says why it could not be done


@frozen
class StoredBlocker:
    """A blocker: why a request cannot be answered now. It is stored while that is so."""

    request_id: str
    reason: str
    cause: str
    detail: str
    message_id: str
    target_id: str


@frozen
class Room:
    """A room. `revision` is its context's, and `roster_version` grows when its members change."""

    name: str
    topic: str
    created_at: str
    revision: int = 0
    roster_version: int = 0


@frozen
class Membership:
    """A session in a room, with what wakes it and the latest revision that it has seen."""

    room: str
    session_id: str
    notify: Policy
    seen_revision: int


@frozen
class Splice:
    """A change to a text: `removed` characters at `start` give way to `inserted`."""

    start: int
    removed: int
    inserted: str

    def apply(self, text: str) -> str:
        return text[: self.start] + self.inserted + text[self.start + self.removed :]


@frozen
class Revision:
    """One change to a room's context."""

    revision: int
    author_id: str
    author_name: Name
    created_at: str


@frozen
class Jailed:
    """A quarantined notice, without its body."""

    id: str
    target_id: str
    target_name: Name
    source: str
    author: str
    created_at: str
    released_at: str = ""
    thread_id: str = ""
    quiet: bool = False
    revive: bool = False


@frozen
class Project:
    """A project, whose `root` is a repository's main work tree or a plain folder."""

    name: str
    root: str
    created_at: str
