"""What `moot doctor` reports."""

from functools import partial
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A `warning` deserves a look. A `fault` keeps something from working."""

    status: Literal["ok", "warning", "fault"]
    detail: str
    remedy: str = ""


ok, warning, fault = (partial(Finding, status) for status in ("ok", "warning", "fault"))
