"""The kinds of failure that a run can meet, and the one table of what moot does about each.

An agent's adapter, or an embedding program's launcher, names the kind in the run's `Exit`. Both
readers of the table then count the failures of that kind in a row: a session in
`sessions/events.py`, and a queue, for each of its agents and hosts, in `queues/suspensions.py`.

A failure of the kind `task` is not in the table, because trying the same conversation again would
not help. It ends a headless session as a crash does, and a task loses one of its attempts.
"""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from ...storage.database import timestamp
from ...storage.records import FailureKind, StoredFailure
from ..adapters.base.failures import KIND_OF_LABEL
from ..base.backoff import BROKEN_AGENT, PROVIDER_ERROR, USAGE_LIMIT, retry_delay
from ..base.text import one_line

_LONGEST_LIMIT_SECONDS = 35 * 86400  # a later reset time is taken for a mistake
_SECONDS_AFTER_RESET = 1
_LAST_WORDS_CHARACTERS = 500


class Response(NamedTuple):
    """What moot does about one kind of failure. The numbers count failures in a row."""

    reason: str  # of the askers' notice, and the kind of the person's need
    cause: str  # the clause that says what happened. `{}` is the provider's error
    delays: Sequence[float]  # before each retry. When they run out, a person has to act
    tell_person_from: int = 1
    next_agent_from: int = 1


RESPONSES: dict[StoredFailure, Response] = {
    "provider": Response("provider-error", "its model provider failed ({})", PROVIDER_ERROR, 6, 4),
    "usage-limit": Response("usage-limit", "it has reached a usage limit", USAGE_LIMIT),
    "account": Response("account-error", "its account or set-up was refused ({})", ()),
    "workers": Response("agent-broken", "its program fails before it starts work", BROKEN_AGENT),
}

# Hooks, and the `provider_errors` of a profile, name only an error: by a label, or by its kind.
_KIND_OF_ERROR = KIND_OF_LABEL | {kind: kind for kind in get_args(FailureKind)}


class Failure(NamedTuple):
    """One failure of a run or a turn.

    `error` names the provider's, `resets_at` is the Unix time at which a usage limit ends, and
    `detail` is a launcher's clause on why the workers' program fails.
    """

    kind: StoredFailure
    error: str = ""
    resets_at: float = 0
    detail: str = ""

    @property
    def cause(self) -> str:
        """The clause that says what happened, in moot's own words."""
        if self.kind not in RESPONSES:
            return f"its model could not do this task ({self.error or self.kind})"
        cause = self.detail or RESPONSES[self.kind].cause.format(self.error or self.kind)
        when = self.resets_at and timestamp(self.resets_at)[:-5]
        return f"{cause}, which resets at {when}Z" if when else cause

    def retry_delay(self, failures: int, now: float) -> float:
        """Return the wait after that many such failures in a row, or 0 if no retry follows."""
        if self.resets_at > now:
            return self.resets_at - now + _SECONDS_AFTER_RESET
        return retry_delay(RESPONSES[self.kind].delays, failures) if self.kind in RESPONSES else 0


def classify_failure(kind: FailureKind, error: str, resets_at: float, now: float) -> Failure:
    """Return a reported failure. Without a `kind`, it has that of the provider's `error`."""
    if error and not kind:
        kind = _KIND_OF_ERROR.get(error, "provider")
    has_a_reset = kind == "usage-limit" and now < resets_at < now + _LONGEST_LIMIT_SECONDS
    return Failure(kind, error, resets_at if has_a_reset else 0)


def excerpt_of_last_words(text: str) -> str:
    """Return the start of what an agent said, on one line and without control characters."""
    return one_line(" ".join(text[: 2 * _LAST_WORDS_CHARACTERS].split()), _LAST_WORDS_CHARACTERS)


def with_last_words(cause: str, last_words: str) -> str:
    """Add an agent's last words to a cause. Give them only to those who may read its output."""
    if not (cause and last_words):
        return cause
    return f"{cause.removesuffix('.')}. It said: “{last_words}”"
