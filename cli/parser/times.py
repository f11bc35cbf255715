"""Parsing `--at`. The CLI does this, because the daemon does not know the user's time zone."""

import re
from datetime import UTC, date, datetime, time, timedelta

from ...storage.errors import MootError

_TIME = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_WITH_DATE = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{_TIME}(Z|[+-][0-9]{{2}}(:?[0-9]{{2}})?)?"
_FORMS = "Write it on the 24-hour clock, like 07:30, 2031-05-04 07:30 or 2031-05-04T07:30+02:00."


def parse_time(text: str) -> str:
    """Return the time in UTC, as ISO 8601. A time of day alone means its next occurrence."""
    try:
        if re.fullmatch(_TIME, text):
            moment = datetime.combine(date.today(), time.fromisoformat(text))
            moment += timedelta(days=moment <= datetime.now())
        elif re.fullmatch(_WITH_DATE, text):
            moment = datetime.fromisoformat(text)
        else:
            raise MootError("invalid", f"--at: {text[:40]!r} is ambiguous, or no time. {_FORMS}")
        if moment.tzinfo is None and moment.timestamp() != moment.replace(fold=1).timestamp():
            raise MootError(
                "invalid",
                f"--at: {moment} is ambiguous, because the clocks change then. "
                "Add its offset from UTC, such as +02:00.",
            )
        return moment.astimezone(UTC).isoformat()
    except (ValueError, OverflowError) as error:
        raise MootError("invalid", f"--at: {text!r} is no time ({error}). {_FORMS}") from None
