"""Setting and checking budgets, and the history of usage."""

from collections.abc import Sequence
from typing import Annotated

from attrs import asdict, frozen

from ....storage.database import timestamp
from ....storage.errors import MootError
from ....storage.project_names import in_text
from ....storage.queues import Queue
from ....storage.records import Budget, Session
from ....storage.store import Store
from ....storage.usage import NO_SPENDING, Meter, Spending, meter_id, scope_and_name
from ...attention.fleet_status import FleetUsage, fleet_usage
from ...base.text import one_line
from ...base.units import check_budget, format_budget
from ...config.profiles import program_of
from ...config.settings import Config
from ...queues.budgets import possible_workers
from ...sessions.budget_gate import budget_left, find_stop, find_uncounting, unreported_by
from ...sessions.budgets import BudgetInfo, budget_of, set_budget
from ...supervisor.blockers import over_budget
from ..caller import Caller, forbidden, invalid
from ..lookup import find_project
from .base import Label, Query, Target, Write, method

Amount = Annotated[str, check_budget]

_MOST_PERIODS = 1000
_EXAMPLE_TOKENS = 40_000_000


@frozen
class BudgetSet:
    """The budget after a change. `budget` is null if there is none now."""

    budget: BudgetInfo | None


@method("session.budget", starts_work=True)
class SetSessionBudget(Write[BudgetSet]):
    """Sets the budget of a session with its descendants: `5usd`, `2Mtok`, `20usd,40Mtok` or `none`.

    The amount includes what has been spent. Only an ancestor or the operator may set it. One that
    cannot count the agent of a live session or a busy queue under it is refused.
    """

    session: Target
    amount: Amount

    def apply(self, store: Store, caller: Caller) -> BudgetSet:
        session = caller.access_session(store, self.session)
        return BudgetSet(set_session_budget(store, caller, session, self.amount))


def set_session_budget(
    store: Store, caller: Caller, session: Session, amount: str
) -> BudgetInfo | None:
    """Set a session's budget, and return it. Refuse a session that sets its own."""
    if session.id == caller.id:
        raise forbidden("A session cannot change its own budget. Ask the operator.")
    id = meter_id("session", session.name)
    set_budget(store, caller.config, id, amount)
    store.changes.sessions.add(session.id)
    meter = store.meters.get(id)
    if meter.budget:
        store.sessions.mark_as_budgeted(session.id)
        _refuse_uncountable(caller.config, [meter], _agents_under(store, session))
    return budget_of(meter, session)


def _agents_under(store: Store, top: Session) -> list[Session]:
    """Return a session, its live descendants, and the possible workers of their busy queues."""
    family = [top, *store.sessions.descendants(top.id)]
    ids = {session.id for session in family}
    queues = filter(None, map(store.queues.get, store.queues.names_in_use()))
    workers = (each for queue in queues for each in possible_workers(store, queue))
    live = [session for session in family if session is top or not session.ended]
    return [*live, *(worker for worker in workers if worker.parent_id in ids)]


def refuse_uncountable(store: Store, config: Config, session: Session) -> None:
    """Raise if a budget that covers a session cannot count what its agent uses."""
    if unreported_by(config, session):
        _refuse_uncountable(config, store.meters.with_budgets_above(session), [session])


def refuse_uncountable_queue(store: Store, config: Config, queue: Queue) -> None:
    """Raise if a budget that covers a stored queue cannot count what one of its agents uses."""
    if workers := possible_workers(store, queue):
        _refuse_uncountable(config, store.meters.with_budgets_above(workers[0]), workers)


def _refuse_uncountable(
    config: Config, meters: Sequence[Meter], sessions: Sequence[Session]
) -> None:
    for session in sessions:
        if stop := find_uncounting(config, meters, session):
            agent = program_of(session.agent, session.command)
            scope, owner = scope_and_name(stop.meter_id)
            budget = f"The budget of the {scope} {in_text(owner)} cannot count {one_line(agent)}"
            if stop.unreported == "usage":
                fix = "Give its command the flag for that, as the built-in profile has."
                raise invalid(f"{budget}, which prints no JSON here. {fix}")
            usd = next(m.budget.usd for m in meters if m.budget and m.budget.tokens is None)
            fix = f"Give that budget tokens too, such as {format_budget(usd, _EXAMPLE_TOKENS)}."
            raise invalid(f"{budget}, which reports no cost in dollars. {fix}")


def refuse_if_over_budget(store: Store, session: Session) -> None:
    """Raise `over-budget` if a spent budget keeps the session from starting a run."""
    if spent := store.meters.spent_above(session):
        raise MootError("over-budget", over_budget("session", session.name, spent).detail)


@frozen
class BudgetLeft:
    """The least that any budget has left in each unit. It is null if there is no budget."""

    left: Budget | None


@method("run.budget", "session")
class ShowBudgetLeft(Query[BudgetLeft]):
    """Returns what is left of the budgets that cover the caller, or fails with `over-budget`.

    A launcher calls it just before it starts a run's process. Live runs are not yet deducted.
    """

    def counts_as_activity(self) -> bool:
        return False

    def read(self, store: Store, caller: Caller) -> BudgetLeft:
        session, run = caller.own_session(store), store.runs.of_session(caller.id)
        meters = store.meters.with_budgets_above(session, run.queue if run else "")
        if spent := find_stop(caller.config, meters, []):
            raise MootError("over-budget", over_budget("session", session.name, spent).detail)
        return BudgetLeft(budget_left(meters))


@frozen
class Period(Spending):
    """The usage of the runs that ended in one step of time."""

    start: str


@frozen
class UsageHistory:
    periods: tuple[Period, ...]
    total: FleetUsage


@method("usage.history", "operator", also=["viewer"], spans_projects=True, slow=True)
class ShowUsageHistory(Query[UsageHistory]):
    """Returns what runs reported in each `step` seconds from `start`, a Unix time, until now.

    It covers one `project`, or else all of them.
    """

    start: float
    step: float = 3600
    project: Label = ""

    def read(self, store: Store, caller: Caller) -> UsageHistory:
        length = store.wall_time - self.start
        if self.step < 1 or length >= _MOST_PERIODS * self.step:
            limit = f"at least 1, and make at most {_MOST_PERIODS:,} periods"
            raise invalid(f"step: It must be {limit}.")
        project = find_project(store, self.project) if self.project else None
        used = store.usage.by_interval(self.start, self.step, project)
        periods = (
            Period(**asdict(used.get(n, NO_SPENDING)), start=timestamp(self.start + n * self.step))
            for n in range(int(length // self.step) + 1)
        )
        return UsageHistory(tuple(periods), fleet_usage(store, self.start, project))
