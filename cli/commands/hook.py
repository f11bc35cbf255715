"""The command that the agents' hooks run. `main` has a shortcut to the same code."""

from ...actors.adapters import agents_with_hooks
from ..parser.arguments import arg, flag
from ..parser.command import command
from ..parser.context import Cli


@command(
    "hook",
    arg("agent", choices=agents_with_hooks(), help="%(choices)s"),
    flag("--pager", help="block until there is mail, then exit 2, which wakes Claude Code"),
    flag("--approvals", help="put a permission prompt to the operator, and wait for the verdict"),
    example="moot hook claude < event.json",
)
def hook(cli: Cli) -> None:
    """Handle one hook event of an agent CLI, given as JSON on standard input.

    `moot hooks install` makes the agent run this. It prints what the agent should be told.
    """
    from ..agents.hook import main

    flags = [f"--{name}" for name in ("pager", "approvals") if getattr(cli.args, name)]
    main([cli.args.agent, *flags])
