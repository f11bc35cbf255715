"""Amounts of money and of tokens, as people write them: 5usd, 0.50usd, 800ktok, 2Mtok."""

import re
from typing import Literal

from ...storage.errors import MootError

NO_BUDGET = "none"

_AMOUNT = r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}) ?([km]?)(usd|tok)"
_EXPONENTS = {"": 0, "k": 3, "m": 6}


def parse_amount(text: str) -> tuple[float, Literal["usd", "tok"]]:
    found = re.fullmatch(_AMOUNT, text.lower())
    if not found:
        raise MootError(
            "invalid",
            f"{text[:40]!r} is not a budget. Write it like 5usd, 0.50usd, 800ktok or 2Mtok.",
        )
    amount = float(f"{found[1]}e{_EXPONENTS[found[2]]}")
    return amount, "usd" if found[3] == "usd" else "tok"


def check_budget(text: str) -> None:
    if text != NO_BUDGET:
        parse_amount(text)


def format_amount(amount: float, unit: str) -> str:
    """Exactly, in a form that `parse_amount` reads."""
    prefix = "" if unit == "usd" or amount < 10**3 else "k" if amount < 10**6 else "M"
    number = f"{amount / 10 ** _EXPONENTS[prefix.lower()]:.9f}".rstrip("0").removesuffix(".")
    return number + prefix + unit
