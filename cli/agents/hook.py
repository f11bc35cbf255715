"""`moot hook AGENT`. An agent waits for it at every turn, so it imports little.

Whatever goes wrong, it exits 0 in good time and prints nothing: the agent goes on, and mail that
was not handed over stays unread.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

from ...actors.base import light_json as json
from ...actors.base.light_typing import TYPE_CHECKING, Any, NoReturn
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, NoDaemon
from ..runs.environment import PAGER_SOCKET
from .bindings import Binding, is_conversation_id
from .events import MOMENTS, Moment
from .reports import Reporter

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` only wraps it in enums, which are slow to import

_PATIENCE_SECONDS = 3
_PATIENCE_TO_START_SECONDS = 8
_PATIENCE_FOR_A_BURST_SECONDS = 12  # the daemon waits for at most 10, and the agents for 15


def main(argv: Sequence[str]) -> NoReturn:
    if not (argv and argv[0] in MOMENTS and list(argv[1:]) in ([], ["--pager"], ["--approvals"])):
        print("moot: Use `moot hook claude|codex|gemini`. See `moot hook --help`.", file=sys.stderr)
        sys.exit(1)  # the usual 2 would tell the agent to drop its user's prompt
    code = 0
    try:
        signal.signal(signal.SIGALRM, lambda _number, _frame: os._exit(0))
        signal.alarm(_PATIENCE_SECONDS)
        code = _run(argv[0], is_pager="--pager" in argv, is_for_approvals="--approvals" in argv)
    except Exception as error:
        # The agents show a successful hook's stderr only to someone who is debugging.
        os.write(2, f"moot hook: {error!a}\n".encode())
    finally:
        os._exit(code)


def _run(agent: str, *, is_pager: bool, is_for_approvals: bool) -> int:
    event = json.loads(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    moment = MOMENTS[agent].get(event["hook_event_name"])
    if agent == "gemini" and moment != "start":
        event["session_id"] = _id_in_geminis_transcript(event) or event["session_id"]
    if not (moment and is_conversation_id(event["session_id"])):
        return 0
    if is_pager and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "1":
        return 0  # `claude -p` would wait for it
    endpoint = Endpoint.from_environment()
    binding = _binding_of(agent, moment, event, endpoint)
    if binding is None:
        return 0
    if is_for_approvals:
        from .approvals import relay_the_prompt

        signal.alarm(0)
        relay_the_prompt(agent, event, binding, binding.applied_to(endpoint))
        return 0
    link = BlockingClient(binding.applied_to(endpoint), patience=0)
    if is_pager:
        from .pager import wake_when_the_host_says, wake_when_there_is_mail

        signal.alarm(0)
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
    reporter = Reporter(agent, event, binding, link)
    reporter.report(moment)
    if agent == "codex" and binding.ends_session and reporter.has_gone_idle and moment != "start":
        from .codex_pager import start_pager

        start_pager(binding)
    return 0


def _allow_for_a_burst(link: BlockingClient) -> None:
    """The daemon may wait for a burst of mail to end. One that is hung gets no more time."""
    link.call("whoami", {})
    signal.alarm(_PATIENCE_FOR_A_BURST_SECONDS)


def _id_in_geminis_transcript(event: dict[str, Any]) -> str | None:
    """Gemini takes a new id whenever it falls back to another model, but resumes by this one."""
    try:
        with open(event["transcript_path"], "rb") as transcript:
            return json.loads(transcript.readline())["sessionId"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _binding_of(
    agent: str, moment: Moment, event: dict[str, Any], endpoint: Endpoint
) -> Binding | None:
    binding = Binding.read(endpoint.home, event["session_id"])
    # Claude Code puts a shell between itself and its hooks, but says who it is.
    pid = (agent == "claude" and os.environ.get("CLAUDE_PID")) or str(os.getppid())
    if binding and str(binding.pid) == pid and moment != "start":
        return binding
    if not binding and (moment == "exit" or event.get("agent_id")):
        return None
    if moment in ("start", "prompt"):
        with closing(BlockingClient(endpoint)) as link:
            _open_or_start_a_daemon(link, endpoint)
    from .enrolment import enrol

    return enrol(agent, moment, event, endpoint)


def _open_or_start_a_daemon(link: BlockingClient, endpoint: Endpoint) -> None:
    try:
        link.open()
    except NoDaemon:
        if endpoint.url or os.path.exists(endpoint.home.stopped):
            raise
        from ..daemon.starting import start_daemon

        signal.alarm(_PATIENCE_TO_START_SECONDS)
        start_daemon(endpoint)
