"""Commands that read topics and the inbox, and the `Reader` that prints a stream."""

from collections.abc import Sequence
from contextlib import closing

from ...actors.base.limits import MESSAGES_PER_RESULT
from ...actors.base.text import counted
from ...storage.addresses import INBOX
from ...storage.errors import MootError
from ..output.exits import ExitCode
from ..output.printer import Json
from ..output.render import brief_message_text, format_time, message_text, notice_text, table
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
from ..parser.context import Args, Cli, without_nones

_HOW_TO_GO_ON = "To go on, read again with --ack, or in a room with --since-cursor."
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


class Reader:
    """Prints the messages of some topics, and keeps a cursor in each.

    `filters` are the parameters that `msg.read`, `msg.wait` and `msg.subscribe` share.
    """

    def __init__(
        self, cli: Cli, topics: Sequence[str], filters: Json, *, ack: bool, limit: int | None = None
    ) -> None:
        self._cli = cli
        self._filters = filters
        self._cursors = {topic: self._first_cursor(topic) for topic in topics}
        self._ack = ack
        self._limit = limit
        self._printed = 0
        self._is_out_of_room = False
        if ack:
            cli.limit_output_to_agent()

    def print_backlog(self) -> None:
        for topic in self._cursors:
            while not self._is_full and self._print_page(topic):
                pass

    def wait(self, count: int = 1, *, barrier: bool = False) -> int:
        """Block until `count` messages match, print them, and return the exit code."""
        before = self._printed
        # Another reader may take the messages first.
        while self._printed == before and not self._is_full:
            wanted = {"topics": list(self._cursors), "after": self._cursors, **self._filters}
            until = {"count": count, "barrier": barrier, "timeout": self._cli.time_left}
            arrival = self._cli.call("msg.wait", **wanted, **until, in_turn=self._cli.in_turn)
            if arrival["status"] != "arrived":
                return self._report_failed_wait(arrival)
            self.print_backlog()
        return ExitCode.DONE

    def follow(self) -> None:
        """Print the backlog, and then each new message until the limit or the timeout."""
        self.print_backlog()
        if self._is_full:
            return
        params = without_nones(self._filters | {"in_turn": self._cli.in_turn})
        try:
            with closing(self._cli.connect().follow(self._cursors, params)) as batches:
                for topic, batch in batches:
                    self._cli.last_call_wrote = False
                    self._show(topic, batch | {"messages": batch["messages"][: self._remaining]})
                    if self._is_full:
                        return
        except MootError as error:
            raise _timed_out(()) if error.code == "timeout" else error from None

    def _first_cursor(self, topic: str) -> int:
        """Return the last seq that this call of the agent's shell has printed already, or 0."""
        if self._filters["all"] or not (claims := self._cli.mail_claims):
            return 0
        return claims.last_seq_printed(self._cli.shell_call_id, self._query_key(topic))

    def _query_key(self, topic: str) -> str:
        """Return a key that is the same for each read of a topic with these filters."""
        return repr((topic, self._filters))

    @property
    def _is_full(self) -> bool:
        is_at_limit = self._limit is not None and self._printed >= self._limit
        return is_at_limit or self._is_out_of_room

    @property
    def _remaining(self) -> int | None:
        """The most messages to fetch next under `--limit`, or None if there is no limit."""
        return min(MESSAGES_PER_RESULT, self._limit - self._printed) if self._limit else None

    def _report_failed_wait(self, arrival: Json) -> int:
        """Print the backlog, leaving it unread. Then raise a timeout, or show the notice."""
        self._ack = False
        self.print_backlog()
        if arrival["status"] == "timeout":
            raise _timed_out(arrival.get("missing", ()))
        failure = {"notice": arrival["notice"], "missing": arrival["missing"]}
        self._cli.out.show(failure, notice_text(arrival["notice"]))
        return ExitCode.NOTICE

    def _print_page(self, topic: str) -> bool:
        """Print the topic's next page, and return whether there is more."""
        after, limit = self._cursors[topic], self._remaining
        batch = self._cli.call("msg.read", topic=topic, after=after, limit=limit, **self._filters)
        self._show(topic, batch)
        return batch["more"]

    def _show(self, topic: str, batch: Json) -> None:
        """Print a batch, mark it read if that was asked for, and move the cursor past it."""
        cli = self._cli
        if missed := batch.get("missed"):
            where = "your inbox" if topic == INBOX else topic
            gap = f"Retention removed {counted(missed, 'unread message')} of {where}."
            cli.out.note(gap, topic=topic, missed=missed)
        texts = self._print(batch)
        if self._ack and texts:
            self._mark(topic, batch, texts)
        elif self._ack and missed:
            cli.write("msg.ack", topic=topic, through=batch["pruned_through"])
        self._printed += len(texts)
        self._cursors[topic] = batch["cursor"]

    def _print(self, batch: Json) -> list[str]:
        """Print a batch's messages, up to the first that --brief or the agent has no room for."""
        out, messages = self._cli.out, batch["messages"]
        render = brief_message_text if out.budget else message_text
        fitting = out.how_many_fit(messages, render)
        texts = out.show_all(messages[:fitting], render)
        if rest := len(messages) - fitting:
            self._is_out_of_room = True
            how_many = ("At least " if batch["more"] else "") + counted(rest, "more message")
            out.note(f"{how_many} did not fit, and nothing of that was marked. {_HOW_TO_GO_ON}")
        return texts

    def _mark(self, topic: str, batch: Json, texts: Sequence[str]) -> None:
        """Mark each printed message by itself, since an agent may show its model only some."""
        seqs = [message["seq"] for message in batch["messages"][: len(texts)]]
        mark = {"topic": topic, "through": batch.get("pruned_through", 0)}
        shown = [(text, mark | {"seqs": [seq]}) for text, seq in zip(texts, seqs, strict=True)]
        receipt = [{"stream": batch["messages"][0]["stream"], "seqs": seqs}]
        self._cli.mark_shown(shown, receipt, self._query_key(topic))


