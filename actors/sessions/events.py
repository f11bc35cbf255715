"""Everything that can happen to a session, and what each event does to its record.

No other file sets a field of a stored session. An event is a function from a session and the
wall-clock time to the changed session. `@_event` lets callers give the other arguments first, as in
`apply_events(store, config, session, events.stalled(60))`, which stores the effect.
"""

from collections.abc import Callable
from typing import Concatenate, Literal, ParamSpec

from attrs import asdict, evolve, frozen

from ...storage.records import (
    Approving,
    BudgetStop,
    Chain,
    Environment,
    Session,
    StoredFailure,
    Worktree,
)
from ..base.backoff import FAILED_START, infrastructure_delay, retry_delay
from ..base.text import counted
from ..config.command_lines import for_later_runs
from ..config.profiles import program_of
from ..supervisor.failures import Failure
from .lifecycle import Transition, next_state

P = ParamSpec("P")
Event = Callable[[Session, float], Session]


def _event(effect: Callable[Concatenate[Session, float, P], Session]) -> Callable[P, Event]:
    """Turn a function of `(session, now, ...)` into a factory of events that takes the rest."""

    def bind(*args: P.args, **kwargs: P.kwargs) -> Event:
        return lambda session, now: effect(session, now, *args, **kwargs)

    return bind


def _transition(session: Session, transition: Transition, now: float) -> Session:
    """Move a session to its next state, and clear the fields that belonged to the old one."""
    state, reason = next_state(session.state, session.reason, transition)
    if (state, reason) == (session.state, session.reason):
        return session
    session = evolve(
        session, state=state, reason=reason, changed_at=now, needs_person=False, silent_since=0
    )
    if session.ended:
        return evolve(
            session, must_run=False, must_interrupt=False, retry_at=0, pid=0, unreachable=""
        )
    return session


def _clear_failures(session: Session) -> Session:
    return evolve(
        session,
        cause="",
        failure="",
        provider_error="",
        resets_at=0,
        failed_runs=0,
        failed_starts=0,
        infrastructure_failures=0,
        ignored_hints=0,
        retry_at=0,
    )


# Runs


@_event
def run_owed(session: Session, now: float) -> Session:
    """Give the session a run even if it has no mail."""
    return evolve(session, must_run=True)


@_event
def run_started(session: Session, now: float, chain: Chain | None) -> Session:
    """Count a new run, whose prompt has mail with this chain of hops."""
    return evolve(
        _transition(mail_read(chain)(session, now), "run-started", now),
        runs=session.runs + 1,
        must_run=False,
        must_interrupt=False,
        is_awaiting_more=False,
        ignored_hints=0,
        retry_at=0,
    )


@_event
def run_ended(
    session: Session,
    now: float,
    to: Transition,
    cause: str = "",
    failure: StoredFailure = "",
    stays: bool = False,
) -> Session:
    """Record the end of a run that will not be retried."""
    after = _transition(_clear_failures(session), to, now)
    if session.mode == "interactive":
        after = evolve(after, command=for_later_runs(session.command))
    return evolve(after, cause=cause, failure=failure, is_awaiting_more=stays)


@_event
def start_failed(session: Session, now: float, cause: str, failure: StoredFailure = "") -> Session:
    """Retry a session whose own command could not be started, or end it after a few attempts."""
    failures = session.failed_starts + 1
    session = evolve(session, cause=cause, failed_starts=failures, infrastructure_failures=0)
    if delay := retry_delay(FAILED_START, failures):
        return evolve(_transition(session, "rested", now), must_run=True, retry_at=now + delay)
    return _transition(evolve(session, failure=failure), "exited", now)


@_event
def infrastructure_failed(session: Session, now: float, cause: str) -> Session:
    """Retry after a fault of moot's or the machine's. That is transient, so it ends no session."""
    failures = session.infrastructure_failures + 1
    session = evolve(session, cause=cause, infrastructure_failures=failures, must_run=True)
    retry_at = now + infrastructure_delay(failures)
    return evolve(_transition(session, "rested", now), retry_at=retry_at)


@_event
def run_failed(session: Session, now: float, failure: Failure, owes_a_run: bool) -> Session:
    """Back off after a run or a turn has failed. If no retry follows, `retry_at` is 0."""
    failures = session.failed_runs + 1 if failure.kind == session.failure else 1
    delay = failure.retry_delay(failures, now)
    return evolve(
        _transition(session, "rested", now),
        cause=failure.cause,
        failure=failure.kind,
        provider_error=failure.error,
        resets_at=failure.resets_at,
        failed_runs=failures,
        failing_since=session.failing_since if failures > 1 else now,
        failed_starts=0,
        infrastructure_failures=0,
        must_run=session.must_run or owes_a_run,
        retry_at=now + delay if delay else 0,
    )


@_event
def last_words_said(session: Session, now: float, last_words: str) -> Session:
    return evolve(session, last_words=last_words)


@_event
def back_off_ended(session: Session, now: float, owes_a_run: bool) -> Session:
    return evolve(session, retry_at=0, must_run=session.must_run or owes_a_run)


@_event
def over_budget(session: Session, now: float, stop: BudgetStop | None) -> Session:
    """Block the session's runs because of a budget, or with None unblock them."""
    meter_id, unreported = stop or BudgetStop("")
    return evolve(session, over_budget=meter_id, unreported=unreported)


@_event
def went_dormant(session: Session, now: float, through: int) -> Session:
    """Let only mail past this serial wake the session."""
    return evolve(session, dormant_through=through, must_run=False, retry_at=0)


# What a session reports of itself


