"""Commands that write a message."""

from contextlib import suppress

from ...actors.base.text import counted, lines_of, one_line
from ...gateway.client.variables import is_read_by_a_model
from ...storage.errors import MootError
from ..output.printer import Json
from ..output.render import delivery_text, format_time, message_text, table, with_warning
from ..parser.arguments import KEY, arg, duration, flag, optional, usage_error
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, DESTRUCTIVE, WAKES_NOBODY, command
from ..parser.context import Args, Cli

THREAD = arg("--thread", metavar="ID", help="the thread that it belongs to")
FAILED = flag("--failed", help="it could not be done, and the text says why")
META = arg("--meta", repeatable=True, metavar="K=V", help="for programs, beside the body")
QUIET = flag("-q", "--quiet", help="store it unread, and wake nobody")
REVIVE = flag("--revive", help="if the target has ended, start it again")
# A model would pay a second time for a long body that it has just written.
_ECHOED_CHARACTERS, _ECHOED_START = 1000, 200
_OPTIONS = (
    THREAD,
    arg("--reply-to", metavar="TOPIC", help="where answers should go"),
    flag("--no-reply", help="say that no reply is expected"),
    META,
    KEY,
)


def _message_params(args: Args) -> Json:
    return {
        "body": read_body(args),
        "thread_id": args.thread or "",
        "reply_to": args.reply_to or "",
        **({"no_reply": True} if args.no_reply else {}),
        **meta_params(args),
    }


def meta_params(args: Args) -> Json:
    """Return the `meta` parameter for the `--meta` flags, or no parameter if there are none."""
    meta: dict[str, str] = {}
    for pair in args.meta or ():
        key, equals, value = pair.partition("=")
        if not equals or meta.setdefault(key, value) != value:
            raise usage_error(f"--meta takes KEY=VALUE, and each key once: {one_line(pair, 80)}")
    return {"meta": meta} if meta else {}


def store_message(cli: Cli, method: str, content: Json, **params: object) -> Json:
    """Write a message and return it whole, adding the fields that the daemon does not echo."""
    result, who = cli.write_and_identify(method, key=cli.args.key, **content, **params)
    sender = {name: who[name] for name in ("sender_id", "sender_name")}
    message = {"thread_id": "", "reply_to": ""} | sender | content
    if cli.args.key and not message["sender_name"]:  # The first attempt had another pid.
        with suppress(MootError):
            message = cli.call("msg.show", id=result["id"])
    if len(message["body"]) > _ECHOED_CHARACTERS and not cli.args.json and is_read_by_a_model():
        message |= {"body": message["body"][:_ECHOED_START], "body_cut": True}
    return result | message


@command.preapproved(
    "msg pub",
    arg("-t", "--topic", required=True, metavar="T", help="a path such as review/login/a41c"),
    *body_arguments(),
    flag("--lines", help="make a message of each line that has text, all or none"),
    *_OPTIONS,
    example='moot msg pub -t review/login/a41c "Two findings, both minor"',
    tool=ADDITIVE | WAKES_NOBODY,
)
def publish(cli: Cli, args: Args) -> None:
    """Publish to a topic. Wakes nobody.

    `--lines` makes a message of each line that has text, trimmed: up to 10,000, all or none.
    """
    content = _message_params(args)
    if not args.lines:
        stored = store_message(cli, "msg.pub", content, topic=args.topic)
        cli.out.show(stored, message_text, brief=f"Published #{stored['seq']} as {stored['id']}.")
        return
    if not (bodies := lines_of(content.pop("body"))):
        raise MootError("invalid", "No line has any text.")
    done = cli.write("msg.pub_many", topic=args.topic, bodies=bodies, key=args.key, **content)
    seqs = f"#{done['first']['seq']} to #{done['last']['seq']}"
    cli.out.show(done, f"Published {counted(done['count'], 'message')}, {seqs}.")


