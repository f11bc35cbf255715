"""Commands by which the operator sees, approves and denies the calls that agents ask to make."""

from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from ..output.printer import Json
from ..output.render import when
from ..parser.arguments import KEY, arg, optional
from ..parser.command import command
from ..parser.context import Cli
from ..runs.environment import in_an_agents_shell

_ID = arg("id", help="the approval's id, as `moot approvals` shows it")


@command("approvals", example="moot approvals")
def list_approvals(cli: Cli) -> None:
    """Show each call that waits for your approval, whole (operator only)."""
    pending = cli.call_for_all("approval.list", "approvals")
    text = "\n\n".join(map(_with_its_commands, pending)) or "Nothing waits for your approval."
    cli.out.show_revealed({"approvals": pending}, text)


@command("approve", _ID, KEY, example="moot approve req_1a54f0c2a9e00001")
def approve(cli: Cli) -> None:
    """Let an agent make the one call that it asked about (operator only)."""
    _decide(cli, "approval.approve")


@command(
    "deny",
    _ID,
    optional("why", "what the agent is told"),
    KEY,
    example='moot deny req_1a54f0c2a9e00001 "Open a pull request instead"',
)
def deny(cli: Cli) -> None:
    """Refuse a call that an agent asked about (operator only).

    The agent is told WHY.
    """
    _decide(cli, "approval.deny", reason=cli.args.why)


def _decide(cli: Cli, method: str, **params: object) -> None:
    if _works_for_an_agent():
        raise MootError(
            "forbidden", "Only the operator may approve or deny a call, in a shell of their own."
        )
    decided = cli.write(method, request_id=cli.args.id, key=cli.args.key, **params)
    cli.out.show_revealed(decided, f"{decided['verdict'].capitalize()}: {_call(decided)}")


def _works_for_an_agent() -> bool:
    """The daemon cannot tell: an agent with no token of its own connects with the operator's."""
    from ..agents.bindings import Binding
    from ..agents.processes import nearest_above

    own = Endpoint.from_environment()
    is_below_one = bool(nearest_above(Binding.all(own.home)))
    return is_below_one or in_an_agents_shell() or "session_id" in own.query


def _call(approval: Json) -> str:
    facts = (approval["request_id"], approval["session"], when(approval["created_at"]))
    return f"{'  '.join(facts)}\n{approval['text']}"


def _with_its_commands(approval: Json) -> str:
    id = approval["request_id"]
    return f"{_call(approval)}\nmoot approve {id}   or   moot deny {id} [WHY]"
