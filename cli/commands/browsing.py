"""Commands that open the terminal browser and the web app."""

import gc
import os
import sys

from ...actors.base.home import Home, write_atomically
from ...storage.addresses import INBOX, OPERATOR
from ..parser.arguments import arg, flag, optional, usage_error
from ..parser.command import command
from ..parser.context import Args, Cli


@command(
    "browse",
    optional("session", "whose conversation to open; by default, that of the latest message"),
    example="moot browse reviewer",
)
def browse(cli: Cli, args: Args) -> None:
    """Watch sessions, direct messages, topics and rooms in the terminal. Marks nothing read."""
    if not (os.isatty(0) and os.isatty(1)):
        raise usage_error("The browser needs a terminal. In a script, use `moot msg list`.")
    me = cli.call("whoami")
    own = me["sender_id"] if me["sender_name"] else OPERATOR
    conversation = _choose_conversation(cli, args.session, own)
    cli.close()

    gc.disable()  # Loading urwid and Trio is most of the wait, and makes no garbage.
    import trio

    from ..browser import app

    gc.freeze()
    gc.enable()
    trio.run(app.browse, cli.endpoint, conversation, own == OPERATOR)


def _choose_conversation(cli: Cli, session: str | None, own: str) -> str:
    """Return the id of the named session, or else of the latest message's recipient, or `own`."""
    if session:
        cli.call("msg.list", session=session, limit=1)  # This fails if the caller has no access.
        return OPERATOR if session == OPERATOR else cli.call("session.show", session=session)["id"]
    inboxes = cli.call("msg.topics", prefix=INBOX, all_projects=True)["streams"]
    return next((inbox["name"].removeprefix(INBOX) for inbox in inboxes if inbox["total"]), own)


@command(
    "web",
    flag("--no-open", help="only print the link"),
    arg("--origin", metavar="URL", help="print a link for this entry of [gateway] origins"),
    flag("--read-only", help="only print a link for a viewer, who can change nothing"),
    flag("--revoke", help="sign every browser out, and print no link"),
    example="moot web",
)
def web(cli: Cli, args: Args) -> None:
    """Print and open a one-time link to the web app.

    The browser that opens the link stays signed in, as the operator or as a viewer.
    """
    if args.revoke:
        if args.origin or args.read_only:
            raise usage_error("--revoke signs out every browser. Drop --origin and --read-only.")
        cli.call("web.revoke")
        cli.out.show({"revoked": True}, "Every browser is signed out.")
        return
    gateway = cli.connect().gateway
    remote = f"{'https' if gateway.secure else 'http'}://{gateway.host_header}"
    origin = args.origin or (remote if cli.endpoint.url else None)
    link = cli.call("web.link", origin=origin, read_only=args.read_only or None)
    cli.out.show(link, link["url"])
    if not cli.out.json:
        cli.out.note(f"This link signs in one browser, within {link['expires_in'] // 60} minutes.")
    if not (args.no_open or args.origin or args.read_only) and _has_a_screen():
        _open_in_browser(cli.endpoint.home, link["url"])


def _has_a_screen() -> bool:
    """Return whether there is a display. A text browser cannot run the app."""
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform == "darwin" or any(map(os.environ.get, variables))


def _open_in_browser(home: Home, url: str) -> None:
    """Open the link through a private file, because any user can read a command line."""
    import webbrowser
    from html import escape
    from pathlib import Path

    home.create()
    page = home.file("open.html")
    write_atomically(page, f'<meta http-equiv="refresh" content="0; url={escape(url)}">\n')
    webbrowser.open(Path(page).as_uri())
