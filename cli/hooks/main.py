"""`moot hook AGENT`. An agent waits for it at every turn, so it imports little.

Whatever goes wrong, it exits 0 in good time and prints nothing: the agent goes on, and mail that
was not handed over stays unread.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from ...actors.adapters import AGENT_NAMES, agents_with_hooks, light_adapter
from ...actors.adapters.base import LightAdapter, Moment
from ...actors.base.fast_imports import Any, NoReturn, json, raw_signal
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, NoDaemon
from .bindings import Binding, is_conversation_id
from .reporter import Reporter

_PATIENCE_SECONDS = 3
_PATIENCE_TO_START_SECONDS = 8
_PATIENCE_FOR_A_BURST_SECONDS = 12  # the daemon waits for at most 10, and the agents for 15


def main(argv: Sequence[str]) -> NoReturn:
    adapter = light_adapter(argv[0]) if argv and argv[0] in AGENT_NAMES else None
    if not (adapter and adapter.events and list(argv[1:]) in ([], ["--pager"], ["--approvals"])):
        agents = "|".join(agents_with_hooks())
        print(f"moot: Use `moot hook {agents}`. See `moot hook --help`.", file=sys.stderr)
        sys.exit(1)  # the usual 2 would tell the agent to drop its user's prompt
    code = 0
    try:
        raw_signal.signal(raw_signal.SIGALRM, lambda _number, _frame: os._exit(0))
        raw_signal.alarm(_PATIENCE_SECONDS)
        code = _run(adapter, is_pager="--pager" in argv, is_for_approvals="--approvals" in argv)
    except Exception as error:
        # The agents show a successful hook's stderr only to someone who is debugging.
        os.write(2, f"moot hook: {error!a}\n".encode())
    finally:
        os._exit(code)


def _run(adapter: LightAdapter, *, is_pager: bool, is_for_approvals: bool) -> int:
    event = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    moment = adapter.events.get(event["hook_event_name"])
    event["session_id"] = adapter.conversation_of(event)
    if not (moment and is_conversation_id(event["session_id"])):
        return 0
    if is_pager and not adapter.may_run_pager():
        return 0
    endpoint = Endpoint.from_environment()
    binding = _binding_of(adapter, moment, event, endpoint)
    if binding is None:
        return 0
    if is_for_approvals:
        from .approvals import relay_the_prompt

        raw_signal.alarm(0)
        relay_the_prompt(event, binding, binding.applied_to(endpoint))
        return 0
    link = BlockingClient(binding.applied_to(endpoint), reconnect_timeout=0)
    if is_pager:
        from ..runs.environment import PAGER_SOCKET
        from .pager import wake_when_the_host_says, wake_when_there_is_mail

        raw_signal.alarm(0)
        if path := os.environ.get(PAGER_SOCKET):
            return wake_when_the_host_says(path)
        return wake_when_there_is_mail(link, binding)
    if moment == "prompt":
        _open_or_start_a_daemon(link, endpoint)
    if moment == "turn-over":
        _allow_for_a_burst(link)
    if moment == "tool-done" and binding.notes.get("approvals"):
        from .approvals import withdraw_those_answered

        withdraw_those_answered(event, binding, link)
    reporter = Reporter(event, binding, link)
    reporter.report(moment)
    is_idle_after_a_turn = reporter.has_gone_idle and moment != "start"
    if adapter.has_prompt_queue and binding.ends_session and is_idle_after_a_turn:
        from .pager import start_queue_pager

        start_queue_pager(binding)
    return 0


def _allow_for_a_burst(link: BlockingClient) -> None:
    """The daemon may wait for a burst of mail to end. One that is hung gets no more time."""
    link.call("whoami", {})
    raw_signal.alarm(_PATIENCE_FOR_A_BURST_SECONDS)


def _binding_of(
    adapter: LightAdapter, moment: Moment, event: dict[str, Any], endpoint: Endpoint
) -> Binding | None:
    binding = Binding.read(endpoint.home, event["session_id"])
    pid = os.environ.get(adapter.pid_variable) or str(os.getppid())
    if binding and str(binding.pid) == pid and moment != "start":
        return binding
    if not binding and (moment == "exit" or event.get("agent_id")):
        return None
    if moment in ("start", "prompt"):
        with closing(BlockingClient(endpoint)) as link:
            _open_or_start_a_daemon(link, endpoint)
    from .registration import enrol

    return enrol(adapter, moment, event, endpoint)


def _open_or_start_a_daemon(link: BlockingClient, endpoint: Endpoint) -> None:
    try:
        link.open()
    except NoDaemon:
        if endpoint.url or os.path.exists(endpoint.home.stopped):
            raise
        from ..daemon.starting import start_daemon

        raw_signal.alarm(_PATIENCE_TO_START_SECONDS)
        start_daemon(endpoint)
