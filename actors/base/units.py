"""Durations (500ms, 1.5h, 1d12h) and budgets (5usd, 2Mtok, 20usd,40Mtok), as people write them."""

from ...storage.errors import MootError
from .fast_imports import Literal

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})"
_PART = rf"({_NUMBER})(ms|s|m|h|d)"
_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?([km]?)(usd|tok)"
_EXPONENTS = {"": 0, "k": 3, "m": 6}
NO_BUDGET = "none"
Unit = Literal["usd", "tok"]


def parse_duration(text: str, *, bare_seconds: bool = False) -> float:
    """Return the seconds in a text like "1d12h". `bare_seconds` also allows a plain number."""
    import re  # here and below, since every command imports this file and `re` is slow to import

    if text == "0" or (bare_seconds and re.fullmatch(_NUMBER, text)):
        return float(text)
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        advice = "Write it like 500ms, 90s, 1.5h or 1d12h."
        raise MootError("invalid", f"{text[:40]!r} is not a duration. {advice}")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_PART, text))


def format_rough_duration(seconds: float) -> str:
    """Format a duration for people: 45s, 12m, 3h05m, 2d."""
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes}m" if minutes else f"{int(seconds)}s"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes < 48 * 60 else f"{minutes // 1440}d"


def format_duration(seconds: float) -> str:
    """Format a duration as `parse_duration` reads it, to the millisecond."""
    left, parts = round(seconds * 1000), ""
    for unit, size in reversed(_UNIT_SECONDS.items()):
        count, left = divmod(left, round(size * 1000))
        parts += f"{count}{unit}" if count else ""
    return parts or "0s"


def parse_amount(text: str) -> tuple[float, Unit]:
    """Return the amount and unit of a budget like "5usd" or "800ktok"."""
    import re

    if not (found := re.fullmatch(_AMOUNT, text.lower())):
        advice = "Write it like 5usd, 0.50usd, 800ktok, 2Mtok or 20usd,40Mtok."
        raise MootError("invalid", f"{text[:40]!r} is not a budget. {advice}")
    amount = float(f"{found[1]}e{_EXPONENTS[found[2]]}")
    return amount, "usd" if found[3] == "usd" else "tok"


def parse_budget(text: str) -> tuple[float | None, float | None]:
    """Return the dollars and the tokens of a budget like "20usd,40Mtok". One may be missing."""
    parts = [parse_amount(part.strip()) for part in text.split(",")]
    amounts = {unit: amount for amount, unit in parts}
    if len(amounts) < len(parts):
        advice = "Give each at most once, as in 20usd,40Mtok."
        raise MootError("invalid", f"{text[:40]!r} has a unit twice. {advice}")
    return amounts.get("usd"), amounts.get("tok")


def check_budget(text: str) -> None:
    if text != NO_BUDGET:
        parse_budget(text)


def format_budget(usd: float | None, tokens: float | None) -> str:
    """Format a budget as `parse_budget` reads it."""
    amounts = ((usd, "usd"), (tokens, "tok"))
    return ",".join(format_amount(amount, unit) for amount, unit in amounts if amount is not None)


def format_amount(amount: float, unit: str) -> str:
    """Format a budget's amount exactly, as `parse_amount` reads it."""
    prefix = "" if unit == "usd" or amount < 10**3 else "k" if amount < 10**6 else "M"
    number = f"{amount / 10 ** _EXPONENTS[prefix.lower()]:.9f}".rstrip("0").removesuffix(".")
    return number + prefix + unit