@_event
def busy(session: Session, now: float, state: Literal["working", "needs-input"]) -> Session:
    """Record that the session is in a turn, which makes any retry needless."""
    transition = "says-working" if state == "working" else "says-needs-input"
    return evolve(_transition(session, transition, now), retry_at=0, is_awaiting_more=False)


@_event
def turn_ended(session: Session, now: float) -> Session:
    """Record that an agent whose turns moot does not start has gone idle."""
    recovered = _clear_failures(session) if session.failure else session
    return _transition(recovered, "says-awaiting", now)


@_event
def rested(session: Session, now: float, stays: bool = False) -> Session:
    """Make a session without a run idle, because it was stopped, or returned and `stays`."""
    stays = session.is_awaiting_more or stays
    return evolve(_transition(session, "rested", now), is_awaiting_more=stays)


@_event
def finished(session: Session, now: float) -> Session:
    return evolve(_transition(session, "finished", now), is_awaiting_more=False)


@_event
def grace_ended(session: Session, now: float) -> Session:
    """Record that the session has needed input for so long that its askers should be told."""
    return evolve(session, needs_person=session.state == "needs-input")


@_event
def stalled(session: Session, now: float, silent_for: float) -> Session:
    return evolve(session, silent_since=now - silent_for)


@_event
def showed_activity(session: Session, now: float) -> Session:
    return evolve(session, silent_since=0)


@_event
def conversation_set(session: Session, now: float, conversation: str) -> Session:
    return evolve(session, conversation=conversation)


# A session's process


@_event
def process_set(session: Session, now: float, pid: int, born: float, machine: str) -> Session:
    return evolve(session, pid=pid, pid_born=born, machine=machine)


@_event
def reachability_changed(session: Session, now: float, why_unreachable: str) -> Session:
    return evolve(session, unreachable=why_unreachable)


@_event
def lease_lapsed(session: Session, now: float, why: str, steady_time: float) -> Session:
    return evolve(session, unreachable=why, lapsed_at=steady_time)


@_event
def process_died(session: Session, now: float) -> Session:
    if session.ended:  # a killed session may register a process, and stay ended
        return evolve(session, pid=0)
    return _transition(evolve(session, cause=f"its process ({session.pid}) died"), "exited", now)


@frozen
class RunSettingsChanged:
    """The event that sets what a session's runs start, and where."""

    agent: str
    command: tuple[str, ...]
    cwd: str
    path: str
    environment: Environment
    approvals: Approving
    host: str

    def __call__(self, session: Session, now: float) -> Session:
        # A conversation belongs to one agent in one folder of one machine.
        old, new = ((program_of(s.agent, s.command), s.host, s.cwd) for s in (session, self))
        conversation = session.conversation if old == new else ""
        return evolve(session, **asdict(self, recurse=False), conversation=conversation)


@_event
def moved(session: Session, now: float, cwd: str, worktree: Worktree | None = None) -> Session:
    """Change the folder in which the session's runs start, as when its worktree is ready."""
    return evolve(session, cwd=cwd, worktree=worktree or session.worktree)


@_event
def approvals_chosen(session: Session, now: float, approvals: Approving) -> Session:
    return evolve(session, approvals=approvals)


@_event
def environment_inherited(session: Session, now: float, file: str, path: str) -> Session:
    """Give later runs the variables in `file`, apart from those chosen for the session."""
    if not file:
        return session
    environment = evolve(session.environment, inherited=file)
    return evolve(session, environment=environment, path=path or session.path)


# What others do to a session


@_event
def killed(session: Session, now: float) -> Session:
    return _transition(evolve(_clear_failures(session), last_words=""), "killed", now)


@_event
def task_lost(session: Session, now: float, cause: str) -> Session:
    """End a worker that was started for a task which it no longer holds."""
    cause = session.cause if session.failure else cause  # its own failure is why it lost the task
    return evolve(_transition(session, "exited", now), cause=cause)


@_event
def revived(session: Session, now: float) -> Session:
    session = _transition(_clear_failures(session), "revived", now)
    return evolve(session, dormant_through=0, is_dismissed=False)


@_event
def revival_asked(session: Session, now: float, through: int) -> Session:
    """Let unread mail up to this serial revive the session when it ends. With 0, none does."""
    return evolve(session, revive_through=through)


@_event
def crash_dismissed(session: Session, now: float) -> Session:
    """Stop reporting the session's crash to a person."""
    return evolve(session, is_dismissed=session.ended)


@_event
def interrupt_owed(session: Session, now: float) -> Session:
    """Make the session's next hint interrupt its work."""
    return evolve(session, must_interrupt=True)


# Mail


@_event
def mail_read(session: Session, now: float, chain: Chain | None) -> Session:
    """Count the hops of the session's own messages from the chain of the mail that woke it."""
    chain = chain or Chain(session.hops, session.origin)
    return evolve(session, hops=chain.hops, origin=chain.origin)


@_event
def operator_wrote(session: Session, now: float) -> Session:
    """Reset the counts of hops and of ignored hints."""
    return evolve(session, hops=0, origin=0, ignored_hints=0)


@_event
def hint_ignored(session: Session, now: float) -> Session:
    ignored = session.ignored_hints + 1
    cause = f"it has not read its mail after {counted(ignored, 'hint')}"
    return evolve(session, ignored_hints=ignored, cause=cause)


@_event
def hints_reset(session: Session, now: float) -> Session:
    """Record that the session has heeded a hint, or has been interrupted."""
    cause = "" if session.ignored_hints else session.cause
    return evolve(session, ignored_hints=0, must_interrupt=False, cause=cause)
