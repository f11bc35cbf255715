"""Reads from an agent's report of a usage limit when that limit ends."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LEAD_IN = r"(?:resets?|try again|regain access) "
_DURATION_PART = r"(\d+(?:\.\d+)?) ?([dhms])[a-z]*[, ]*"
_DURATION = rf"{_LEAD_IN}(?:after|in) ((?:{_DURATION_PART})+)"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MOMENT = (
    rf"{_LEAD_IN}(?:at |on )?"
    r"(?:(?P<iso>\d{4}-\d\d-\d\d)"
    rf"|(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?"
    r"(?:, (?P<year>\d{4}))?)?"
    r",? ?(?:at )?(?:(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?\s?(?P<half>[ap]m)?)?"
    r" ?\(?(?P<zone>UTC|(?<=\()[\w/+-]+(?=\)))?"
)
# A time that is this little in the past has just gone by. It does not mean tomorrow or next year.
_JUST_PASSED = timedelta(minutes=30)


def read_reset_time(report: str, now: float, local_zone: str = "") -> float:
    """Return the Unix time at which the limit ends, or 0 if the report does not say.

    A time without a zone is in `local_zone`, which is the agent's `TZ`, or else in this process's.
    """
    if duration := re.search(_DURATION, report, re.IGNORECASE):
        parts = re.findall(_DURATION_PART, duration[1].lower())
        return now + sum(float(number) * _SECONDS[unit] for number, unit in parts)
    for found in re.finditer(_MOMENT, report, re.IGNORECASE):
        if found["iso"] or found["month"] or found["hour"]:
            with suppress(ValueError, OverflowError):
                today = datetime.fromtimestamp(now, _find_zone(found["zone"] or local_zone))
                return _next_moment(found, today).timestamp()
    return 0


def _next_moment(found: re.Match[str], now: datetime) -> datetime:
    """Return the end of the minute that was named, since agents leave the seconds out."""
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    moment = now.replace(hour=hour, minute=int(found["minute"] or 0), second=59, microsecond=0)
    if found["iso"]:
        year, month, day = map(int, found["iso"].split("-"))
        return moment.replace(year, month, day)
    if not found["month"]:
        return moment + timedelta(days=moment < now - _JUST_PASSED)
    month, day = _MONTHS.index(found["month"].lower()) + 1, int(found["day"])
    return moment.replace(int(found["year"] or now.year + (month < now.month - 1)), month, day)


def _find_zone(name: str) -> ZoneInfo | None:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name.removeprefix(":"))
    return None
