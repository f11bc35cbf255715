"""Pagers: processes that wait for mail on behalf of an idle agent, and then wake it.

An agent with a pager hook runs `moot hook AGENT --pager` in the background, and starts a turn when
that exits 2. For a hand-started agent with a prompt queue, a hook starts this module as a process.
It queues one hint and exits, and the hook of that prompt hands the mail over.
"""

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

_WAKE = 2
_LOOK_AROUND_SECONDS = 60
_RETRY_SECONDS = 1
_HEAD_START_SECONDS = 12


def wake_when_the_host_says(path: str) -> int:
    """Under `moot run` the host chooses the moment, and the prompt's hook brings the mail."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(path)
        hint = line.makefile("rb").read()
    sys.stderr.buffer.write(hint)
    sys.stderr.buffer.flush()
    return _WAKE if hint else 0


def wake_when_there_is_mail(link: BlockingClient, binding: Binding) -> int:
    """Outlasts any number of daemon restarts, but not its agent or a newer pager."""
    while is_alive(binding):
        try:
            session = link.call("session.show", {})
            if session["mode"] != "external":
                break  # its terminal gets hints
            is_working = session["state"] == "working"
            if is_working and binding.adapter.own_state(binding.pid) == "awaiting":
                link.call("session.report", {"state": "awaiting"})  # no hook follows Esc
            page = _next_page(link)
        except NoDaemon:
            time.sleep(_RETRY_SECONDS)
            continue
        handover = MailClaims(binding, link.call)
        if page["status"] == "shown" and handover.has_woken_in_vain(page["text"]):
            link.disconnect()  # another hook may block each wake, so wait for further mail
            time.sleep(_HEAD_START_SECONDS)
            continue
        if page["status"] == "shown" and is_alive(binding):
            sys.stderr.buffer.write(f"{page['text']}\n".encode())
            sys.stderr.buffer.flush()
            with suppress(MootError, OSError):  # better shown twice than not woken
                if _is_idle(link):  # mail is held only during a turn
                    link.call("session.report", {"state": "working"})
                handover.attach(page["text"], page["receipt"], {}, droppable=True)
            return _WAKE
        if page["status"] != "timeout":
            break
    return 0


def _next_page(link: BlockingClient) -> Json:
    """In mid-turn the agent's hooks and commands get a head start, since they start no turn.

    The pager cannot just stand back then: a turn that was interrupted looks like one that goes on.
    """
    page = link.call("page.arm", {"timeout": _LOOK_AROUND_SECONDS})
    if page["status"] != "shown" or _is_idle(link):
        return page
    link.disconnect()  # which gives up the claim on the Page's mail
    for _ in range(_HEAD_START_SECONDS):
        time.sleep(1)
        if not link.call("page.read", {"peek": True, "only_to_wake": True})["wakes"]:
            return {"status": "timeout"}
        if _is_idle(link):
            break
    return link.call("page.arm", {"timeout": 0})


def _is_idle(link: BlockingClient) -> bool:
    return link.call("session.show", {})["state"] == "awaiting"


def start_queue_pager(binding: Binding) -> None:
    if binding.adapter.takes_queued_prompts(binding.pid):
        start_detached("moot.cli.hooks.pager", binding.conversation)


def is_queue_paused(binding: Binding) -> bool:
    """Return whether the agent was interrupted, and so ignores its queue until the next prompt."""
    return bool(binding.notes.get("interrupted"))


def queue_a_hint(binding: Binding) -> bool:
    return binding.adapter.queue_prompt(binding.pid, binding.conversation, SHORT_HINT)


def _wait_for_mail(link: BlockingClient, binding: Binding) -> bool:
    """Wait for mail. Return False if the agent has exited, is in a turn or has a newer pager."""
    while is_alive(binding):
        try:
            status = link.call("page.arm", {"timeout": _LOOK_AROUND_SECONDS})["status"]
            if status == "shown":
                link.disconnect()  # This gives up the claim, so that a hook can have the mail.
                return link.call("session.show", {})["state"] == "awaiting"
            if status != "timeout":
                break
        except NoDaemon:
            time.sleep(_RETRY_SECONDS)
    return False


def main() -> None:
    endpoint = Endpoint.from_environment()
    binding = Binding.read(endpoint.home, sys.argv[1])
    if not binding:
        return
    link = BlockingClient(binding.applied_to(endpoint), reconnect_timeout=0)
    with closing(link), suppress(MootError):
        if is_queue_paused(binding):
            # This only retires the last pager, so that senders are warned.
            link.call("page.arm", {"timeout": _RETRY_SECONDS})
        # Hooks that are set twice start two pagers, and only one of them may queue a hint.
        elif _wait_for_mail(link, binding) and not binding.revise("woken", lambda _: True):
            queue_a_hint(binding)


if __name__ == "__main__":
    main()
