"""Commands that look after the fleet: its status, alerts, health checks and pruning."""

from ...actors.base.text import counted, one_line
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.status import status_text
from ..parser.arguments import arg, duration, flag, not_empty
from ..parser.command import command
from ..parser.context import Args, Cli

_INDENT = " " * 22
_KINDS = ("session", "room", "queue", "topic")
_NAMES_LISTED = 20


@command(
    "status",
    arg("--since", type=duration, help="how far back to report (default 24h)"),
    flag("--all", help="every line, where the report would fold some to fit a screen"),
    arg(
        "--dismiss",
        nargs="+",
        repeatable=True,
        type=not_empty,
        metavar="ID",
        help="take these entries off the list; a kind, such as crashed, takes all of its own",
    ),
    example="moot status --since 10h",
)
def status(cli: Cli, args: Args) -> None:
    """Show what needs you, who is doing what, and what finished, in every project."""
    if args.dismiss:
        result = cli.write("status.dismiss", ids=args.dismiss)
        cli.out.show(result, f"Dismissed {counted(len(result['dismissed']), 'item')}.")
    else:
        report = cli.call("status.show", since=args.since)
        cli.out.show(report, lambda report: status_text(report, folds=not args.all))


@command("alerts test", example="moot alerts test")
def try_alerts(cli: Cli, args: Args) -> int:
    """Send a test alert to every target in config.toml. Exits 1 if any fails."""
    result = cli.call("alerts.test")
    lines = [
        f"Failed for {t['target']}: {t['error']}." if t["error"] else f"Sent to {t['target']}."
        for t in result["targets"]
    ]
    cli.out.show(result, "\n".join(lines))
    return ExitCode.DONE if result["ok"] else ExitCode.REFUSED


@command("doctor", example="moot doctor")
def doctor(cli: Cli, args: Args) -> int:
    """Check the daemon, database, permissions, hooks, profiles and mail, and say what to mend.

    It changes nothing and starts no daemon. It exits 1 if it finds a fault.
    """
    from ..doctor.checks import Doctor

    checked = Doctor(cli.endpoint).findings()
    findings = [{"check": name} | found._asdict() for name, found in checked]
    statuses = [finding["status"] for finding in findings]
    faults, warnings = statuses.count("fault"), statuses.count("warning")
    tally = f"{counted(faults, 'fault')}, {counted(warnings, 'warning')}."
    lines = [*map(_format_finding, findings), "", tally if faults or warnings else "All is well."]
    cli.out.show({"ok": not faults, "findings": findings}, "\n".join(lines))
    return ExitCode.REFUSED if faults else ExitCode.DONE


def _format_finding(finding: Json) -> str:
    status = finding["status"].replace("fault", "FAULT")
    line = f"{status:9}{finding['check']:13}{one_line(finding['detail'])}"
    return f"{line}\n{_INDENT}{one_line(finding['remedy'])}" if finding["remedy"] else line


@command(
    "prune",
    arg("--older-than", type=duration, required=True, help="idle for this long, such as 30d"),
    flag("--dry-run", help="say what would go, and remove nothing"),
    example="moot prune --older-than 30d --dry-run",
)
def prune(cli: Cli, args: Args) -> None:
    """Remove ended sessions and idle rooms, queues and topics (operator only).

    A session goes with its mail, logs and environment. What an open request needs stays.
    """
    cli.out.show(cli.call("prune", **args.pick("older_than", "dry_run")), _format_pruned)


def _format_pruned(pruned: Json) -> str:
    lines = [_format_names(kind, names) for kind in _KINDS if (names := pruned[f"{kind}s"])]
    if pruned["messages"]:
        lines.append(f"  {counted(pruned['messages'], 'message')}")
    if not lines:
        return "Nothing has been idle for that long."
    if pruned["freed_bytes"]:
        lines.append(f"The database shrank by {pruned['freed_bytes']:,} bytes.")
    return "\n".join(["Would remove:" if pruned["dry_run"] else "Removed:", *lines])


def _format_names(kind: str, names: list[str]) -> str:
    rest = ", … (--json names them all)" if len(names) > _NAMES_LISTED else ""
    return f"  {counted(len(names), kind)}: {', '.join(names[:_NAMES_LISTED])}{rest}"
