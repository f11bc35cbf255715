"""Counts what runs use, and sets the budgets that it is counted against."""

from typing import Any

from attrs import astuple, frozen

from ...storage.records import Run, Session
from ...storage.store import Store
from ...storage.usage import Budget, Meter, Usage
from ..base.text import counted
from ..base.units import NO_BUDGET, format_amount, parse_amount
from ..config.profiles import WITHOUT_COST, program_of
from ..config.settings import Config
from .lifecycle import Exit
from .state_changes import release_from_budget

_LARGEST_FIGURE = 10**13  # so that no sum overflows
_NOTHING = Usage()


@frozen
class BudgetInfo:
    """`limit` and `spent` read like `5usd`. `warning` says what the budget cannot count."""

    limit: str
    spent: str
    is_spent: bool
    warning: str = ""


def count_run(
    store: Store, session: Session, run: Run, exit: Exit, *, is_late: bool = False
) -> None:
    """Records what a run used. With `is_late`, it was counted before as reporting nothing."""
    own = _believable(exit.usage)
    conversation, total = exit.totals.conversation, _believable(exit.totals.usage)
    if not exit.started and own == total == _NOTHING:
        return
    tally = store.usage.tally_of(conversation) if conversation else _NOTHING
    shares = list(map(_share, astuple(own), astuple(total), astuple(tally)))
    used, tally = (Usage(*figures) for figures in zip(*shares, strict=True))
    if is_late:
        store.usage.remove(run)
    store.usage.add(session, run, used, conversation, tally)
    store.meters.charge(session, run, used, is_late=is_late)


def _share(own: float | None, total: float | None, tally: float | None) -> tuple[Any, Any]:
    """One figure of a run, and how much of the conversation's total is counted after it.

    The total also covers earlier runs that were cut short before they could report.
    """
    if total is None:
        return own, tally if own is None else (tally or 0) + own
    growth = round(total - (tally or 0), 9)
    if growth < 0:  # the agent has lost count, or has started over
        return total if own is None else own, total
    return max(growth, own or 0), total


def _believable(usage: Usage) -> Usage:
    """A figure that cannot be right is unknown. It must not keep a run from being settled."""
    input, output, cached, cost = (
        figure if isinstance(figure, int | float) and 0 <= figure < _LARGEST_FIGURE else None
        for figure in astuple(usage)
    )
    if input is None and output is None:
        return Usage(cost_usd=cost)
    return Usage(int(input or 0), int(output or 0), int(cached or 0), cost)


def set_budget(store: Store, config: Config, meter_id: str, amount: str) -> None:
    """`amount` is the whole budget, and includes what has been spent."""
    store.meters.set_budget(
        meter_id, None if amount == NO_BUDGET else Budget(*parse_amount(amount))
    )
    release_from_budget(store, config, meter_id)


def budget_of(meter: Meter, runner: Session | None) -> BudgetInfo | None:
    """`runner` is the session whose runs it mostly counts, or the model of a queue's workers."""
    if not (budget := meter.budget):
        return None
    spent = meter.spending.cost_usd if budget.unit == "usd" else meter.spending.tokens
    amounts = (
        format_amount(budget.amount, budget.unit),
        format_amount(round(spent or 0, 4), budget.unit),
    )
    return BudgetInfo(*amounts, meter.is_spent, _blind_spot(meter, budget, runner))


def _blind_spot(meter: Meter, budget: Budget, runner: Session | None) -> str:
    is_in_dollars, spending = budget.unit == "usd", meter.spending
    agent = runner and program_of(runner.agent, runner.command)
    if runner and runner.mode != "headless" and spending.tokens is None:
        return "Only headless runs report usage, so it counts only this session's descendants."
    if is_in_dollars and agent in WITHOUT_COST:
        return (
            f"{agent} reports no cost, so its runs never spend a budget in dollars. "
            "Give one in tokens, such as 2Mtok."
        )
    if blind := spending.runs_without_cost if is_in_dollars else spending.runs_without_tokens:
        figure = "cost" if is_in_dollars else "tokens"
        return (
            f"It misses {blind:,} of {counted(spending.runs, 'run')}, which reported no {figure}."
        )
    return ""
