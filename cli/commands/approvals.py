"""Commands by which the operator sees, approves and denies the calls that agents ask to make."""

from ...gateway.client.endpoint import Endpoint
from ...gateway.client.variables import in_an_agents_shell
from ...storage.errors import MootError
from ..output.printer import Json
from ..output.render import format_time
from ..parser.arguments import KEY, arg, optional
from ..parser.command import command
from ..parser.context import Args, Cli

_ID = arg("id", help="the approval's id, as `moot approvals` shows it")


@command("approvals", example="moot approvals")
def list_approvals(cli: Cli, args: Args) -> None:
    """Show each call that waits for your approval, whole (operator only)."""
    pending = cli.call_for_all("approval.list", "approvals")
    text = "\n\n".join(map(_format_pending, pending)) or "Nothing waits for your approval."
    cli.out.show_revealed({"approvals": pending}, text)


@command("approve", _ID, KEY, example="moot approve req_1a54f0c2a9e00001")
def approve(cli: Cli, args: Args) -> None:
    """Let an agent make the one call that it asked about (operator only)."""
    _decide(cli, "approval.approve")


@command(
    "deny",
    _ID,
    optional("why", "what the agent is told"),
    KEY,
    example='moot deny req_1a54f0c2a9e00001 "Open a pull request instead"',
)
def deny(cli: Cli, args: Args) -> None:
    """Refuse a call that an agent asked about (operator only).

    The agent is told WHY.
    """
    _decide(cli, "approval.deny", reason=args.why)


def _decide(cli: Cli, method: str, **params: object) -> None:
    """Approve or deny a call and print the verdict. Refuse if an agent runs the command."""
    if _is_run_by_an_agent():
        why = "Only the operator may approve or deny a call, in a shell of their own."
        raise MootError("forbidden", why)
    decided = cli.write(method, request_id=cli.args.id, key=cli.args.key, **params)
    cli.out.show_revealed(decided, f"{decided['verdict'].capitalize()}: {_format_call(decided)}")


def _is_run_by_an_agent() -> bool:
    """Return whether an agent runs this command.

    The daemon cannot tell, because an agent without a token connects with the operator's.
    """
    from ..hooks.bindings import Binding
    from ..hooks.processes import nearest_above

    own = Endpoint.from_environment()
    has_agent_ancestor = bool(nearest_above(Binding.all(own.home)))
    return has_agent_ancestor or in_an_agents_shell() or "session_id" in own.query


def _format_call(approval: Json) -> str:
    facts = (approval["request_id"], approval["session"], format_time(approval["created_at"]))
    return f"{'  '.join(facts)}\n{approval['text']}"


def _format_pending(approval: Json) -> str:
    id = approval["request_id"]
    return f"{_format_call(approval)}\nmoot approve {id}   or   moot deny {id} [WHY]"
