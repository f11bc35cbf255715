"""Everything that can happen to a session, and what each event does to its record.

No other file sets a field of a stored session. `states.record` stores an event's effect.
"""

from typing import Literal

from attrs import asdict, evolve, frozen

from ...storage.records import Approving, Chain, Environment, Session, Worktree
from ..base.backoff import FAILED_START, PROVIDER_ERROR, infrastructure_delay, retry_delay
from ..base.text import counted
from ..config.command_lines import for_later_runs
from ..config.profiles import program_of
from .lifecycle import Transition, next_state


class Event:
    def applied_to(self, session: Session, now: float) -> Session:
        """`now` is on the wall clock."""
        raise NotImplementedError

    def __call__(self, session: Session, now: float) -> Session:
        return self.applied_to(session, now)


def _moved(session: Session, transition: Transition, now: float) -> Session:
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


def _healthy(session: Session) -> Session:
    return evolve(
        session,
        cause="",
        provider_error="",
        provider_failures=0,
        failed_starts=0,
        infrastructure_failures=0,
        ignored_hints=0,
        retry_at=0,
    )


# Its runs


@frozen
class RunOwed(Event):
    """It is to get a run even if it has no mail."""

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, must_run=True)


@frozen
class RunStarted(Event):
    """`chain` is that of the mail in its prompt."""

    chain: Chain | None

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(
            _moved(MailRead(self.chain).applied_to(session, now), "run-started", now),
            runs=session.runs + 1,
            must_run=False,
            must_interrupt=False,
            is_awaiting_more=False,
            ignored_hints=0,
            retry_at=0,
        )


@frozen
class RunEnded(Event):
    """Its run is over, and is not to be tried again."""

    transition: Transition
    cause: str = ""
    stays: bool = False

    def applied_to(self, session: Session, now: float) -> Session:
        rested = _moved(_healthy(session), self.transition, now)
        if session.mode == "interactive":
            rested = evolve(rested, command=for_later_runs(session.command))
        return evolve(rested, cause=self.cause, is_awaiting_more=self.stays)


@frozen
class StartFailed(Event):
    """Its own command could not be started. After a few tries it ends."""

    cause: str

    def applied_to(self, session: Session, now: float) -> Session:
        failures = session.failed_starts + 1
        session = evolve(
            session, cause=self.cause, failed_starts=failures, infrastructure_failures=0
        )
        if delay := retry_delay(FAILED_START, failures):
            return evolve(_moved(session, "rested", now), must_run=True, retry_at=now + delay)
        return _moved(session, "exited", now)


@frozen
class InfrastructureFailed(Event):
    """moot or the machine failed it. That passes, so it never ends for this."""

    cause: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(
            _moved(session, "rested", now),
            cause=self.cause,
            infrastructure_failures=session.infrastructure_failures + 1,
            must_run=True,
            retry_at=now + infrastructure_delay(session.infrastructure_failures + 1),
        )


@frozen
class ProviderFailed(Event):
    """Once the tries have run out, it has no `retry_at`."""

    kind: str
    ended_a_run: bool = False

    def applied_to(self, session: Session, now: float) -> Session:
        delay = retry_delay(PROVIDER_ERROR, session.provider_failures + 1)
        return evolve(
            _moved(session, "rested", now),
            cause=f"its model provider failed ({self.kind})",
            provider_error=self.kind,
            provider_failures=session.provider_failures + 1,
            failed_starts=0,
            infrastructure_failures=0,
            must_run=session.must_run or self.ended_a_run,
            retry_at=now + delay if delay else 0,
        )


@frozen
class BackOffEnded(Event):
    owes_a_run: bool

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, retry_at=0, must_run=session.must_run or self.owes_a_run)


@frozen
class OverBudget(Event):
    """The spent budget of this meter holds its runs back. With no meter, none does any more."""

    meter_id: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, over_budget=self.meter_id)


@frozen
class WentDormant(Event):
    """From now on, only mail past this serial wakes it."""

    through: int

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, dormant_through=self.through, must_run=False, retry_at=0)


# What it says of itself


@frozen
class Busy(Event):
    """A sign of work makes a retry needless."""

    state: Literal["working", "needs-input"]

    def applied_to(self, session: Session, now: float) -> Session:
        transition = "says-working" if self.state == "working" else "says-needs-input"
        return evolve(_moved(session, transition, now), retry_at=0, is_awaiting_more=False)


@frozen
class TurnEnded(Event):
    """An agent whose turns moot does not start has gone idle."""

    def applied_to(self, session: Session, now: float) -> Session:
        recovered = _healthy(session) if session.provider_error else session
        return _moved(recovered, "says-awaiting", now)


