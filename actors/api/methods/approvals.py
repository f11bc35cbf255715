"""Approvals: a session asks permission for one tool call, and only the operator can give it."""

import json
from functools import partial
from typing import Annotated

from attrs import frozen

from ....storage.approvals import Approval, Verdict
from ....storage.errors import MootError
from ....storage.project_names import Name
from ....storage.records import Request
from ....storage.store import Store
from ...base.limits import BODY_BYTES, check_bytes
from ...config.settings import seconds
from ...mail.approvals import ask_for_approval, decide, format_call, verdict_on
from ...wakes.wake_actor import AwaitOutcomes, WakeActor
from ..caller import Caller, forbidden, invalid
from ..lookup import find_request
from .base import ActorTimeout, Cursor, Folder, Keyed, Label, Query, Wait, Write, family, method

_PAGE_SIZE = 8  # each may take megabytes
_REASON_BYTES = 8000  # the agent CLIs cut a longer text from a hook


def _check_tool_input_json(text: str) -> None:
    check_bytes("It", text, BODY_BYTES)
    if not isinstance(json.loads(text, object_pairs_hook=_refuse_repeated_keys), dict):
        raise invalid("Expected a JSON object, as text.")


def _refuse_repeated_keys(members: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a repeated key, since one value would be shown and the tool might take the other."""
    if len(unique := dict(members)) < len(members):
        raise invalid("It has the same key twice.")
    return unique


def _check_reason(text: str) -> None:
    check_bytes("It", text, _REASON_BYTES)


@frozen
class ApprovalAsked:
    """An approval that has been asked for. `expires_in` is in seconds."""

    request_id: str
    expires_in: float


@method("approval.ask", "session")
class AskForApproval(Write[ApprovalAsked]):
    """Asks the operator's permission for one call of `tool`. `input` is a JSON object, as text.

    The caller needs input until it reports otherwise, after the verdict. `request.cancel`
    withdraws the approval, and so does the end of the caller's turn or run.
    """

    tool: Label
    input: Annotated[str, _check_tool_input_json]
    cwd: Folder = ""

    def apply(self, store: Store, caller: Caller) -> ApprovalAsked:
        config, asker = caller.config, caller.own_session(store)
        if asker.ended or not (asker.mode == "external" or store.runs.of_session(asker.id)):
            raise MootError("session-ended", f"{asker.name} has no run that could make the call.")
        approval = Approval(store.requests.new_id(), self.tool, self.input, self.cwd)
        ask_for_approval(store, config, asker, approval)
        return ApprovalAsked(approval.request_id, seconds(config.sessions.approval_timeout))


@frozen
class Decision:
    """A verdict. Only `approved` allows the call. `reason` is the operator's, for a denial."""

    request_id: str
    verdict: Verdict
    reason: str = ""


@method("approval.wait", "session")
class WaitForVerdict(Wait[Decision]):
    """Blocks until an approval of the caller's has a verdict. After a timeout it is `pending`."""

    request_id: str

    async def run(self, caller: Caller) -> Decision:
        read_decision = partial(self._decision, caller=caller)
        decision = await caller.read(read_decision)
        if decision.verdict != "pending":
            return decision
        timeout = ActorTimeout(self.timeout_seconds)
        with timeout.scope:
            wait = AwaitOutcomes([self.request_id], caller.as_reader(), on_check=timeout.note_check)
            await caller.services.actors.ask(WakeActor, caller.id, wait)
        return await caller.read(read_decision)

    def _decision(self, store: Store, caller: Caller) -> Decision:
        request = find_request(store, self.request_id)
        approval = store.approvals.get(request.id)
        if approval is None or request.asker_id != caller.id:
            raise forbidden(f"{request.id} is not an approval that you asked for.")
        return Decision(request.id, verdict_on(request, approval), approval.reason)


@frozen
class ApprovalInfo:
    """An approval. `input` is a JSON object, as text. `text` lays out the call for a person."""

    request_id: str
    verdict: Verdict
    session: Name
    session_id: str
    created_at: str
    tool: str
    input: str
    cwd: str
    text: str


def _approval_info(request: Request, approval: Approval, verdict: Verdict) -> ApprovalInfo:
    asked = (request.asker_name, request.asker_id, request.created_at)
    call = (approval.tool, approval.input, approval.cwd, format_call(approval))
    return ApprovalInfo(request.id, verdict, *asked, *call)


@frozen
class PendingApprovals:
    approvals: tuple[ApprovalInfo, ...]
    cursor: str = ""


@method("approval.list", "operator", also=["viewer"], spans_projects=True, slow=True)
class ListApprovals(Query[PendingApprovals]):
    """Lists every project's pending approvals, oldest first. With a `cursor`, ask again with it."""

    cursor: Cursor = ""

    def read(self, store: Store, caller: Caller) -> PendingApprovals:
        pending = store.approvals.pending(self.cursor, _PAGE_SIZE)
        requests = store.requests.get_all([approval.request_id for approval in pending])
        listed = tuple(_approval_info(requests[a.request_id], a, "pending") for a in pending)
        cursor = listed[-1].request_id if len(listed) == _PAGE_SIZE else ""
        return PendingApprovals(listed, cursor)


@family
class _Deciding(Keyed[ApprovalInfo]):
    """The base of the methods that give a verdict on an approval."""

    request_id: str

    async def commit_verdict(self, caller: Caller, verdict: Verdict, why: str = "") -> ApprovalInfo:
        def step(store: Store) -> ApprovalInfo:
            request = find_request(store, self.request_id)
            approval = decide(store, caller.config, request, verdict, why)
            caller.audit(f"{verdict} {request.id} of {request.asker_name}", store)
            return _approval_info(request, approval, verdict)

        return await self.commit(caller, step, ApprovalInfo)


@method("approval.approve", "operator")
class Approve(_Deciding):
    """Allows the one call that a pending approval is about."""

    async def run(self, caller: Caller) -> ApprovalInfo:
        return await self.commit_verdict(caller, "approved")


@method("approval.deny", "operator")
class Deny(_Deciding):
    """Refuses the call that a pending approval is about. Its agent is told the `reason`."""

    reason: Annotated[str, _check_reason] = ""

    async def run(self, caller: Caller) -> ApprovalInfo:
        return await self.commit_verdict(caller, "denied", self.reason)
