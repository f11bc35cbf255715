"""Setting a session's budget, and the history of usage."""

from typing import Annotated

from attrs import asdict, frozen

from ....storage.database import timestamp
from ....storage.errors import MootError
from ....storage.records import Session
from ....storage.store import Store
from ....storage.usage import NO_SPENDING, Spending, meter_id
from ...attention.fleet_status import FleetUsage, fleet_usage
from ...base.units import check_budget
from ...sessions.budgets import BudgetInfo, budget_of, set_budget
from ...supervisor.blockers import over_budget
from ..caller import Caller, forbidden, invalid
from ..lookup import find_project
from .base import Label, Query, Target, Write, method

Amount = Annotated[str, check_budget]

_MOST_PERIODS = 1000


@frozen
class BudgetSet:
    """The budget after a change. `budget` is null if there is none now."""

    budget: BudgetInfo | None


@method("session.budget", starts_work=True)
class SetSessionBudget(Write[BudgetSet]):
    """Sets the budget of a session with its descendants, to `5usd`, `2Mtok` or `none`.

    The amount includes what has been spent. Only an ancestor or the operator may set it.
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
    return budget_of(store.meters.get(id), session)


def refuse_if_over_budget(store: Store, session: Session) -> None:
    """Raise `over-budget` if a spent budget keeps the session from starting a run."""
    if spent := store.meters.spent_above(session):
        raise MootError("over-budget", over_budget("session", session.name, spent).detail)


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
