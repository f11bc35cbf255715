"""The flags for what a session or a queue runs, where, and with which environment."""

import os

from ...storage.errors import MootError
from ..output.printer import Json
from ..parser.arguments import arg, duration, flag, not_empty
from ..parser.context import Cli
from ..spawning.variable_rules import environment_to_hand_on

AMOUNT = arg("amount", help="the whole budget, with what is spent: 5usd, 2Mtok, both or none")
RUN_TIMEOUT = arg("--run-timeout", type=duration, help="end a run that takes longer")
ACP = flag("--acp", help="the command speaks the Agent Client Protocol")
WORKTREE = flag("--worktree", help="give it a git worktree, on the branch moot/NAME")
_HOST = arg(
    "--host", type=not_empty, metavar="NAME", help="run it on that machine; see `moot hosts`"
)
RUN_OPTIONS = (
    arg("--agent", metavar="PROFILE", help="run an agent profile, such as claude, codex or gemini"),
    arg("--title", metavar="T", help="a title for people; by default, the name"),
    arg("--parent", metavar="P", help="its parent; by default, you"),
    arg("--cwd", metavar="DIR", help="the folder of its runs; by default, this one"),
    arg("--env", repeatable=True, metavar="K=V", help="a variable for its runs; may be repeated"),
    arg("--budget", metavar="AMOUNT", help="start no run past it: 5usd, 2Mtok or 5usd,2Mtok"),
    arg(
        "--approvals", choices=("ask", "off"), help="ask: its permission prompts go to the operator"
    ),
)
SESSION_OPTIONS = (*RUN_OPTIONS, _HOST, ACP, WORKTREE)


def environment_for_runs(cli: Cli) -> Json | None:
    """Return the variables for runs to inherit, or None if the daemon is on another machine."""
    return None if cli.endpoint.url else environment_to_hand_on()


def run_params(cli: Cli, *, is_on_a_host: bool = False) -> Json:
    """Return the method parameters for the flags in `RUN_OPTIONS`."""
    args = cli.args
    given = args.pick("agent", "title", "parent", "env", "command", "budget", "approvals")
    if is_on_a_host or getattr(args, "host", None):
        if args.cwd and not os.path.isabs(args.cwd):
            raise MootError("invalid", "--cwd: With --host, give an absolute path on that machine.")
        return given | {"cwd": args.cwd}
    if not os.path.isdir(args.cwd or "."):
        raise MootError("invalid", f"--cwd: {args.cwd} is not a folder.")
    try:
        cwd = os.path.abspath(args.cwd or ".")
    except FileNotFoundError:
        raise MootError("invalid", "The current folder has been deleted. Give --cwd.") from None
    path = os.environ.get("PATH")
    return given | {"cwd": cwd, "path": path, "environment": environment_for_runs(cli)}


def profiles(cli: Cli) -> Json:
    """Return the agent profiles of this machine. A host has its own."""
    if not cli.endpoint.url:
        return cli.call("config.show")["config"]["agents"]
    from ...actors.config.settings import load_config

    return load_config(cli.endpoint.home.config).as_tables()["agents"]


def missing_program_warning(cli: Cli) -> str:
    """Return a warning if the program to run cannot be found, or else an empty string.

    Without it, the mistake would show only when the first run fails, perhaps at night.
    """
    from shutil import which

    args = cli.args
    if args.host or cli.endpoint.url or not (args.agent or args.command):
        return ""
    chosen = dict(pair.partition("=")[::2] for pair in args.env or ())
    known, names = profiles(cli) if args.agent else {}, (args.agent or "").split(",")
    commands = [known.get(name.strip(), {}).get("command") for name in names]
    for program, *_ in filter(None, [args.command, *commands]):
        path = os.path.join(args.cwd or "", program) if "/" in program else program
        if not which(path, path=chosen.get("PATH")):
            return f"Warning: {program} is not on the PATH or not executable, so no run can start."
    return ""
