"""The hook that puts a permission prompt to the operator, and gives the agent the verdict.

It allows a call only when the daemon says `approved`. It denies the call at every other end.
"""

import json
import signal
import sys
from contextlib import suppress

from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json
from ...storage.addresses import new_key
from ...storage.errors import MootError
from .bindings import Binding

_PATIENCE_TO_ASK_SECONDS = 60
_PATIENCE_TO_LEAVE_SECONDS = 1
_REFUSALS = {
    "denied": "The operator denied this call.",
    "expired": "The operator did not decide on this call in time, so it was not made.",
    "withdrawn": "The request to approve this call was withdrawn, so it was not made.",
}


def relay_the_prompt(event: Json, binding: Binding, endpoint: Endpoint) -> None:
    adapter = binding.adapter
    if event["tool_name"] in adapter.question_tools:
        return
    try:
        decision = _decision_on(event, binding, endpoint)
    except Exception as error:  # Silence would leave the call to a reviewer that may say yes.
        failure = "moot could not get the operator's approval, so the call was not made."
        _answer(binding, f"{failure} {error}")
        return
    denial = ""
    if decision["verdict"] != "approved":
        denial = f"{_REFUSALS[decision['verdict']]} {decision.get('reason', '')}".rstrip()
    _answer(binding, denial)
    # The agent's dialog may stay open until this hook has exited. Were the session `working` by
    # then, the Enter of a hint could allow what has just been denied.
    if not (denial and adapter.asks_during_approval):
        _call_briefly(endpoint, "session.report", {"state": "working"})


def withdraw_those_answered(event: Json, binding: Binding, link: BlockingClient) -> None:
    """Cancel the approvals of calls that the person has answered in the agent's own dialog."""
    asker = event.get("agent_id") or ""
    for id in [id for id, who in binding.notes["approvals"].items() if who == asker]:
        with suppress(MootError):  # it may have a verdict by now
            link.call("request.cancel", {"request_id": id})
        _forget(binding, id)


def _decision_on(event: Json, binding: Binding, endpoint: Endpoint) -> Json:
    call = {"tool": event["tool_name"], "input": json.dumps(event["tool_input"])}
    call |= {"cwd": event.get("cwd") or "", "key": new_key()}
    link = BlockingClient(endpoint, _PATIENCE_TO_ASK_SECONDS, timeout=_PATIENCE_TO_ASK_SECONDS)
    asked = link.call("approval.ask", call)
    link.close()
    id: str = asked["request_id"]

    def withdraw(*_: object) -> None:
        _call_briefly(endpoint, "request.cancel", {"request_id": id})
        sys.exit()

    signal.signal(signal.SIGTERM, withdraw)  # An agent sends this after a no in its own dialog.
    if binding.adapter.asks_during_approval:
        ours: Json = {id: event.get("agent_id") or ""}
        binding.revise("approvals", lambda pending: pending | ours if pending else ours)
    decision = _wait_for_the_verdict(endpoint, id, asked["expires_in"])
    if binding.adapter.asks_during_approval:
        _forget(binding, id)
    return decision


def _wait_for_the_verdict(endpoint: Endpoint, id: str, expires_in: float) -> Json:
    """Outlasts any absence of the daemon, for as long as the approval could still be given."""
    link = BlockingClient(endpoint, reconnect_timeout=expires_in)
    decision = link.call("approval.wait", {"request_id": id, "timeout": expires_in})
    return decision | {"verdict": "expired"} if decision["verdict"] == "pending" else decision


def _forget(binding: Binding, id: str) -> None:
    binding.revise("approvals", lambda pending: {k: v for k, v in pending.items() if k != id})


def _call_briefly(endpoint: Endpoint, method: str, params: Json) -> None:
    with suppress(MootError):  # the agent's next hook, or the end of its run, has the same effect
        BlockingClient(endpoint, 0, timeout=_PATIENCE_TO_LEAVE_SECONDS).call(method, params)


def _answer(binding: Binding, denial: str) -> None:
    print(json.dumps(binding.adapter.answer_permission(denial)), flush=True)
