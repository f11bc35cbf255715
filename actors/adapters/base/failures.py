"""Tells from an agent CLI's own error report what kind of failure its run met.

All agents share the patterns, since most pass their provider's words on, and an ACP agent may use
any provider. Never give this module text that a model or a peer wrote.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

from . import Json

if TYPE_CHECKING:
    from ....storage.records import FailureKind

# Each label's kind of failure, and the cause that moot shows for it.
_LABELS: "dict[str, tuple[FailureKind, str]]" = {
    "rate-limit": ("provider", "its provider is limiting its requests"),
    "server-error": ("provider", "its provider is down or cannot be reached"),
    "api-error": ("provider", "its provider gave an error or no whole reply"),
    "usage-limit": ("usage-limit", "it reached its usage limit"),
    "authentication-failed": ("account", "it is not logged in, or its login was refused"),
    "billing-error": ("account", "its account has no credit or quota left"),
    "unknown-model": ("account", "its provider does not offer it that model"),
    "prompt-too-long": ("task", "its prompt is too long"),
    "invalid-request": ("task", "its provider rejected the request"),
    "content-filter": ("task", "its model or a content filter refused to go on"),
    "turn-limit": ("task", "it reached its turn limit"),
    "token-limit": ("task", "its model reached its limit of tokens"),
    "spending-limit": ("task", "it reached the spending limit of its run"),
    "blocked-prompt": ("task", "its model did not get the prompt, which a hook may have blocked"),
    "did-not-start": ("workers", "its agent exited before it began a conversation"),
}
KIND_OF_LABEL: "dict[str, FailureKind]" = {label: kind for label, (kind, _) in _LABELS.items()}

# The first pattern that is found gives the label. The report is preceded by `<STATUS>`.
_PATTERNS = (
    ("server-error", r"^<5"),
    ("prompt-too-long", r"(prompt|input) is too long|context.?(window|length|overflow)"),
    ("prompt-too-long", r"input token count.* exceeds|request.too.large|^<413"),
    # These are over in seconds, though their words speak of usage, quota or billing.
    ("rate-limit", r"not your usage limit|rate limit reached|(retry in|reset after) [\d.]+m?s\b"),
    ("usage-limit", r"usage.?limit|(hit|reached) your .{0,40}limit|quota will reset|daily quota"),
    ("usage-limit", r"(limit reached|out of).{0,40} resets |reset after \d+[hm]\d"),
    ("billing-error", r"credit balance|out of (extra |usage )?(usage|credits)|upgrade to Plus"),
    ("billing-error", r"insufficient.(quota|credits|balance)|plan and billing|spend cap|^<402"),
    ("rate-limit", r"^<429"),
    ("unknown-model", r"model.{0,80}(not exist|not found|is not supported)|model.?not.?found"),
    ("unknown-model", r"issue with the selected model|(unknown|invalid) model|^<404"),
    ("authentication-failed", r"^<40[13]|not logged in|API.key|(sign|log) in again|run /login"),
    ("authentication-failed", r"missing environment variable|unauthorized|has been disabled"),
    ("content-filter", r"content.?filter|usage polic|flagged|safety settings|blocked due to"),
    ("turn-limit", r"max(imum)? (number of |session )?turns"),
    ("spending-limit", r"exceeded USD budget"),
    ("rate-limit", r"rate.?limit|quota|RESOURCE_EXHAUSTED"),
    # Codex reports a 400 as the bare body of the response.
    (
        "invalid-request",
        r'^<4(00|22)|invalid.(request|prompt)|^<0> (ERROR: )?\{\s*"(error|detail)"',
    ),
    ("server-error", r"high demand|at capacity|overloaded|disconnected|connection|fetch failed"),
)
_STATUS = r'(?:status|error|"code"|rejected)\W{1,3}([45]\d\d)\b'

# The names that Claude Code gives its errors, in its output, its hooks and over ACP.
_LABEL_OF_NAME = {
    **dict.fromkeys(("authentication_failed", "oauth_org_not_allowed"), "authentication-failed"),
    **dict.fromkeys(("verification_required", "cloud_credential_error"), "authentication-failed"),
    **dict.fromkeys(("billing_error", "account_on_hold"), "billing-error"),
    **dict.fromkeys(("overloaded", "server_error"), "server-error"),
    "model_not_found": "unknown-model",
    "rate_limit": "rate-limit",
    "invalid_request": "invalid-request",
    "max_output_tokens": "token-limit",
}


class ReportedFailure(NamedTuple):
    """A failure's label, the agent's own report of it, and the Unix time at which a limit ends."""

    label: str
    report: str = ""
    resets_at: float = 0

    @property
    def kind(self) -> str:
        return KIND_OF_LABEL[self.label]

    def record(self) -> Json:
        """Return what to add to the exit record. Its last words may still contain secrets."""
        kind, cause = _LABELS[self.label]
        return {
            "failure": kind,
            "provider_error": "" if kind in ("task", "workers") else self.label,
            "cause": cause,
            "last_words": self.report,
            "resets_at": self.resets_at,
        }


def classify(report: str, *, status: object = None, name: object = None) -> ReportedFailure:
    """Return the failure in a report, helped by any HTTP status and any name of the error."""
    named = ReportedFailure(_LABEL_OF_NAME.get(str(name), "api-error"), report)
    if named.kind == "account":
        return named
    if not (isinstance(status, int) and 400 <= status < 600):
        found = re.search(_STATUS, report, re.IGNORECASE)
        status = found[1] if found else 0
    text = f"<{status}> {report}"
    labels = (label for label, pattern in _PATTERNS if re.search(pattern, text, re.IGNORECASE))
    return ReportedFailure(next(labels, named.label), report)
