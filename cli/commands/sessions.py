"""Commands that make, show and control sessions."""

from collections.abc import Sequence

from ...actors.base.text import counted, escape_controls, shell_word
from ...actors.base.units import format_duration
from ...storage.errors import MootError
from ..output.exits import ExitCode, exit_code_for
from ..output.printer import Json
from ..output.render import Row, draw_tree, fields, format_time, table, with_warning
from ..output.usage import budget_text, spending_text, warn_of_budget
from ..parser.arguments import ALL_PROJECTS, KEY, arg, duration, flag, optional, positive_number
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, DESTRUCTIVE, IDEMPOTENT, READ_ONLY, command
from ..parser.context import Args, Cli
from . import run_options
from .run_options import AMOUNT, RUN_TIMEOUT, SESSION_OPTIONS
from .sending import FAILED

_SESSION = arg("session", help="a session's id, name or id prefix")
_SESSION_OR_SELF = optional("session", "a session; by default, you")
_LIVE_STATES = ("working", "needs-input", "awaiting")


def _format_state(session: Json) -> str:
    why = session["reason"] or (session.get("over_budget") and "over-budget")
    why = why or (session.get("unreachable") and "unreachable") or session.get("provider_error")
    why = why or session.get("failure")
    return f"{session['state']} ({why})" if why else session["state"]


def _show_state(cli: Cli, session: Json) -> None:
    cli.out.show(session, f"{session['name']}: {_format_state(session)}")


@command(
    "session new",
    arg("name", help="a unique name"),
    *SESSION_OPTIONS,
    arg("--prompt", metavar="TEXT", help="its first message, which starts its first run"),
    RUN_TIMEOUT,
    arg(
        "--pid",
        type=positive_number,
        metavar="PID",
        help="an external session's process, whose death ends it",
    ),
    arg("--lease", type=duration, help="it is unreachable after so long without a call"),
    flag("--notifier", help="let it send automated notices, as a CI job does"),
    KEY,
    example='moot session new reviewer --agent claude --prompt "Review the open branch"',
    takes_command=True,
    tool=ADDITIVE,
)
def new(cli: Cli, args: Args) -> None:
    """Make a session: headless with --agent or a command, or else external.

    It prints the session's token.
    """
    own = args.pick("name", "prompt", "pid", "notifier", "key")
    own |= args.pick("acp", "run_timeout", "host", "lease", "worktree")
    warning = run_options.missing_program_warning(cli)
    session = cli.write("session.new", **own, **run_options.run_params(cli))
    if why := session.get("unreachable"):
        cli.out.note(f"It gets no run yet: {why}. See `moot hosts`.")
    warn_of_budget(cli.out, session)
    if warning:
        cli.out.note(warning)
    shown = {name: session.get(name, "") for name in ("id", "name", "branch", "token")}
    cli.out.show(session, fields(shown))


@command.preapproved(
    "session list",
    arg("--state", choices=(*_LIVE_STATES, "ended"), help="only those in this state"),
    ALL_PROJECTS,
    example="moot session list",
    tool=READ_ONLY,
)
def list_sessions(cli: Cli, args: Args) -> None:
    """Show the tree of sessions.

    It also shows who waits on whom.
    """
    filters = {"state": args.state or "", "all_projects": args.all_projects}
    sessions = cli.call_for_all("session.list", "sessions", **filters)
    by_id = {s["id"]: s for s in sessions}
    rows: list[Row] = []
    for id, prefix in draw_tree({s["id"]: s["parent_id"] for s in sessions}):
        s = by_id[id]
        unread, waits = s.get("unread", ""), ", ".join(s.get("waiting_on", ()))
        rows.append((prefix + s["name"], _format_state(s), s["mode"], unread, waits, id[:8]))
    headings = ("SESSION", "STATE", "MODE", "UNREAD", "WAITS ON", "ID")
    empty = "No sessions. Make one with `moot session new NAME`."
    if args.state:
        empty = f"No session's state is {args.state}."
    brief = _format_brief_list(sessions, with_ended=args.state == "ended")
    cli.out.show({"sessions": sessions}, table(headings, rows, empty), brief=brief)


def _format_brief_list(sessions: Sequence[Json], *, with_ended: bool) -> str:
    lines = [
        f"{shell_word(s['name'])}: {_format_state(s)}"
        + (f", waits on {', '.join(s['waiting_on'])}" if s.get("waiting_on") else "")
        for s in sessions
        if with_ended or s["state"] != "ended"
    ]
    if ended := len(sessions) - len(lines):
        lines.append(f"Left out: {counted(ended, 'ended session')}.")
    return "\n".join(lines)


@command.preapproved(
    "session show", _SESSION_OR_SELF, example="moot session show api", tool=READ_ONLY
)
def show(cli: Cli, args: Args) -> None:
    """Show one session, with why it ended or why its wake failed."""
    session = cli.call("session.show", session=args.session)
    readable = {name: format_time(value) for name, value in session.items() if name.endswith("_at")}
    readable["command"] = " ".join(map(shell_word, session.get("command", ())))
    readable["waiting_on"] = ", ".join(session.get("waiting_on", ()))
    readable |= {name: spending_text(session.get(name)) for name in ("usage", "total_usage")}
    readable["lease"] = format_duration(session["lease"]) if "lease" in session else ""
    readable["over_budget"] = "yes" if session.get("over_budget") else ""
    readable["budget"] = budget_text(session.get("budget"))
    cli.out.show(session, fields(session | readable))


