"""Usage and budgets as text for a person."""

from ...actors.base.text import counted
from .printer import Json, Output


def spending_text(spending: Json | None) -> str:
    """Format usage, such as `$1.20 and 1.4M tokens in 12 runs (2 with no cost reported)`."""
    if not spending:
        return ""
    cost, tokens, runs = spending["cost_usd"], spending["tokens"], counted(spending["runs"], "run")
    if cost is None and tokens is None:
        return f"unknown: {runs} reported nothing"
    amounts = [] if cost is None else [f"${cost:,.{4 if 0 < cost < 0.1 else 2}f}"]
    amounts += [] if tokens is None else [f"{_format_token_count(tokens)} tokens"]
    gaps = ", ".join(
        f"{'no' if count == spending['runs'] else f'{count:,} with no'} {metric} reported"
        for metric in ("cost", "tokens")
        if (count := spending[f"runs_without_{metric}"])
    )
    return f"{' and '.join(amounts)} in {runs}{gaps and f' ({gaps})'}"


def budget_text(budget: Json | None) -> str:
    if not budget:
        return ""
    used = f"{budget['spent']} of {budget['limit']} used"
    effect = ", so no run starts" if budget["is_spent"] else ""
    return f"{used}{effect}. {budget.get('warning', '')}".strip()


def warn_of_budget(out: Output, created: Json) -> None:
    """Warn if a new session's or queue's budget cannot measure what it is meant to limit."""
    if warning := created.get("budget", {}).get("warning"):
        out.note(f"Warning about --budget: {warning}", warning=warning)


def _format_token_count(tokens: int) -> str:
    if tokens < 100_000:
        return f"{tokens:,}"
    return f"{tokens // 1000}k" if tokens < 10**6 else f"{tokens / 10**6:,.1f}M"
