"""The MCP server's command."""

import signal

from ...storage.errors import missing_extra
from ..parser.command import command
from ..parser.context import Cli
from .catalogue import all_commands


@command("mcp", example="moot --as reviewer mcp")
def serve(cli: Cli) -> None:
    """Serve moot's messaging commands as MCP tools, on standard input and output."""
    import trio

    try:
        from ..mcp.server import serve_tools
    except ImportError as error:
        raise missing_extra("`moot mcp`", "mcp") from error
    # Its reads cannot be interrupted, and it holds nothing that a sudden end would lose.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    trio.run(serve_tools, all_commands(), cli.args)
