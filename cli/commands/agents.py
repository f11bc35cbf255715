"""Commands that set up an agent CLI for moot."""

import signal

from ...actors.adapters import agents_with_hooks, full_adapter
from ...storage.errors import missing_extra
from ..hooks.primer import primer
from ..parser.arguments import arg, flag
from ..parser.command import command
from ..parser.context import Args, Cli
from .catalogue import all_commands

_AGENT = arg("agent", choices=agents_with_hooks(), help="%(choices)s")
_USER = flag("--user", help="your own settings, for every project, in place of this folder's")


@command("hooks install", _AGENT, _USER, example="moot hooks install claude")
def install(cli: Cli, args: Args) -> None:
    """Add moot's hooks to an agent's settings, and allow moot's messaging commands.

    From its next start, the agent is a session and gets its mail by itself.
    """
    from ..hooks import installing

    agent, user = args.agent, args.user
    changed = installing.install(agent, user=user)
    found = installing.inspect(agent, user=user)
    done = f"Installed moot's hooks in {found.path}. They work from the next start of {agent}."
    text = done if changed else f"moot's hooks are already in {found.path}."
    cli.out.show({"agent": agent, "path": found.path, "changed": changed}, text)
    if found.problem:
        cli.out.note(f"{found.problem} {found.remedy}")


@command("hooks remove", _AGENT, _USER, example="moot hooks remove claude --user")
def remove(cli: Cli, args: Args) -> None:
    """Take out of an agent's settings what `moot hooks install` put in."""
    from ..hooks import installing

    changed = installing.remove(args.agent, user=args.user)
    path = full_adapter(args.agent).settings_path(user=args.user)
    text = f"Removed moot's hooks from {path}." if changed else f"{path} has no hooks of moot's."
    cli.out.show({"agent": args.agent, "path": path, "changed": changed}, text)


@command.preapproved("primer", example="moot primer >> AGENTS.md")
def show_primer(cli: Cli, args: Args) -> None:
    """Print the short guide to moot that the hooks give an agent."""
    cli.out.json = args.json  # The primer is written for a model, so agent mode keeps it text.
    cli.out.show({"text": primer()}, primer())


@command(
    "hook",
    _AGENT,
    flag("--pager", help="block until there is mail, then exit 2, which wakes Claude Code"),
    flag("--approvals", help="put a permission prompt to the operator, and wait for the verdict"),
    example="moot hook claude < event.json",
)
def hook(cli: Cli, args: Args) -> None:
    """Handle one hook event of an agent CLI, given as JSON on standard input.

    `moot hooks install` makes the agent run this. It prints what the agent should be told.
    """
    from ..hooks.main import main

    flags = [f"--{name}" for name in ("pager", "approvals") if getattr(args, name)]
    main([args.agent, *flags])


@command("mcp", example="moot --as reviewer mcp")
def serve(cli: Cli, args: Args) -> None:
    """Serve moot's messaging commands as MCP tools, on standard input and output."""
    import trio

    try:
        from ..mcp.server import serve_tools
    except ImportError as error:
        raise missing_extra("`moot mcp`", "mcp") from error
    # The server's reads cannot be interrupted, and it has no state that a sudden end would lose.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(serve_tools, all_commands(), args)
