"""Commands for a person who leaves their agents alone."""

from ...actors.base.text import counted
from ..output.exits import ExitCode
from ..output.status import status_text
from ..parser.arguments import arg, duration, flag, not_empty
from ..parser.command import command
from ..parser.context import Cli


@command(
    "status",
    arg("--since", type=duration, metavar="D", help="how far back to report (default 24h)"),
    flag("--all", help="every line, where the report would fold some to fit a screen"),
    arg(
        "--dismiss",
        nargs="+",
        action="extend",
        type=not_empty,
        metavar="ID",
        help="take these entries off the list; a kind, such as crashed, takes all of its own",
    ),
    example="moot status --since 10h",
)
def status(cli: Cli) -> None:
    """Show what needs you, who is doing what, and what finished, in every project."""
    args = cli.args
    if args.dismiss:
        result = cli.write("status.dismiss", ids=args.dismiss)
        cli.out.show(result, f"Dismissed {counted(len(result['dismissed']), 'item')}.")
    else:
        report = cli.call("status.show", since=args.since)
        cli.out.show(report, lambda report: status_text(report, folds=not args.all))


@command("alerts test", example="moot alerts test")
def try_alerts(cli: Cli) -> int:
    """Send a test alert to every target in config.toml. Exits 1 if any fails."""
    result = cli.call("alerts.test")
    lines = [
        f"Failed for {trial['target']}: {trial['error']}."
        if trial["error"]
        else f"Sent to {trial['target']}."
        for trial in result["targets"]
    ]
    cli.out.show(result, "\n".join(lines))
    return ExitCode.DONE if result["ok"] else ExitCode.REFUSED
