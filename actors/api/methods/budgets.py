"""Changing budgets."""

from typing import Annotated

from attrs import frozen

from ....storage.errors import MootError
from ....storage.records import Session
from ....storage.store import Store
from ....storage.usage import meter_id
from ...base.amounts import check_budget
from ...sessions.budgets import BudgetInfo, budget_of, set_budget
from ...supervisor.liveness import over_budget
from ..caller import Caller, forbidden
from .call import Target, Write, method

Amount = Annotated[str, check_budget]


@frozen
class BudgetSet:
    """`budget` is null if there is none now."""

    budget: BudgetInfo | None


@method("session.budget")
class SetSessionBudget(Write[BudgetSet]):
    """Sets the budget of a session with its descendants, to `5usd`, `2Mtok` or `none`.

    The amount includes what has been spent. Only an ancestor or the operator may set it.
    """

    starts_work = True

    session: Target
    amount: Amount

    def apply(self, store: Store, caller: Caller) -> BudgetSet:
        session = caller.access_session(store, self.session)
        return BudgetSet(set_session_budget(store, caller, session, self.amount))


def set_session_budget(
    store: Store, caller: Caller, session: Session, amount: str
) -> BudgetInfo | None:
    if session.id == caller.id:
        raise forbidden("A session cannot change its own budget. Ask the operator.")
    id = meter_id("session", session.name)
    set_budget(store, caller.services.config, id, amount)
    store.changes.sessions.add(session.id)
    return budget_of(store.meters.get(id), session)


def refuse_if_over_budget(store: Store, session: Session) -> None:
    """For a call whose whole purpose is a run now."""
    if spent := store.meters.spent_above(session):
        raise MootError("over-budget", over_budget("session", session.name, spent).detail)
