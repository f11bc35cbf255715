"""The hook that puts a permission prompt to the operator, and gives the agent the verdict.

It allows a call only when the daemon says `approved`. Any other outcome denies the call.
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

_ASK_TIMEOUT_SECONDS = 60
_EXIT_TIMEOUT_SECONDS = 1
_REFUSALS = {
    "denied": "The operator denied this call.",
    "expired": "The operator did not decide on this call in time, so it was not made.",
    "withdrawn": "The request to approve this call was withdrawn, so it was not made.",
}


def relay_permission_prompt(event: Json, binding: Binding, endpoint: Endpoint) -> None:
    """Ask the operator about the event's tool call, and print the verdict for the agent."""
    adapter = binding.adapter
    if event["tool_name"] in adapter.question_tools:
        return
    try:
        decision = _ask_operator(event, binding, endpoint)
    except Exception as error:  # Silence would leave the call to a reviewer that may say yes.
        failure = "moot could not get the operator's approval, so the call was not made."
        print(json.dumps(adapter.answer_permission(f"{failure} {error}")), flush=True)
        return
    denial = ""
    if decision["verdict"] != "approved":
        denial = f"{_REFUSALS[decision['verdict']]} {decision.get('reason', '')}".rstrip()
    print(json.dumps(adapter.answer_permission(denial)), flush=True)
    # The agent's dialog may stay open until this hook has exited. Were the session `working` by
    # then, the Enter of a hint could allow what has just been denied.
    if not (denial and adapter.asks_during_approval):
        _try_call(endpoint, "session.report", {"state": "working"})


def withdraw_answered_approvals(event: Json, binding: Binding, client: BlockingClient) -> None:
    """Cancel the approvals of calls that the person has answered in the agent's own dialog."""
    asker = event.get("agent_id") or ""
    for id in [id for id, who in binding.notes["approvals"].items() if who == asker]:
        with suppress(MootError):  # it may have a verdict by now
            client.call("request.cancel", {"request_id": id})
        _forget_approval(binding, id)


def _ask_operator(event: Json, binding: Binding, endpoint: Endpoint) -> Json:
    """Request an approval, and wait for its verdict."""
    call = {"tool": event["tool_name"], "input": json.dumps(event["tool_input"])}
    call |= {"cwd": event.get("cwd") or "", "key": new_key()}
    client = BlockingClient(endpoint, _ASK_TIMEOUT_SECONDS, timeout=_ASK_TIMEOUT_SECONDS)
    asked = client.call("approval.ask", call)
    client.close()
    id: str = asked["request_id"]

    def withdraw(*_: object) -> None:
        _try_call(endpoint, "request.cancel", {"request_id": id})
        sys.exit()

    signal.signal(signal.SIGTERM, withdraw)  # An agent sends this after a no in its own dialog.
    if binding.adapter.asks_during_approval:
        ours: Json = {id: event.get("agent_id") or ""}
        binding.update_note("approvals", lambda pending: pending | ours if pending else ours)
    # This outlasts any absence of the daemon, for as long as the approval could still be given.
    client = BlockingClient(endpoint, reconnect_timeout=asked["expires_in"])
    decision = client.call("approval.wait", {"request_id": id, "timeout": asked["expires_in"]})
    if binding.adapter.asks_during_approval:
        _forget_approval(binding, id)
    return decision | {"verdict": "expired"} if decision["verdict"] == "pending" else decision


def _forget_approval(binding: Binding, id: str) -> None:
    binding.update_note("approvals", lambda pending: {k: v for k, v in pending.items() if k != id})


def _try_call(endpoint: Endpoint, method: str, params: Json) -> None:
    """Call the daemon once, with a short timeout, and ignore a failure."""
    with suppress(MootError):  # the agent's next hook, or the end of its run, has the same effect
        BlockingClient(endpoint, 0, timeout=_EXIT_TIMEOUT_SECONDS).call(method, params)
