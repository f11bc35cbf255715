"""Retry schedules: the seconds to wait after the first failure in a row, the second, and so on."""

from collections.abc import Sequence

FAILED_START = (1, 2, 4)
INFRASTRUCTURE_FAILURE = (1, 2, 4, 4, 4, 8, 15, 30, 60)
PROVIDER_ERROR = (5, 15, 60, 120, 300, 600, 900, 1800, 1800, 3600, 3600, 3600, 3600)
USAGE_LIMIT = (60, 300, 900, 1800, *[3600] * 168)  # if its reset time is not known
BROKEN_AGENT = (5, 10, 15, 30, 60, 120, 300, *[600] * 72)
IGNORED_HINT = (60, 120, 240, 480)
ACTOR_CRASH = (0, 0.05, 0.2, 0.5, 1)


def retry_delay(schedule: Sequence[float], failures: int) -> float:
    """Return the wait after that many failures, or 0 once the schedule has run out."""
    return schedule[failures - 1] if failures <= len(schedule) else 0


def infrastructure_delay(failures: int) -> float:
    """Return the wait after that many infrastructure failures, which are retried for ever."""
    return retry_delay(INFRASTRUCTURE_FAILURE, failures) or INFRASTRUCTURE_FAILURE[-1]


def is_persistent(failures: int) -> bool:
    """Return whether that many infrastructure failures in a row are worth reporting."""
    return failures > len(FAILED_START)