def _timed_out(missing: Sequence[str]) -> MootError:
    waiting_for = f" Still missing: {', '.join(missing)}." if missing else ""
    return MootError("timeout", f"Timed out.{waiting_for} Run it again to wait some more.")


def _print_messages(cli: Cli, args: Args, topics: Sequence[str]) -> int | None:
    """Read, wait for or follow `topics`. Return an exit code only if the wait fails."""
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


@command.preapproved(
    "msg sub",
    arg("-t", "--topic", required=True, repeatable=True, metavar="T", help="may be repeated"),
    *_OPTIONS,
    example="moot msg sub -t review/login/a41c --wait --from alice,bob --ack",
    tool=ADDITIVE | WAKES_NOBODY,
)
def subscribe(cli: Cli, args: Args) -> int | None:
    """Print your unread messages in a topic.

    Repeat `--topic` to read several.
    """
    return _print_messages(cli, args, args.topic)


@command.preapproved(
    "msg inbox", *_OPTIONS, example="moot msg inbox --wait --ack", tool=ADDITIVE | WAKES_NOBODY
)
def inbox(cli: Cli, args: Args) -> int | None:
    """Print the unread messages in your inbox."""
    return _print_messages(cli, args, [INBOX])


@command.preapproved(
    "msg ack",
    arg("-t", "--topic", metavar="T", help="the topic to mark"),
    flag("--inbox", help="mark your inbox"),
    arg("--through", type=whole_number, metavar="SEQ", help="only up to this seq"),
    example="moot msg ack -t review/login/a41c --through 12",
    tool=ADDITIVE | WAKES_NOBODY,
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


@command.preapproved(
    "msg topics",
    arg("prefix", nargs="?", default="", help="only names that start with this"),
    flag("--system", help="include the daemon's own topics"),
    ALL_PROJECTS,
    example="moot msg topics review/",
    tool=READ_ONLY,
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
