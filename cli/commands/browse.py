"""The terminal browser's command."""

import gc
import os

from ...storage.addresses import INBOX, OPERATOR
from ..parser.arguments import optional, usage_error
from ..parser.command import command
from ..parser.context import Cli


@command(
    "browse",
    optional("session", "whose conversation to open; by default, that of the latest message"),
    example="moot browse reviewer",
)
def browse(cli: Cli) -> None:
    """Watch sessions, direct messages, topics and rooms in the terminal. Marks nothing read."""
    if not (os.isatty(0) and os.isatty(1)):
        raise usage_error("The browser needs a terminal. In a script, use `moot msg list`.")
    me = cli.call("whoami")
    own = me["sender_id"] if me["sender_name"] else OPERATOR
    conversation = _named(cli, cli.args.session) if cli.args.session else _latest(cli, own)
    cli.close()

    gc.disable()  # loading urwid and Trio is most of the wait, and makes no garbage
    import trio

    from ..browser import app

    gc.freeze()
    gc.enable()
    trio.run(app.browse, cli.endpoint, conversation, own == OPERATOR)


def _named(cli: Cli, session: str) -> str:
    cli.call("msg.list", session=session, limit=1)  # which refuses one that is out of reach
    return OPERATOR if session == OPERATOR else cli.call("session.show", session=session)["id"]


def _latest(cli: Cli, own: str) -> str:
    inboxes = cli.call("msg.topics", prefix=INBOX, all_projects=True)["streams"]
    return next((inbox["name"].removeprefix(INBOX) for inbox in inboxes if inbox["total"]), own)