@frozen
class Rested(Event):
    """It was stopped, or it returned and `stays`, while it had no run."""

    stays: bool = False

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(
            _moved(session, "rested", now), is_awaiting_more=session.is_awaiting_more or self.stays
        )


@frozen
class Finished(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(_moved(session, "finished", now), is_awaiting_more=False)


@frozen
class GraceEnded(Event):
    """It has needed input for so long that its askers should be told."""

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, needs_person=session.state == "needs-input")


@frozen
class Stalled(Event):
    silent_for: float

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, silent_since=now - self.silent_for)


@frozen
class ShowedActivity(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, silent_since=0)


@frozen
class ConversationSet(Event):
    conversation: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, conversation=self.conversation)


# Its process


@frozen
class ProcessSet(Event):
    pid: int
    born: float
    machine: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, pid=self.pid, pid_born=self.born, machine=self.machine)


@frozen
class ReachabilityChanged(Event):
    """With no reason `why`, it can be reached again."""

    why: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, unreachable=self.why)


@frozen
class LeaseLapsed(Event):
    """`at` is on the steady clock."""

    why: str
    at: float

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, unreachable=self.why, lapsed_at=self.at)


@frozen
class ProcessDied(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        if session.ended:  # a killed session may register a process, and stay ended
            return evolve(session, pid=0)
        return _moved(evolve(session, cause=f"its process ({session.pid}) died"), "exited", now)


@frozen
class RunSettingsChanged(Event):
    """What its runs start, and where. A conversation belongs to one agent in one folder."""

    agent: str
    command: tuple[str, ...]
    cwd: str
    path: str
    environment: Environment
    approvals: Approving
    host: str

    def applied_to(self, session: Session, now: float) -> Session:
        is_same = _place_of(self) == _place_of(session)
        conversation = session.conversation if is_same else ""
        return evolve(session, **asdict(self, recurse=False), conversation=conversation)


def _place_of(setup: RunSettingsChanged | Session) -> tuple[str, str, str]:
    return program_of(setup.agent, setup.command), setup.host, setup.cwd


@frozen
class Moved(Event):
    """Changes the folder in which a session's runs start, as when its worktree has become ready."""

    cwd: str
    worktree: Worktree | None = None

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, cwd=self.cwd, worktree=self.worktree or session.worktree)


@frozen
class ApprovalsChosen(Event):
    approvals: Approving

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, approvals=self.approvals)


@frozen
class EnvironmentInherited(Event):
    """Its next runs get the variables in this file, apart from those that were chosen for it."""

    file: str
    path: str

    def applied_to(self, session: Session, now: float) -> Session:
        if not self.file:
            return session
        environment = evolve(session.environment, inherited=self.file)
        return evolve(session, environment=environment, path=self.path or session.path)


# What others do to it


@frozen
class Killed(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        return _moved(_healthy(session), "killed", now)


@frozen
class TaskLost(Event):
    """It was started for a task, which it no longer holds."""

    cause: str

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(_moved(session, "exited", now), cause=self.cause)


@frozen
class Revived(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        revived = _moved(_healthy(session), "revived", now)
        return evolve(revived, dormant_through=0, is_dismissed=False)


@frozen
class RevivalAsked(Event):
    """Unread mail up to this serial revives it when it ends. With 0, none does."""

    through: int

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, revive_through=self.through)


@frozen
class CrashDismissed(Event):
    """Its crash needs no person, or no longer does."""

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, is_dismissed=session.ended)


@frozen
class InterruptOwed(Event):
    """Its next hint is to make it drop its work."""

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, must_interrupt=True)


# Its mail


@frozen
class MailRead(Event):
    """Its own messages count their hops from the `chain` of the last mail that woke it."""

    chain: Chain | None

    def applied_to(self, session: Session, now: float) -> Session:
        chain = self.chain or Chain(session.hops, session.origin)
        return evolve(session, hops=chain.hops, origin=chain.origin)


@frozen
class OperatorWrote(Event):
    """The loop guard starts counting afresh, and so do the hints."""

    def applied_to(self, session: Session, now: float) -> Session:
        return evolve(session, hops=0, origin=0, ignored_hints=0)


@frozen
class HintIgnored(Event):
    def applied_to(self, session: Session, now: float) -> Session:
        ignored = session.ignored_hints + 1
        cause = f"it has not read its mail after {counted(ignored, 'hint')}"
        return evolve(session, ignored_hints=ignored, cause=cause)


@frozen
class HintsReset(Event):
    """It has heeded a hint, or has been given an interrupt."""

    def applied_to(self, session: Session, now: float) -> Session:
        cause = "" if session.ignored_hints else session.cause
        return evolve(session, ignored_hints=0, must_interrupt=False, cause=cause)