@command(
    "session budget", _SESSION, AMOUNT, example="moot session budget lead 20usd", tool=DESTRUCTIVE
)
def budget(cli: Cli, args: Args) -> None:
    """Set or raise the budget of a session with its descendants."""
    result = cli.write("session.budget", session=args.session, amount=args.amount)
    cli.out.show(result, budget_text(result["budget"]) or "It has no budget now.")


@command(
    "session logs",
    _SESSION,
    flag("-F", "--follow", help="go on as it writes more"),
    example="moot session logs reviewer -F",
    tool=READ_ONLY,
)
def logs(cli: Cli, args: Args) -> None:
    """Print the output of a session's runs."""
    offset = 0
    if cli.out.budget and not args.follow:
        _print_end_of_log(cli, cli.out.budget.room)
        return
    while not cli.out.was_cut:
        output = cli.call("session.logs", session=args.session, offset=offset, wait=args.follow)
        if skipped := output.get("skipped"):
            cli.out.note(f"{skipped:,} older bytes were dropped from the log.", skipped=skipped)
        if not output["text"]:
            return
        if args.json:
            cli.out.show(output, "")
        else:
            cli.out.text(output["text"].replace("\r\n", "\n"), end="")
        offset = output["offset"]


def _print_end_of_log(cli: Cli, room: int) -> None:
    """Print the log's last `room` characters, which say how the latest run went."""
    end, length, offset = "", 0, 0
    while (output := cli.call("session.logs", session=cli.args.session, offset=offset))["text"]:
        text = escape_controls(output["text"].replace("\r\n", "\n"))
        end, length, offset = (end + text)[-room:], length + len(text), output["offset"]
    if earlier := length - len(end):
        cli.out.note(f"Left out: {counted(earlier, 'earlier character')}.")
    cli.out.text(end, end="")


@command(
    "session set-state",
    _SESSION_OR_SELF,
    arg("state", choices=_LIVE_STATES, help="%(choices)s"),
    arg("--error", metavar="KIND", help="the model provider failed, so moot should retry"),
    example="moot session set-state awaiting --error rate-limit",
    tool=DESTRUCTIVE,
)
def set_state(cli: Cli, args: Args) -> None:
    """Report what a session is doing.

    `--error` reports a provider error.
    """
    _show_state(cli, cli.write("session.set_state", **args.pick("session", "state", "error")))


@command("session watch", _SESSION, example="moot session watch reviewer", tool=ADDITIVE)
def watch(cli: Cli, args: Args) -> None:
    """Get one message when a session next goes idle, needs input or ends."""
    session = cli.write("session.watch", session=args.session)
    told = "You get a message when it next goes idle, needs input or ends."
    cli.out.show(session, f"{session['name']}: {_format_state(session)}. {told}")


@command("session stop", _SESSION, example="moot session stop reviewer", tool=DESTRUCTIVE)
def stop(cli: Cli, args: Args) -> None:
    """End a session's run. Newer mail wakes it again."""
    _show_state(cli, cli.write("session.stop", session=args.session))


@command(
    "session kill",
    _SESSION,
    flag("--children", help="end all its descendants too"),
    example="moot session kill reviewer",
    tool=DESTRUCTIVE | IDEMPOTENT,
)
def kill(cli: Cli, args: Args) -> None:
    """End a session and its run. Its mail is kept.

    With `--children` its descendants end too.
    """
    _show_state(
        cli, cli.write("session.kill", session=args.session, children=args.children or None)
    )


@command(
    "session resume",
    _SESSION,
    optional("prompt", "a message to start it with"),
    example='moot session resume reviewer "Try again; the tests are fixed"',
    tool=ADDITIVE,
)
def resume(cli: Cli, args: Args) -> None:
    """Start a run of a session, even an ended one."""
    environment = run_options.environment_for_runs(cli)
    session = cli.write("session.resume", **args.pick("session", "prompt"), environment=environment)
    if session["mode"] == "external":
        cli.out.show(session, f"{session['name']} takes mail again. Its own program has to run it.")
    else:
        cli.out.show(session, f"Resumed {session['name']}.")


@command.preapproved(
    "session return",
    *body_arguments("text"),
    arg("--await", dest="stay", switch=True, help="stay awaiting, in place of finishing"),
    FAILED,
    KEY,
    example='moot session return "Done: three files changed"',
    tool=DESTRUCTIVE,
)
def return_(cli: Cli, args: Args) -> None:
    """From inside a session: hand in its result, and finish when the run exits."""
    text = read_body(args, "text", required=False)
    returned = cli.write("session.return", text=text, **args.pick("stay", "failed", "key"))
    cli.out.show(returned, with_warning(f"Returned to {returned['to']}.", returned))


@command(
    "session delete",
    _SESSION,
    arg("more", nargs="*", help="further sessions"),
    example="moot session delete reviewer",
    tool=DESTRUCTIVE | IDEMPOTENT,
)
def delete(cli: Cli, args: Args) -> int:
    """Remove ended sessions, with their inboxes and logs."""
    exit = ExitCode.DONE
    for session in dict.fromkeys([args.session, *args.more]):
        try:
            result = cli.write("session.delete", session=session)
        except MootError as error:
            if exit_code_for(error) != ExitCode.REFUSED:
                raise
            cli.out.error(error)  # One refusal does not stop the other deletions.
            exit = ExitCode.REFUSED
        else:
            cli.out.show({"deleted": session} | result, with_warning(f"Deleted {session}.", result))
    return exit
