"""Decides whether the budgets that cover a session let it start a run. This module stores nothing.

A budget *stops* a session if it is spent, or if it cannot count what the session's agent uses.
The stop is stored with the session, and lasts until a person acts.

A run's use is known only when it ends. So each live run reserves the average of the runs so far,
and a session waits in line while the reservations cover all that is left. A budget is then overshot
by about one run. The average includes one imagined run, so a small budget starts with few runs at
once, and allows more as real ones prove cheap.

The line must not deadlock. A run that may be waiting for the session reserves nothing against it.
Since moot does not see every kind of wait, a line also moves on after `LONGEST_WAIT_SECONDS`.
"""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ...storage.records import Budget, BudgetStop, Run, Session, Unreported
from ...storage.store import Store
from ...storage.usage import Meter, Usage
from ..config.profiles import WITHOUT_COST, agent_cli_of, has_json_flag, profile_of
from ..config.settings import Config
from ..supervisor.blockers import is_agent_cli
from .lifecycle import Exit
from .transaction_context import Context

LONGEST_WAIT_SECONDS = 600  # since the newest of the runs that a session waits for began
_IMAGINED_RUN = Budget(usd=1, tokens=1_000_000)


@frozen
class BudgetLine:
    """A line of sessions that wait for the same runs, for at most `seconds` more."""

    name: str
    seconds: float


def find_stop(
    config: Config, meters: Sequence[Meter], sessions: Sequence[Session]
) -> BudgetStop | None:
    """Return the stop that one of the meters puts on one of the sessions, if any."""
    spent = (BudgetStop(meter.id) for meter in meters if meter.is_spent)
    uncounted = (find_uncounting(config, meters, session) for session in sessions)
    return next(spent, None) or next(filter(None, uncounted), None)


def find_uncounting(config: Config, meters: Sequence[Meter], session: Session) -> BudgetStop | None:
    """Return the stop of a meter whose budget would miss this session's runs, if any."""
    if meters and (what := unreported_by(config, session)):
        for meter in meters:
            if meter.budget and (what == "usage" or meter.budget.tokens is None):
                return BudgetStop(meter.id, what)
    return None


def unreported_by(config: Config, session: Session) -> Unreported:
    """Return what a session's agent is known not to report. A script is known as no agent."""
    profile = config.agents.get(session.agent) or profile_of(session.command)
    agent = agent_cli_of(profile.command)
    is_parsed = session.mode == "headless" and profile.protocol == "plain"
    if agent and is_parsed and not has_json_flag(profile.command):
        return "usage"
    return "cost" if (agent or session.agent) in WITHOUT_COST else ""


def budget_left(meters: Sequence[Meter]) -> Budget | None:
    """Return the least that any of the budgets has left in each unit, or None without budgets."""
    left = [_left_of(meter) for meter in meters]
    usd = min((each.usd for each in left if each.usd is not None), default=None)
    tokens = min((each.tokens for each in left if each.tokens is not None), default=None)
    return Budget(usd, tokens) if meters else None


def _left_of(meter: Meter) -> Budget:
    assert meter.budget
    usd, tokens, spent = meter.budget.usd, meter.budget.tokens, meter.spending
    return Budget(
        None if usd is None else max(0, round(usd - (spent.cost_usd or 0), 9)),
        None if tokens is None else max(0, tokens - (spent.tokens or 0)),
    )


def find_line(
    store: Store, context: Context, meters: Sequence[Meter], session: Session
) -> BudgetLine | None:
    """Return the line to wait in, if live runs have reserved all that a budget has left."""
    for meter in meters if session.mode != "interactive" else ():
        live = store.meters.live_spenders(meter.id)
        if not (live and _is_reserved(meter, len(live), session)):
            continue
        waiting = {
            *store.sessions.lineage(session.id),
            *store.meters.sessions_waiting_on(session.id),
        }
        exempt = {run.session_id for run in live} & waiting
        if exempt:  # Each of several blocked parents may be waiting for a child of its own.
            others = (run.session_id for run in live if run.parent_id != session.parent_id)
            exempt |= context.open_waits.blocked.keys() & others
        starts = [run.started_at for run in live if run.session_id not in exempt]
        seconds = max(starts) + LONGEST_WAIT_SECONDS - store.now if starts else 0
        if seconds > 0 and _is_reserved(meter, len(starts), session):
            return BudgetLine(" ".join([meter.id, *sorted(exempt)]), max(1, seconds))
    return None


def _is_reserved(meter: Meter, runs: int, session: Session) -> bool:
    """Return whether so many runs are expected to use all that is left in either unit."""
    return any(runs * average >= left for average, left in _averages_and_rests(meter, session))


def _averages_and_rests(meter: Meter, session: Session) -> Iterator[tuple[float, float]]:
    """Yield the average run's use, and what is left, for each unit of a budget."""
    spent, left = meter.spending, _left_of(meter)
    # Scripts may never spend anything, whereas an agent's run that spent nothing has failed.
    runs = meter.runs_that_spent or (0 if is_agent_cli(session) else spent.runs)
    usd = spent.cost_usd, _IMAGINED_RUN.usd, left.usd, spent.runs_without_cost
    tokens = spent.tokens, _IMAGINED_RUN.tokens, left.tokens, spent.runs_without_tokens
    for used, imagined, rest, unreported in (usd, tokens):
        if imagined and rest is not None:
            reported = min(runs, spent.runs - unreported) if used else runs
            yield ((used or 0) + imagined) / (reported + 1), rest


def was_ended_by_budget(store: Store, session: Session, run: Run, exit: Exit, used: Usage) -> bool:
    """Return whether a counted run was refused at its start, or ended at the cost it was allowed.

    An agent reports the end at its cost limit as a failure of the task, whoever set that limit.
    """
    if run.intent or not run.budget_left or (exit.started and exit.failure != "task"):
        return False
    meters = store.meters.with_budgets_above(session, run.queue)
    if not exit.started:
        return any(meter.is_spent for meter in meters)
    allowed, left = run.budget_left.usd, budget_left(meters) or Budget()
    return allowed is not None and ((used.cost_usd or 0) >= allowed or left.usd == 0)
