"""The exit record for each way in which a turn can end.

A cause has only moot's own words, because viewers and alerts get it and an agent may print a key.
What the agent said goes to the session's log.
"""

from collections import Counter
from contextlib import suppress

from ....actors.adapters.base.output import kind_of_error, tokens
from ...spawning.folder import Json
from .agent import MALFORMED_MESSAGE, Refusal
from .turn import Turn

_SEE_THE_LOG = "(`moot session logs` has its output)"
_CUT_SHORT = {
    "max_tokens": "its model reached its limit of tokens",
    "max_turn_requests": "its agent reached its limit of model calls in a turn",
}


def for_ended_turn(result: Json, turn: Turn) -> Json:
    """Return the exit record of a prompt that the agent answered with a stop reason."""
    usage = _usage_in(result, turn)
    has_used_tokens = any(usage.values())
    was_taken = turn.dialect.shows_an_answer(has_used_tokens=has_used_tokens)
    record = {"usage": usage, "prompt_taken": was_taken}
    reason = str(result.get("stopReason"))
    if error_text := turn.dialect.provider_error():
        return record | {"code": 1, "provider_error": kind_of_error(error_text)}
    if reason == "end_turn" or (reason == "cancelled" and turn.may_end_early):
        if was_taken:
            return record | {"code": 0}
        if has_used_tokens:
            cause = "its model's reply was empty"
            return record | {"code": 1, "provider_error": "api-error", "cause": cause}
        cause = f"its model gave no whole reply, or a hook blocked the prompt {_SEE_THE_LOG}"
        return record | {"code": 0, "cause": cause}
    # An agent must drop a prompt that was refused, and may drop one that was cancelled.
    dropped = record | {"prompt_taken": False}
    if reason == "cancelled":
        return dropped | {"code": 143, "cause": "its agent called the turn off"}
    if reason == "refusal":
        return dropped | {"code": 1, "cause": "its model refused to go on"}
    cause = _CUT_SHORT.get(reason, "its agent ended the turn for a reason that moot does not know")
    return record | {"code": 1, "cause": cause}


def for_provider_error(refusal: Refusal) -> Json:
    # An agent may give the provider's HTTP status as the code.
    kind = kind_of_error(f"status {refusal.code} {refusal}")
    return {"code": 1, "provider_error": "authentication-failed" if refusal.needs_login else kind}


def for_failed_start(why: str) -> Json:
    return {"code": 1, "started": False, "cause": f"its agent did not start: {why} {_SEE_THE_LOG}"}


def for_broken_agent(why: str) -> Json:
    return {"code": 1, "cause": f"its agent broke off: {why} {_SEE_THE_LOG}"}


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
