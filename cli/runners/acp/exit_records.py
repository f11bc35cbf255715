"""The exit record for each way in which a turn can end.

A cause has only moot's own words, because viewers and alerts get it and an agent may print a key.
What the agent said goes in `last_words`, and to the session's log.
"""

from collections import Counter
from contextlib import suppress

from ....actors.adapters.base.failures import ReportedFailure, classify
from ....actors.adapters.base.output import tokens
from ...spawning.folder import Json
from .agent import MALFORMED_MESSAGE, Refusal
from .turn import Turn

_SEE_THE_LOG = "(`moot session logs` has its output)"
_LABEL_OF_STOP_REASON = {
    "max_tokens": "token-limit",
    "max_turn_requests": "turn-limit",
    "refusal": "content-filter",
}


def for_ended_turn(result: Json, turn: Turn) -> Json:
    """Return the exit record of a prompt that the agent answered with a stop reason."""
    usage = _usage_in(result, turn)
    has_used_tokens = any(usage.values())
    was_taken = turn.dialect.shows_an_answer(has_used_tokens=has_used_tokens)
    record = {"usage": usage, "prompt_taken": was_taken, "last_words": turn.dialect.final_text}
    reason = str(result.get("stopReason"))
    if report := turn.dialect.error_report():
        return record | {"code": 1} | classify(report).record()
    if reason == "end_turn" or (reason == "cancelled" and turn.may_end_early):
        if was_taken:
            return record | {"code": 0}
        if has_used_tokens:
            cause = "its model's reply was empty"
            return record | ReportedFailure("api-error").record() | {"code": 1, "cause": cause}
        if turn.dialect.reports_broken_replies:
            return record | ReportedFailure("blocked-prompt").record() | {"code": 0}
        cause = f"its model gave no whole reply, or a hook blocked the prompt {_SEE_THE_LOG}"
        return record | {"code": 0, "cause": cause}
    # An agent must drop a prompt that was refused, and may drop one that was cancelled.
    dropped = record | {"prompt_taken": False}
    if reason == "cancelled":
        return dropped | {"code": 143, "cause": "its agent called the turn off"}
    if label := _LABEL_OF_STOP_REASON.get(reason):
        failure = ReportedFailure(label, f"stopReason: {reason}").record()
        return (dropped if reason == "refusal" else record) | failure | {"code": 1}
    cause = "its agent ended the turn for a reason that moot does not know"
    return record | {"code": 1, "cause": cause}


def for_refused_prompt(refusal: Refusal) -> Json:
    return {"code": 1} | _failure_in(refusal).record()


def for_refused_opening(refusal: Refusal) -> Json:
    failure = _failure_in(refusal)
    if failure.kind in ("account", "usage-limit"):
        return {"code": 1} | failure.record()
    return for_failed_start("it refused to open its conversation", refusal.report)


def for_failed_start(why: str, last_words: str) -> Json:
    cause = f"its agent did not start: {why} {_SEE_THE_LOG}"
    failure = ReportedFailure("did-not-start", last_words).record()
    return failure | {"code": 1, "started": False, "cause": cause}


def for_broken_agent(why: str, last_words: str) -> Json:
    cause = f"its agent broke off: {why} {_SEE_THE_LOG}"
    return {"code": 1, "cause": cause, "last_words": last_words}


def _failure_in(refusal: Refusal) -> ReportedFailure:
    # An agent may give the provider's HTTP status as the code.
    failure = classify(str(refusal), status=refusal.code, name=refusal.name)
    label = "authentication-failed" if refusal.needs_login else failure.label
    return ReportedFailure(label, refusal.report)


def _usage_in(result: Json, turn: Turn) -> Json:
    """Return a turn's token counts. The total shows whether the input includes cached tokens."""
    with suppress(*MALFORMED_MESSAGE):
        usage = Counter({key: n for key, n in result["usage"].items() if isinstance(n, int)})
        input, output = usage["inputTokens"], usage["outputTokens"]
        if input + output != usage["totalTokens"]:
            input += usage["cachedReadTokens"] + usage["cachedWriteTokens"]
        if not turn.dialect.output_includes_thoughts:
            output += usage["thoughtTokens"]
        return tokens(input, output, usage["cachedReadTokens"])
    return {}
