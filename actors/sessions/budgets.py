"""Counts what runs use, and sets the budgets that it is counted against."""

from typing import Any

from attrs import astuple, frozen

from ...storage.records import Budget, Run, Session
from ...storage.store import Store
from ...storage.usage import Meter, Usage
from ..base.text import counted
from ..base.units import NO_BUDGET, format_budget, parse_budget
from ..config.settings import Config
from .lifecycle import Exit
from .state_changes import release_from_budget

_LARGEST_METRIC = 10**13  # so that no sum overflows
_NOTHING = Usage()


@frozen
class BudgetInfo:
    """`limit` and `spent` read like `5usd` or `20usd,40Mtok`.

    `warning` says what the budget has not counted.
    """

    limit: str
    spent: str
    is_spent: bool
    warning: str = ""


def count_run(
    store: Store, session: Session, run: Run, exit: Exit, *, is_late: bool = False
) -> Usage:
    """Record and return a run's usage. With `is_late`, replace an earlier record of no usage."""
    own = _sanitize(exit.usage)
    conversation, total = exit.totals.conversation, _sanitize(exit.totals.usage)
    if not exit.started and own == total == _NOTHING:
        return _NOTHING
    tally = store.usage.tally_of(conversation) if conversation else _NOTHING
    shares = list(map(_split_metric, astuple(own), astuple(total), astuple(tally)))
    used, tally = (Usage(*metrics) for metrics in zip(*shares, strict=True))
    if is_late:
        store.usage.remove(run)
    store.usage.add(session, run, used, conversation, tally)
    store.meters.charge(session, run, used, is_late=is_late)
    return used


def _split_metric(own: float | None, total: float | None, tally: float | None) -> tuple[Any, Any]:
    """Return a run's share of one metric, and the conversation's new tally of that metric.

    The agent's `total` also covers earlier runs that were cut short before they could report.
    """
    if total is None:
        return own, tally if own is None else (tally or 0) + own
    growth = round(total - (tally or 0), 9)
    if growth < 0:  # the agent has lost count, or has started over
        return total if own is None else own, total
    return max(growth, own or 0), total


def _sanitize(usage: Usage) -> Usage:
    """Treat impossible metrics as unknown, so that they cannot keep a run from being settled."""
    input, output, cached, cost = (
        metric if isinstance(metric, int | float) and 0 <= metric < _LARGEST_METRIC else None
        for metric in astuple(usage)
    )
    if input is None and output is None:
        return Usage(cost_usd=cost)
    return Usage(int(input or 0), int(output or 0), int(cached or 0), cost)


def set_budget(store: Store, config: Config, meter_id: str, amount: str) -> None:
    """Set a meter's whole budget, which includes what has been spent, and unblock its sessions."""
    budget = None if amount == NO_BUDGET else Budget(*parse_budget(amount))
    store.meters.set_budget(meter_id, budget)
    release_from_budget(store, config, meter_id)
    # The actor of a live run notifies the sessions that wait in line behind it.
    store.changes.sessions.update(run.session_id for run in store.meters.live_spenders(meter_id))


def budget_of(meter: Meter, session: Session | None) -> BudgetInfo | None:
    """Describe a meter's budget, if any. `session` is its own, or stands for a queue's workers."""
    if not (budget := meter.budget):
        return None
    usd = None if budget.usd is None else round(meter.spending.cost_usd or 0, 4)
    tokens = None if budget.tokens is None else meter.spending.tokens or 0
    limit, spent = format_budget(budget.usd, budget.tokens), format_budget(usd, tokens)
    return BudgetInfo(limit, spent, meter.is_spent, _budget_warning(meter, budget, session))


def _budget_warning(meter: Meter, budget: Budget, session: Session | None) -> str:
    """Return a sentence about the usage that a budget has not counted in any unit, or ""."""
    spending = meter.spending
    if session and session.mode != "headless" and spending.tokens is None:
        return "Only headless runs report usage, so it counts only this session's descendants."
    missed = {
        "cost": None if budget.usd is None else spending.runs_without_cost,
        "tokens": None if budget.tokens is None else spending.runs_without_tokens,
    }
    missed = {metric: count for metric, count in missed.items() if count is not None}
    if uncounted := min(missed.values()):
        runs = counted(spending.runs, "run")
        return f"It misses {uncounted:,} of {runs}, which reported no {' or '.join(missed)}."
    return ""
