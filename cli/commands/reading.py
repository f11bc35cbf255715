"""Commands that read topics and the inbox."""

from collections.abc import Sequence

from ...storage.addresses import INBOX
from ..output.render import format_time, table
from ..parser.arguments import (
    ALL_PROJECTS,
    TIMEOUT,
    arg,
    flag,
    not_empty,
    positive_number,
    usage_error,
    whole_number,
)
from ..parser.command import ADDITIVE, READ_ONLY, WAKES_NOBODY, command
from ..parser.context import Args, Cli
from .stream_reader import Reader

FOLLOW = flag("-F", "--follow", help="print the backlog, then go on until stopped")
_FROM_HELP = "only these senders; --wait waits for each"
_OPTIONS = (
    flag("-a", "--all", help="include messages that you have read"),
    flag("--ack", help="mark exactly the printed messages read"),
    arg("--thread", type=not_empty, metavar="ID", help="only this thread, with its first message"),
    flag("-w", "--wait", help="if nothing matches, block until something does"),
    arg("--from", dest="senders", repeatable=True, metavar="A,B", help=_FROM_HELP),
    arg("--count", type=positive_number, help="with --wait: until N messages match"),
    FOLLOW,
    TIMEOUT,
    arg("--limit", type=positive_number, help="print at most N messages"),
)


def _print_messages(cli: Cli, args: Args, topics: Sequence[str]) -> int | None:
    if args.count and not args.wait:
        raise usage_error("--count needs --wait.")
    senders = [name.strip() for names in args.senders or () for name in names.split(",")]
    filters = {"all": args.all, "thread_id": args.thread, "senders": senders}
    reader = Reader(cli, topics, filters, ack=args.ack, limit=args.limit)
    if args.wait and (failure := reader.wait(args.count or 1, barrier=bool(senders))):
        return failure
    if args.follow:
        reader.follow()
    elif not args.wait:
        reader.print_backlog()
    return None


@command(
    "msg sub",
    arg("-t", "--topic", required=True, repeatable=True, metavar="T", help="may be repeated"),
    *_OPTIONS,
    example="moot msg sub -t review/login/a41c --wait --from alice,bob --ack",
    tool=ADDITIVE | WAKES_NOBODY,
    preapproved=True,
)
def subscribe(cli: Cli, args: Args) -> int | None:
    """Print your unread messages in a topic.

    Repeat `--topic` to read several.
    """
    return _print_messages(cli, args, args.topic)


@command(
    "msg inbox",
    *_OPTIONS,
    example="moot msg inbox --wait --ack",
    tool=ADDITIVE | WAKES_NOBODY,
    preapproved=True,
)
def inbox(cli: Cli, args: Args) -> int | None:
    """Print the unread messages in your inbox."""
    return _print_messages(cli, args, [INBOX])


@command(
    "msg ack",
    arg("-t", "--topic", metavar="T", help="the topic to mark"),
    flag("--inbox", help="mark your inbox"),
    arg("--through", type=whole_number, metavar="SEQ", help="only up to this seq"),
    example="moot msg ack -t review/login/a41c --through 12",
    tool=ADDITIVE | WAKES_NOBODY,
    preapproved=True,
)
def ack(cli: Cli, args: Args) -> None:
    """Mark a topic or your inbox read.

    It marks everything, or only up to the seq in `--through`.
    """
    if args.inbox == (args.topic is not None):
        raise usage_error("Give exactly one of --topic and --inbox.")
    topic = INBOX if args.inbox else args.topic
    if args.inbox and cli.mail_claims:
        cli.mail_claims.keep_in_case_of_a_subagent()
    result = cli.write("msg.ack", topic=topic, through=args.through, all=args.through is None)
    cli.out.show(result, f"Marked read. Still unread: {result['unread']}.")


@command(
    "msg topics",
    arg("prefix", nargs="?", default="", help="only names that start with this"),
    flag("--system", help="include the daemon's own topics"),
    ALL_PROJECTS,
    example="moot msg topics review/",
    tool=READ_ONLY,
    preapproved=True,
)
def topics(cli: Cli, args: Args) -> None:
    """List topics, newest first.

    The unread count is your own, even for another session's inbox.
    """
    filters = args.pick("prefix", "system", "all_projects")
    streams = cli.call_for_all("msg.topics", "streams", **filters)
    streams.sort(key=lambda stream: stream["latest_id"], reverse=True)
    rows = [(s["name"], s["total"], s["unread"], format_time(s["latest_at"])) for s in streams]
    headings = ("TOPIC", "TOTAL", "UNREAD", "LATEST")
    cli.out.show({"streams": streams}, table(headings, rows, "No topics."))
