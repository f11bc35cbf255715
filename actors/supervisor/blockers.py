"""Blockers: the reasons why a request or a queue cannot go on, and how each is described.

Code that detects a blocker picks its sentence from `Why`, as in `Why.KILLED.about(name)`.
`notices.py` stores the resulting `Blocker` with each request that it blocks, and tells the asker.
A wait on such a request returns it as a `Notice`, which adds the guidance from `REASONS`.

A sentence keeps its names marked with `in_text`. They are formatted for a reader's project only
when the sentence is mailed, or is encoded in a result as a `MarkedText`.
"""

from enum import Enum
from typing import Literal

from attrs import evolve, frozen

from ...storage.database import timestamp
from ...storage.project_names import MarkedText, Name, in_text
from ...storage.records import BudgetStop, Message, Request, Session
from ...storage.store import Store
from ...storage.usage import scope_and_name
from ..base.backoff import IGNORED_HINT, is_persistent
from ..base.validation import in_command
from ..config.profiles import BUILT_IN, SPEAKS_ACP, program_of
from .failures import RESPONSES

Trust = Literal["accurate", "advisory"]

# The guidance for each reason after which no answer comes unless somebody acts.
_ACCURATE_GUIDANCE = {
    "exited": "Revive it with `moot msg send {target} --revive TEXT`, or ask another.",
    "killed": "Do not send the request again.",
    "deleted": "The request is cancelled. Ask another.",
    "failed-unreturned": (
        "Read its logs with `moot session logs {target}`, then `moot session resume {target}`."
    ),
    "deadlock": (
        "Answer it with `moot msg respond {cause} TEXT`, "
        "then wait again with `moot msg request --wait {request}`."
    ),
    "circular-wait": (
        "Do that work yourself, and cancel the task with `moot msg request --cancel {request}`. "
        "Or have another session join the queue, and wait again."
    ),
    "loop-guard": "Tell the operator.",
    "gave-up": "See `moot queue show {target}`. To try again: `moot queue retry {request}`.",
    "over-budget": "Tell the operator. The request stays open.",
    "account-error": "Tell the operator, who can mend it and run `moot session resume {target}`.",
}
_ADVISORY_GUIDANCE = {
    "unattended": "Tell the operator, or wait again.",
    "awaiting-input": "Nudging is useless; tell the operator.",
    "stalled": "Wait, or use `moot interrupt {target} TEXT`. Or tell the operator.",
    "unreachable": "Wait again, since it may come back. Or tell the operator.",
    "provider-error": "Wait; moot retries with back-off.",
    "usage-limit": "Wait; moot goes on when the limit resets. Or ask another.",
    "agent-broken": "Tell the operator. moot retries with back-off.",
    "cannot-start": "Wait; moot tries again until it can. Or tell the operator.",
}
ACCURATE = tuple(_ACCURATE_GUIDANCE)
REASONS = _ACCURATE_GUIDANCE | _ADVISORY_GUIDANCE

# The reasons that stand for a failure of the target's agent, and not of what it was asked.
AGENT_FAILED = tuple(response.reason for response in RESPONSES.values())
_CANNOT_WORK = ("exited", "killed", "over-budget", "stalled", "unreachable", *AGENT_FAILED)
# The reasons that follow from the target's state, and are cleared when it changes.
FROM_STATE = (*_CANNOT_WORK, "awaiting-input", "cannot-start")
# The reasons that stay during a retry. No new asker is told of them unless the retry fails too.
RETRIED = (*AGENT_FAILED, "cannot-start")
# The reasons that are cleared when the target next works or ends.
CLEARED_BY_WORK = ("failed-unreturned", "loop-guard")
# The reasons for which a task goes back to its queue, without a notice to its asker.
TAKES_TASK_BACK = (*_CANNOT_WORK, "failed-unreturned")


@frozen
class Notice:
    """Why a request has no answer. In a deadlock, `request` is the one put to the waiter."""

    reason: str
    trust: Trust
    guidance: MarkedText
    request_id: str
    session: Name
    session_id: str
    detail: MarkedText
    cycle: tuple[Name, ...] = ()
    request: Message | None = None


@frozen
class Blocker:
    """One reason why work cannot go on. `reason` is a key of `REASONS`.

    `cause` identifies the source of a blocker that is not about the request's target, such as a
    queue or another request. All the stored blockers with one cause can be cleared together.
    """

    reason: str
    detail: MarkedText
    cause: str = ""

    def notice_for(self, request: Request) -> Notice:
        return self._notice(request.target_name, request.target_id, request.id)

    def notice_for_barrier(self, sender: Session) -> Notice:
        """Return the notice for a barrier, which waits on a session without a request."""
        notice = self._notice(sender.name, sender.id, "")
        return evolve(notice, guidance="Go on without it.") if self.reason == "killed" else notice

    def _notice(self, name: str, session_id: str, request_id: str) -> Notice:
        trust = "accurate" if self.reason in ACCURATE else "advisory"
        template = REASONS[self.reason]
        guidance = template.format(target=in_command(name), request=request_id, cause=self.cause)
        return Notice(self.reason, trust, guidance, request_id, name, session_id, self.detail)


