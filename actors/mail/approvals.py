"""Approvals: requests to the operator for permission to make one call of a tool.

Nothing here knows how an agent came to ask. While a session has an approval pending it needs
input, and `apply_events` withdraws the approval as soon as the session stops needing input.
"""

import json
import re

from ...storage.addresses import OPERATOR, inbox_of
from ...storage.approvals import Approval, Verdict
from ...storage.errors import MootError
from ...storage.records import Draft, Request, Sender, Session, Timer
from ...storage.store import Store
from ..base.limits import check_bytes
from ..base.text import is_plain_word, quoted, reveal_invisible, reveal_invisible_in_json
from ..config.settings import Config, seconds
from ..sessions import events
from ..sessions.run_time import sync_timeouts_with_approvals
from ..sessions.state_changes import apply_events
from .backlog import mark_question_read

_SHOWN_BYTES = 1 << 20


def ask_for_approval(store: Store, config: Config, asker: Session, approval: Approval) -> None:
    """Put an approval to the operator. That wakes no agent, so the loop guard ignores it."""
    id, call = approval.request_id, format_call(approval)
    check_bytes("A call that has to be shown whole", call, _SHOWN_BYTES)
    question = Draft(
        inbox_of(OPERATOR),
        f"{call}\nAllow this one call: moot approve {id}\nRefuse it: moot deny {id} [WHY]",
        Sender(asker.id, asker.name),
        no_reply=True,  # which keeps `msg respond` from being offered
        kind="request",
        request_id=id,
        wakes=True,
    )
    sent = store.messages.append(question)
    request = Request(id, asker.id, asker.name, OPERATOR, OPERATOR, sent.id, sent.created_at)
    store.requests.add(request)
    store.approvals.add(approval)
    store.timers.set("approval", id, seconds(config.sessions.approval_timeout))
    apply_events(store, config, asker, events.busy("needs-input"))
    sync_timeouts_with_approvals(store, asker.id)


def decide(
    store: Store, config: Config, request: Request, verdict: Verdict, reason: str = ""
) -> Approval:
    """Store the verdict on an approval. No message is sent, or the model would be told twice."""
    approval = store.approvals.get(request.id)
    if approval is None:
        raise MootError(
            "not-an-approval",
            f"{request.id} is a question, not an approval. "
            f'Answer it with `moot msg respond {request.id} "TEXT"`.',
        )
    # A daemon that has just started may not have fired the timer yet.
    is_overdue = request.status == "pending" and store.timers.take_if_due("approval", request.id)
    earlier = "expired" if is_overdue else verdict_on(request, approval)
    if earlier != "pending":
        raise MootError("request-closed", f"Approval {request.id} is already {earlier}.")
    store.timers.cancel("approval", request.id)
    store.approvals.decide(request.id, verdict, reason)
    store.requests.close(request, "answered")
    _end_wait(store, config, request.asker_id)
    mark_question_read(store, request)
    return approval


def expire(store: Store, config: Config, timer: Timer) -> None:
    """Cancel the approval whose timer is due, if it is still pending."""
    request = store.requests.get(timer.key)
    if request and request.status == "pending":
        store.approvals.decide(request.id, "expired", "")
        store.requests.close(request, "cancelled")
        _end_wait(store, config, request.asker_id)


def _end_wait(store: Store, config: Config, asker_id: str) -> None:
    """Count an asker's run time again, unless it has another approval pending.

    A worker is `working` at once, or it would never stall if it hung before its next report.
    """
    sync_timeouts_with_approvals(store, asker_id)
    worker = store.sessions.get(asker_id) if store.queues.is_a_worker(asker_id) else None
    if worker and worker.state == "needs-input" and not store.approvals.pending_from(asker_id):
        apply_events(store, config, worker, events.busy("working"))


def verdict_on(request: Request, approval: Approval) -> Verdict:
    """Return an approval's verdict, which is `withdrawn` if its request closed without one."""
    is_withdrawn = approval.verdict == "pending" and request.status != "pending"
    return "withdrawn" if is_withdrawn else approval.verdict


def format_call(approval: Approval) -> str:
    """Format the whole call with every character visible, so that no two calls read the same."""
    arguments = [
        _format_argument(name, value) for name, value in json.loads(approval.input).items()
    ]
    return "\n".join([f"May I use {_format_tool(approval)}?", *arguments])


def format_call_on_one_line(approval: Approval) -> str:
    return f"{_format_tool(approval)}: {_as_json(json.loads(approval.input))}"


def _format_tool(approval: Approval) -> str:
    folder = f" in {_as_word(approval.cwd)}" if approval.cwd else ""
    return _as_word(approval.tool) + folder


def _format_argument(name: str, value: object) -> str:
    """Format one argument as JSON, or as a quotation if that is more readable and hides nothing."""
    if isinstance(value, str) and re.search(r'["\\\n]', value):
        ends_a_line_in_blanks = re.search(r"[ \t]$", value, re.MULTILINE)
        if reveal_invisible(value) == value and not ends_a_line_in_blanks:
            return f"  {_as_word(name)}:\n" + quoted(value + "\n")
    return f"  {_as_word(name)}: {_as_json(value)}"


def _as_word(text: str) -> str:
    return text if text.isascii() and is_plain_word(text.lstrip("/")) else _as_json(text)


def _as_json(value: object) -> str:
    return reveal_invisible_in_json(json.dumps(value, ensure_ascii=False))