@command.preapproved(
    "msg send",
    optional("target", "a session's id, name or id prefix, or `operator`"),
    *body_arguments(),
    flag("--parent", help="send to your parent, in place of a target"),
    flag("--children", help="send to all your descendants, in place of a target"),
    *_OPTIONS,
    QUIET,
    REVIVE,
    arg("--in", dest="delay", type=duration, help="deliver it after this long"),
    arg("--at", metavar="TIME", help="deliver it at 07:30, or 2031-05-04 07:30"),
    flag("--wake", help="changes nothing: a message wakes unless it is --quiet"),
    example='moot msg send reviewer "The branch is ready"',
    tool=ADDITIVE,
)
def send(cli: Cli, args: Args) -> None:
    """Write to a session's inbox, and wake it.

    `--parent` or `--children` (all descendants) replaces TARGET. `--wake` changes nothing.
    """
    relatives = args.parent + args.children
    if relatives > 1 or (relatives and args.body is not None) or not (relatives or args.target):
        raise usage_error("Give exactly one of TARGET, --parent and --children.")
    if relatives:
        args.body = args.target
    content, waking = _message_params(args), {"quiet": args.quiet, "revive": args.revive}
    if args.delay is not None or args.at is not None:
        _send_later(cli, args, content | waking)
    elif args.children:
        sent = cli.write("msg.send_children", key=args.key, **content, **waking)
        cli.out.show(sent, "\n".join(delivery_text(d["name"], d) for d in sent["deliveries"]))
    else:
        method, to = ("msg.send_parent", None) if args.parent else ("msg.send", args.target)
        sent = store_message(cli, method, content, to=to, **waking)
        delivery = delivery_text(to or "Your parent", sent["delivery"])
        cli.out.show(sent, lambda m: f"{message_text(m)}\n{delivery}", brief=f"Sent. {delivery}")


def _send_later(cli: Cli, args: Args, params: Json) -> None:
    """Schedule a message for the time that --in or --at gives, and print when it is due."""
    from ..parser.times import parse_time  # A plain send must not import `datetime`.

    if args.children or (args.delay is not None and args.at is not None):
        raise usage_error("Give only one of --in, --at and --children.")
    to = args.target
    if args.parent and not (to := cli.call("session.show")["parent_id"]):
        raise MootError("no-parent", "You have no parent. Name a target, such as operator.")
    at = None if args.at is None else parse_time(args.at)
    stored = cli.write("msg.schedule", to=to, delay=args.delay, at=at, key=args.key, **params)
    due = f"{stored['id']}: {stored['to']} gets it at {format_time(stored['due_at'])}."
    cli.out.show(stored, with_warning(due, stored))


@command.preapproved(
    "msg scheduled",
    arg("--cancel", metavar="ID", help="withdraw one"),
    example="moot msg scheduled",
    tool=DESTRUCTIVE,
)
def scheduled(cli: Cli, args: Args) -> None:
    """List your messages that are not due yet, or withdraw one."""
    if (id := args.cancel) is not None:
        cli.write("msg.unschedule", id=id)
        cli.out.show({"id": id, "status": "cancelled"}, f"Withdrew {id}.")
        return
    messages = sorted(cli.call_for_all("msg.scheduled", "scheduled"), key=lambda m: m["due_at"])
    rows = [(m["id"], format_time(m["due_at"]), m["to"], one_line(m["body"], 60)) for m in messages]
    text = table(("ID", "DUE", "TO", "TEXT"), rows, "Nothing is scheduled.")
    cli.out.show({"scheduled": messages}, text)


@command(
    "interrupt",
    arg("session", help="yourself or a descendant"),
    *body_arguments("text"),
    KEY,
    example='moot interrupt builder "Stop: the spec has changed"',
    tool=DESTRUCTIVE,
)
def interrupt(cli: Cli, args: Args) -> None:
    """Make a session drop what it is doing and read a message."""
    content = {"body": read_body(args, "text")}
    sent = store_message(cli, "session.interrupt", content, session=args.session)
    cli.out.show(sent, delivery_text(args.session, sent["delivery"]))