class Why(Enum):
    """Each kind of blocker, as its reason and its sentence.

    `{name}` is the session or queue, and `{word}` is the same as an argument of a command.
    """

    # Sessions
    KILLED = "killed", "{name} was killed on purpose."
    FINISHED = "exited", "{name} finished without answering{note}."
    ENDED = "exited", "{name} has ended{note}."
    KILLED_BEFORE_POSTING = "killed", "{name} has ended (killed) without posting."
    ENDED_BEFORE_POSTING = "exited", "{name} has ended ({note}) without posting."
    DELETED = "deleted", "{name} was deleted."
    STOPPED = "failed-unreturned", "{name} was stopped before it answered."
    RETRIES_USED_UP = "failed-unreturned", "moot gave up on {name} after {tries}: {note}."
    IGNORED_REMINDERS = "failed-unreturned", "{name} did not answer, though reminded twice."
    IGNORED_HINTS = "awaiting-input", "{name} does not react: {note}."
    NEEDS_PERSON = "awaiting-input", "{name} is blocked until a person responds."
    STALLED = "stalled", "{name} has shown no sign of life since {note}Z."
    UNREACHABLE = "unreachable", "{name} cannot be reached: {note}."
    PROVIDER_FAILED = "provider-error", "The model provider of {name} failed: {note}."
    CANNOT_WORK = "provider-error", "{name} cannot work for now: {note}."
    CANNOT_START = "cannot-start", "moot cannot start {name} for now: {note}."
    SESSION_BUDGET = "over-budget", "{name} gets no run, since {note}"
    # Requests
    PAST_HOP_LIMIT = "loop-guard", "It was past the hop limit, and woke nobody."
    OWN_TASK = "deadlock", "You hold this task yourself."
    DEADLOCK = (
        "deadlock",
        "The waits form a cycle: {note}. {name} is waiting for your answer to {cause}.",
    )
    CIRCULAR_WAIT = "circular-wait", "Everyone who could take it is waiting, in a circle: {note}."
    # Queues
    QUEUE_BUDGET = "over-budget", "No task in {name} starts, since {note}"
    PAUSED = "unattended", "{name} is paused.{note} To go on: moot queue resume {word}"
    NO_TAKERS = (
        "unattended",
        "{name} has no workers and no members. "
        "Use `moot queue join {word}` or `moot queue take {word}`.",
    )
    WORKERS_BROKEN = "unattended", "{note} See why with `moot queue show {word}`."
    NO_HOST = "unattended", "No worker of {name} can run: {note}."
    NO_LAUNCHER = "unattended", "This runtime cannot start its workers."
    OWNER_GONE = (
        "unattended",
        "The session that made it was killed or deleted, so it starts no workers.",
    )
    OTHER_QUEUE = "unattended", "Its tasks come after others, but {note}"
    DEPENDENCY = "unattended", "{task} comes after {request}, which gets no answer. {note}"

    def about(self, name: str = "", note: str = "", cause: str = "", **more: object) -> Blocker:
        """Return a blocker of this kind for a session or a queue, given by its stored name."""
        reason, sentence = self.value
        names = {"name": in_text(name), "word": in_command(name)}
        return Blocker(reason, sentence.format(**names, note=note, cause=cause, **more), cause)


def over_budget(scope: Literal["session", "queue"], name: str, stop: BudgetStop) -> Blocker:
    """Return the blocker of a session or a queue that a budget has stopped."""
    meter_scope, owner = scope_and_name(stop.meter_id)
    is_its_own = (meter_scope, owner) == (scope, name)
    whose = "its budget" if is_its_own else f"the budget of {in_text(owner)}"
    command = f"`moot {meter_scope} budget {in_command(owner)}"
    note = {
        "": f"{whose} is spent. {command} AMOUNT` raises it.",
        "cost": f"{whose} is only in dollars, and the agent reports no cost. "
        f"Add tokens, as in 20usd,40Mtok: {command} AMOUNT` sets it.",
        "usage": f"{whose} cannot count an agent that prints no JSON. Give its command the flag "
        f"for that, as the built-in profile has. Or {command} none` removes the budget.",
    }[stop.unreported]
    return (Why.SESSION_BUDGET if scope == "session" else Why.QUEUE_BUDGET).about(name, note)


def why_host_is_unavailable(store: Store, name: str, project: str) -> str:
    """Return a clause that says why a host cannot take a project's runs, or "" if it can."""
    host = store.hosts.get(name)
    if host is None:
        return f"the host {name} has never connected"
    if host.projects and project not in host.projects:
        return f"the token of the host {name} is for another project"
    return f"the host {name} is away" if host.is_away else ""


def is_agent_cli(session: Session) -> bool:
    """Return whether a session is an agent CLI, as opposed to a script."""
    program = program_of(session.agent, session.command)
    return bool(session.conversation) or program in (*BUILT_IN, SPEAKS_ACP)


def session_blockers(session: Session) -> list[Blocker]:
    """Return the blockers that follow from a session's state. Their reasons are in `FROM_STATE`."""
    name = session.name
    if session.reason == "killed":
        return [Why.KILLED.about(name)]
    if session.ended:
        why = Why.FINISHED if session.reason == "finished" else Why.ENDED
        return [why.about(name, session.cause and f": {session.cause}")]
    blockers: list[Blocker] = []
    if stop := session.budget_stop:
        blockers.append(over_budget("session", name, stop))
    if session.unreachable:
        blockers.append(Why.UNREACHABLE.about(name, session.unreachable))
    if session.needs_person:
        blockers.append(Why.NEEDS_PERSON.about(name))
    elif session.ignored_hints >= len(IGNORED_HINT):
        blockers.append(Why.IGNORED_HINTS.about(name, session.cause))
    # A plain command may well work in silence.
    if session.silent_since and (session.agent or is_agent_cli(session)):
        blockers.append(Why.STALLED.about(name, timestamp(session.silent_since)[:-5]))
    if session.failure == "provider":
        blockers.append(Why.PROVIDER_FAILED.about(name, session.provider_error))
    elif session.failure in RESPONSES:
        blocker = Why.CANNOT_WORK.about(name, session.cause)
        blockers.append(evolve(blocker, reason=RESPONSES[session.failure].reason))
    if is_persistent(session.infrastructure_failures):
        blockers.append(Why.CANNOT_START.about(name, session.cause))
    return blockers
