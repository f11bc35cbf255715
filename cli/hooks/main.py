"""The entry point of `moot hook AGENT`. Agents wait for it at every turn, so it imports little.

Whatever goes wrong, it exits 0 in good time and prints nothing: the agent goes on, and mail that
was not delivered stays unread.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from ...actors.adapters import AGENT_NAMES, agents_with_hooks, light_adapter
from ...actors.adapters.base import LightAdapter, Moment
from ...actors.base.fast_imports import NoReturn, json, raw_signal
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json, NoDaemon
from .bindings import Binding, is_conversation_id
from .reporter import Reporter

_TIMEOUT_SECONDS = 3
_DAEMON_START_TIMEOUT_SECONDS = 8
_BURST_TIMEOUT_SECONDS = 12  # the daemon waits for at most 10, and the agents for 15


def main(argv: Sequence[str]) -> NoReturn:
    """Handle one hook event and exit. An error or a timeout in handling it exits with 0."""
    adapter = light_adapter(argv[0]) if argv and argv[0] in AGENT_NAMES else None
    if not (adapter and adapter.events and list(argv[1:]) in ([], ["--pager"], ["--approvals"])):
        agents = "|".join(agents_with_hooks())
        print(f"moot: Use `moot hook {agents}`. See `moot hook --help`.", file=sys.stderr)
        sys.exit(1)  # the usual 2 would tell the agent to drop its user's prompt
    code = 0
    try:
        raw_signal.signal(raw_signal.SIGALRM, lambda _number, _frame: os._exit(0))
        raw_signal.alarm(_TIMEOUT_SECONDS)
        code = _handle_event(
            adapter, is_pager="--pager" in argv, is_for_approvals="--approvals" in argv
        )
    except Exception as error:
        # The agents show a successful hook's stderr only to someone who is debugging.
        os.write(2, f"moot hook: {error!a}\n".encode())
    finally:
        os._exit(code)


def _handle_event(adapter: LightAdapter, *, is_pager: bool, is_for_approvals: bool) -> int:
    """Read the agent's event from stdin, act on it, and return the hook's exit code."""
    event = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    moment = adapter.events.get(event["hook_event_name"])
    event["session_id"] = adapter.conversation_of(event)
    if not (moment and is_conversation_id(event["session_id"])):
        return 0
    if is_pager and not adapter.may_run_pager():
        return 0
    endpoint = Endpoint.from_environment()
    binding = _find_or_create_binding(adapter, moment, event, endpoint)
    if binding is None:
        return 0
    if is_for_approvals:
        from .approvals import relay_permission_prompt

        raw_signal.alarm(0)
        relay_permission_prompt(event, binding, binding.applied_to(endpoint))
        return 0
    client = BlockingClient(binding.applied_to(endpoint), reconnect_timeout=0)
    if is_pager:
        from .pager import run_pager_hook

        raw_signal.alarm(0)
        return run_pager_hook(client, binding)
    if moment == "prompt":
        _connect_or_start_daemon(client, endpoint)
    if moment == "turn-over":
        # The daemon may wait for a burst of mail to end. It gets that time only if it is not hung.
        client.call("whoami", {})
        raw_signal.alarm(_BURST_TIMEOUT_SECONDS)
    if moment == "tool-done" and binding.notes.get("approvals"):
        from .approvals import withdraw_answered_approvals

        withdraw_answered_approvals(event, binding, client)
    reporter = Reporter(event, binding, client)
    reporter.report(moment)
    is_idle_after_a_turn = reporter.has_gone_idle and moment != "start"
    if adapter.has_prompt_queue and binding.ends_session and is_idle_after_a_turn:
        from .pager import start_queue_pager

        start_queue_pager(binding)
    return 0


def _find_or_create_binding(
    adapter: LightAdapter, moment: Moment, event: Json, endpoint: Endpoint
) -> Binding | None:
    """Return the event's binding, enrolling the agent if needed, or None to ignore the event."""
    binding = Binding.read(endpoint.home, event["session_id"])
    pid = os.environ.get(adapter.pid_variable) or str(os.getppid())
    if binding and str(binding.pid) == pid and moment != "start":
        return binding
    if not binding and (moment == "exit" or event.get("agent_id")):
        return None
    if moment in ("start", "prompt"):
        with closing(BlockingClient(endpoint)) as client:
            _connect_or_start_daemon(client, endpoint)
    from .registration import enrol

    return enrol(adapter, moment, event, endpoint)


def _connect_or_start_daemon(client: BlockingClient, endpoint: Endpoint) -> None:
    """Connect, or else start the daemon, unless it is remote or was stopped on purpose."""
    try:
        client.open()
    except NoDaemon:
        if endpoint.url or os.path.exists(endpoint.home.stopped):
            raise
        from ..daemon.starting import start_daemon

        raw_signal.alarm(_DAEMON_START_TIMEOUT_SECONDS)
        start_daemon(endpoint)
