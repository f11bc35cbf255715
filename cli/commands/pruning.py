"""The command that removes what has long been unused."""

from ...actors.base.text import counted
from ..output.printer import Json
from ..parser.arguments import arg, duration, flag
from ..parser.command import command
from ..parser.context import Cli

_KINDS = ("session", "room", "queue", "topic")
_NAMES_LISTED = 20


@command(
    "prune",
    arg(
        "--older-than",
        type=duration,
        required=True,
        metavar="D",
        help="idle for this long, such as 30d",
    ),
    flag("--dry-run", help="say what would go, and remove nothing"),
    example="moot prune --older-than 30d --dry-run",
)
def prune(cli: Cli) -> None:
    """Remove ended sessions and idle rooms, queues and topics (operator only).

    A session goes with its mail, logs and environment. What an open request needs stays.
    """
    args = cli.args
    cli.out.show(cli.call("prune", older_than=args.older_than, dry_run=args.dry_run), _report)


def _report(pruned: Json) -> str:
    lines = [_listed(kind, names) for kind in _KINDS if (names := pruned[f"{kind}s"])]
    if pruned["messages"]:
        lines.append(f"  {counted(pruned['messages'], 'message')}")
    if not lines:
        return "Nothing has been idle for that long."
    if pruned["freed_bytes"]:
        lines.append(f"The database shrank by {pruned['freed_bytes']:,} bytes.")
    return "\n".join(["Would remove:" if pruned["dry_run"] else "Removed:", *lines])


def _listed(kind: str, names: list[str]) -> str:
    rest = ", … (--json names them all)" if len(names) > _NAMES_LISTED else ""
    return f"  {counted(len(names), kind)}: {', '.join(names[:_NAMES_LISTED])}{rest}"
