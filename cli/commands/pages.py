"""Commands that show the Page, at once or when there is a reason to wake."""

from ...storage.errors import MootError
from ..output.printer import Json
from ..parser.arguments import TIMEOUT, flag, optional
from ..parser.command import ADDITIVE, WAKES_NOBODY, command
from ..parser.context import Args, Cli


def _show_page(cli: Cli, page: Json) -> None:
    """Print the Page, and mark its mail as shown."""
    cli.out.json = cli.args.json  # The Page is written for a model, so agent mode keeps it text.
    [text] = cli.out.show_all([page], lambda _: page["text"])
    if receipt := page["receipt"]:
        cli.mark_shown([(text, {"receipt": receipt})], receipt)


@command.preapproved(
    "page",
    optional("session", "another session's Page, which marks nothing"),
    flag("--no-advance", help="mark nothing"),
    example="moot page",
    tool=ADDITIVE | WAKES_NOBODY,
)
def page(cli: Cli, args: Args) -> None:
    """Show what you have to know now: notices, requests, messages and rooms.

    `moot page arm` blocks until there is something to show.
    """
    _show_page(cli, cli.call("page.read", session=args.session, peek=args.no_advance))


@command.preapproved(
    "page arm", TIMEOUT, example="moot page arm --timeout 1h", tool=ADDITIVE | WAKES_NOBODY
)
def arm(cli: Cli, args: Args) -> None:
    """Block until there is a reason to wake, then print the Page."""
    page = cli.call("page.arm", timeout=cli.time_left, in_turn=cli.in_turn)
    if page["status"] == "timeout":
        raise MootError("timeout", "Timed out with nothing to wake for. Arm the pager again.")
    if page["status"] == "ended":
        raise MootError("session-over", "This session has ended, so nothing will wake it.")
    if page["status"] == "retired":
        cli.out.note("A newer pager has taken over. There is no need to arm another.")
    else:
        _show_page(cli, page)
