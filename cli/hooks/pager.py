"""Pagers: processes that wait for mail on behalf of an idle agent, and then wake it.

An agent with a pager hook runs `moot hook AGENT --pager` in the background, and starts a turn when
that exits 2. For a hand-started agent with a prompt queue, a hook starts this module as a process.
It queues one hint and exits, and the hook of that prompt delivers the mail.
"""

import os
import socket
import sys
import time
from contextlib import closing, suppress

from ...actors.base.prompt_markers import SHORT_HINT
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json, NoDaemon
from ...storage.errors import MootError
from .bindings import Binding
from .mail_claims import MailClaims
from .processes import is_alive, start_detached

_WAKE_EXIT_CODE = 2
_LIVENESS_CHECK_SECONDS = 60
_RETRY_SECONDS = 1
_HEAD_START_SECONDS = 12


def run_pager_hook(client: BlockingClient, binding: Binding) -> int:
    """Wait until the agent should wake, write its prompt to stderr, and return the exit code."""
    from ..spawning.variable_rules import PAGER_SOCKET  # Only this function needs it.

    if not (path := os.environ.get(PAGER_SOCKET)):
        return _wake_on_mail(client, binding)
    # Under `moot run` the runner chooses the moment, and the prompt's hook brings the mail.
    with socket.socket(socket.AF_UNIX) as runner:
        runner.connect(path)
        hint = runner.makefile("rb").read()
    sys.stderr.buffer.write(hint)
    sys.stderr.buffer.flush()
    return _WAKE_EXIT_CODE if hint else 0


def _wake_on_mail(client: BlockingClient, binding: Binding) -> int:
    """Wait for a Page across daemon restarts. Give up if the agent exits or has a newer pager."""
    while is_alive(binding):
        try:
            session = client.call("session.show", {})
            if session["mode"] != "external":
                break  # The runner sends hints to its terminal.
            is_working = session["state"] == "working"
            if is_working and binding.adapter.own_state(binding.pid) == "awaiting":
                client.call("session.report", {"state": "awaiting"})  # Esc fires no hook.
            page = _wait_for_page(client)
        except NoDaemon:
            time.sleep(_RETRY_SECONDS)
            continue
        claims = MailClaims(binding, client.call)
        if page["status"] == "shown" and claims.is_unanswered_wake(page["text"]):
            client.disconnect()  # another hook may block each wake, so wait for further mail
            time.sleep(_HEAD_START_SECONDS)
            continue
        if page["status"] == "shown" and is_alive(binding):
            sys.stderr.buffer.write(f"{page['text']}\n".encode())
            sys.stderr.buffer.flush()
            with suppress(MootError, OSError):  # better shown twice than not woken
                if _is_idle(client):  # mail can be claimed only during a turn
                    client.call("session.report", {"state": "working"})
                claims.attach(page["text"], page["receipt"], {}, droppable=True)
            return _WAKE_EXIT_CODE
        if page["status"] != "timeout":
            break
    return 0


def _wait_for_page(client: BlockingClient) -> Json:
    """Wait for a Page. In mid-turn, first let hooks and commands take it, as they start no turn.

    The pager cannot leave the mail to them for good: an interrupted turn looks like a running one.
    """
    page = client.call("page.arm", {"timeout": _LIVENESS_CHECK_SECONDS})
    if page["status"] != "shown" or _is_idle(client):
        return page
    client.disconnect()  # which gives up the claim on the Page's mail
    for _ in range(_HEAD_START_SECONDS):
        time.sleep(1)
        if not client.call("page.read", {"peek": True, "only_to_wake": True})["wakes"]:
            return {"status": "timeout"}
        if _is_idle(client):
            break
    return client.call("page.arm", {"timeout": 0})


def _is_idle(client: BlockingClient) -> bool:
    return client.call("session.show", {})["state"] == "awaiting"


def start_queue_pager(binding: Binding) -> None:
    """Start a process that waits for mail, and then adds a hint to the agent's prompt queue."""
    if binding.adapter.takes_queued_prompts(binding.pid):
        start_detached("moot.cli.hooks.pager", binding.conversation)


def is_queue_paused(binding: Binding) -> bool:
    """Return whether the agent was interrupted, and so ignores its queue until the next prompt."""
    return bool(binding.notes.get("interrupted"))


def add_hint_to_prompt_queue(binding: Binding) -> bool:
    return binding.adapter.queue_prompt(binding.pid, binding.conversation, SHORT_HINT)


def _wait_for_mail(client: BlockingClient, binding: Binding) -> bool:
    """Wait for mail. Return False if the agent has exited, is in a turn or has a newer pager."""
    while is_alive(binding):
        try:
            status = client.call("page.arm", {"timeout": _LIVENESS_CHECK_SECONDS})["status"]
            if status == "shown":
                client.disconnect()  # This gives up the claim, so that a hook can have the mail.
                return _is_idle(client)
            if status != "timeout":
                break
        except NoDaemon:
            time.sleep(_RETRY_SECONDS)
    return False


def main() -> None:
    """Wait for mail for the conversation named in `sys.argv`, and queue one hint for it."""
    endpoint = Endpoint.from_environment()
    binding = Binding.read(endpoint.home, sys.argv[1])
    if not binding:
        return
    client = BlockingClient(binding.applied_to(endpoint), reconnect_timeout=0)
    with closing(client), suppress(MootError):
        if is_queue_paused(binding):
            # This only retires the last pager, so that senders are warned.
            client.call("page.arm", {"timeout": _RETRY_SECONDS})
        # Hooks that are installed twice start two pagers, and only one of them may queue a hint.
        elif _wait_for_mail(client, binding) and not binding.update_note("woken", lambda _: True):
            add_hint_to_prompt_queue(binding)


if __name__ == "__main__":
    main()
