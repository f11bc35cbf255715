"""Commands that put an agent in a terminal."""

import os
import re

from ...actors.base.text import shell_word
from ...storage.errors import MootError
from ..output.printer import Json
from ..parser.arguments import arg, flag, usage_error
from ..parser.command import command
from ..parser.context import Args, Cli
from .run_options import RUN_OPTIONS, WORKTREE, profiles, run_params


@command(
    "run",
    arg("--name", metavar="N", help="its name; an earlier interactive session is taken up again"),
    *RUN_OPTIONS,
    WORKTREE,
    arg("--prompt", metavar="TEXT", help="its first message, which gives it its first turn"),
    flag("--detach", help="run it in the background, in tmux; `moot attach` shows it"),
    example="moot run --name api -- claude",
    takes_command=True,
)
def run(cli: Cli, args: Args) -> int | None:
    """Run an agent in this terminal, and wake it when it has mail.

    A line that you have not sent is left alone. Press ctrl+b then m to browse the messages,
    ctrl+b then d to detach, and ctrl+b twice to send that key to the agent.
    It runs `--agent PROFILE` or `-- COMMAND...`, and exits with that program's code.
    """
    from ..runners.terminal.opening import run_detached, run_here
    from ..runners.terminal.tmux import find_tmux

    if not args.detach:
        _require_a_terminal("Use --detach, or `moot session new` for a headless run.")
        if args.approvals == "ask":
            cli.out.note("moot: --approvals is for detached runs. This one asks in this terminal.")
        return run_here(cli, _checked_params(cli))
    find_tmux()
    session = run_detached(cli, _checked_params(cli))
    name = session["name"]
    how = f"runs in the background. See it with `moot attach {shell_word(name)}`"
    cli.out.show(session, f"{name} {'has finished' if session['reason'] else how}.")
    return None


@command(
    "attach", arg("session", help="a session's id, name or id prefix"), example="moot attach api"
)
def attach(cli: Cli, args: Args) -> None:
    """Show a detached run in this terminal. A stopped one is resumed.

    Press ctrl+b then d to leave it running and come back here.
    """
    from ..runners.terminal import tmux
    from ..runners.terminal.opening import spec_to_attach

    if not (cli.endpoint.is_operator or cli.call("whoami")["role"] in ("operator", "host")):
        raise MootError("forbidden", "Only the operator may attach to a terminal.")
    session = cli.call("session.show", session=args.session)
    name, word = session["name"], shell_word(session["name"])
    if session["mode"] != "interactive":
        why = f"{name} is {session['mode']}, and has no terminal."
        raise MootError("not-interactive", f"{why} Use `moot session logs {word}`.")
    if session["state"] == "ended":
        why = f"{name} has ended ({session['reason']})."
        raise MootError("session-ended", f"{why} Use `moot session resume {word}` first.")
    _require_a_terminal(f"Use `moot session logs {word}` to see its output.")
    tmux.find_tmux()
    server = spec_to_attach(cli, session).tmux
    if not server:
        how = f"To move it here, use `moot session stop {word}` and attach again."
        raise MootError("not-detached", f"{name} runs in another terminal. {how}")
    tmux.attach(server)


def _terminal_params(cli: Cli) -> Json:
    """Return the parameters of `run.open`. A session without a name gets its program's."""
    args = cli.args
    params = run_params(cli) | {"prompt": args.prompt, "worktree": args.worktree}
    if not (args.agent or args.command):
        if not (args.name and _has_had_a_terminal(cli, args.name)):
            raise usage_error("Say what to run, as in `moot run -- claude`.")
    elif len(args.command) == 1 and not args.agent and args.command[0] in profiles(cli):
        params |= {"agent": args.command[0], "command": None}
    if args.name is not None:
        return params | {"name": args.name}
    program = os.path.basename(args.agent or args.command[0])
    return params | {"name": "-".join(re.findall(r"\w+", program))[:64] or "run", "unique": True}


def _has_had_a_terminal(cli: Cli, name: str) -> bool:
    """Return whether the session called `name` is an interactive one."""
    if cli.endpoint.has_named_token:  # A named token may not list sessions.
        return cli.call("session.show", session=name)["mode"] == "interactive"
    known = cli.call_for_all("session.list", "sessions", all_projects=True)
    return any((s["name"], s["mode"]) == (name, "interactive") for s in known)


def _checked_params(cli: Cli) -> Json:
    """Return the run's parameters, and warn of whatever keeps moot from working with its agent."""
    from ..hooks.preflight import find_problems

    params = _terminal_params(cli)
    command = params["command"] or profiles(cli).get(params["agent"], {}).get("interactive", ())
    for problem, remedy in find_problems(command, cli.endpoint.home):
        cli.out.note(f"moot: {problem} {remedy}")
    return params


def _require_a_terminal(otherwise: str) -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise MootError("no-terminal", f"This needs a terminal for input and output. {otherwise}")
