"""Commands for rooms and their context."""

from collections.abc import Sequence

from ...actors.base.text import one_line, quoted, shell_word
from ...storage.addresses import OPERATOR, ROOM
from ...storage.errors import MootError
from ..output.printer import Json
from ..output.render import Row, format_time, table
from ..parser.arguments import ALL_PROJECTS, KEY, arg, flag, whole_number
from ..parser.bodies import body_arguments, read_body
from ..parser.command import ADDITIVE, DESTRUCTIVE, IDEMPOTENT, READ_ONLY, WAKES_NOBODY, command
from ..parser.context import Args, Cli
from .reading import FOLLOW, Reader
from .sending import META, THREAD, meta_params, store_message

_ROOM = arg("name", help="the room's name, in any case")
_WIDE = flag("--wide", help="cut nothing short")
_IF_REVISION = arg("--if-revision", type=whole_number, help="refuse unless it is at this revision")
_NAMES_LISTED = 10


@command.preapproved("rooms", _WIDE, ALL_PROJECTS, example="moot rooms --wide")
@command.preapproved("room list", _WIDE, ALL_PROJECTS, example="moot room list", tool=READ_ONLY)
def list_rooms(cli: Cli, args: Args) -> None:
    """List rooms."""
    result = cli.call("room.list", all_projects=args.all_projects)
    width = 0 if args.wide else 40
    rows: list[Row] = []
    for room in result["rooms"]:
        topic, members = one_line(room["topic"], width), one_line(", ".join(room["members"]), width)
        rows.append((room["name"], topic, members, room["unread"], room["revision"]))
    headings = ("ROOM", "TOPIC", "MEMBERS", "UNREAD", "REVISION")
    cli.out.show(result, table(headings, rows, "No rooms. Make one with `moot room create NAME`."))


@command.preapproved(
    "room create",
    arg("name", help="a name that no other room has, whatever its case"),
    arg("--topic", metavar="TEXT", help="what the room is for"),
    example='moot room create planning --topic "The login rewrite"',
    tool=ADDITIVE | IDEMPOTENT | WAKES_NOBODY,
)
def create(cli: Cli, args: Args) -> None:
    """Make a room."""
    room = cli.write("room.create", name=args.name, topic=args.topic)
    cli.out.show(room, f"Made the room {room['name']}.")


@command.preapproved(
    "room join",
    _ROOM,
    arg("--notify", choices=("all", "mentions", "mute"), help="what wakes you; by default, all"),
    example="moot room join planning --notify mentions",
    tool=ADDITIVE | IDEMPOTENT | WAKES_NOBODY,
)
def join(cli: Cli, args: Args) -> None:
    """Join a room, or change what in it wakes you."""
    room = cli.write("room.join", room=args.name, notify=args.notify)
    cli.out.show(room, f"You are in {room['name']}, with notify {room['notify']}.")


@command("room delete", _ROOM, example="moot room delete planning")
def delete(cli: Cli, args: Args) -> None:
    """Remove a room, with its posts and its context (operator only)."""
    cli.write("room.delete", room=args.name)
    cli.out.show({"deleted": args.name}, f"Deleted the room {args.name}.")


@command.preapproved(
    "room leave",
    _ROOM,
    example="moot room leave planning",
    tool=DESTRUCTIVE | IDEMPOTENT | WAKES_NOBODY,
)
def leave(cli: Cli, args: Args) -> None:
    """Leave a room."""
    cli.write("room.leave", room=args.name)
    cli.out.show({"left": args.name}, f"You have left {args.name}.")


@command.preapproved(
    "room post",
    _ROOM,
    *body_arguments(),
    THREAD,
    META,
    KEY,
    example='moot room post planning "@api the schema is final"',
    tool=ADDITIVE,
)
def post(cli: Cli, args: Args) -> None:
    """Post to a room, and wake the members who want it.

    You need not be a member.
    """
    content = {"body": read_body(args), "thread_id": args.thread or "", **meta_params(args)}
    posted = store_message(cli, "room.post", content, room=args.name)
    lines = [f"Posted #{posted['seq']}. Notified {_format_names(posted['woken']) or 'nobody'}."]
    if posted["unreached"]:
        lines.append(f"These mentions reached nobody: {_format_names(posted['unreached'])}.")
    cli.out.show(posted, "\n".join(lines) + _format_warning(posted))


def _format_names(names: Sequence[str]) -> str:
    others = len(names) - _NAMES_LISTED
    rest = f" and {others} more" if others > 0 else ""
    return one_line(", ".join(names[:_NAMES_LISTED])) + rest


def _format_warning(result: Json) -> str:
    return f"\nWarning: {result['warning']}" if "warning" in result else ""


@command.preapproved(
    "room read",
    _ROOM,
    flag("--since-cursor", help="only what you have not read (members only)"),
    flag("--no-advance", help="leave your cursor where it is"),
    FOLLOW,
    example="moot room read planning --since-cursor",
    tool=ADDITIVE | WAKES_NOBODY,
)
def read(cli: Cli, args: Args) -> None:
    """Print a room's posts. A member's cursor moves past them."""
    room = cli.call("room.show", room=args.name)
    if args.since_cursor and not room["notify"]:
        how = f"A session joins with `moot room join {shell_word(room['name'])}`."
        raise MootError("not-a-member", f"Only a member has a cursor. {how}")
    advance = bool(room["notify"]) and not args.no_advance
    reader = Reader(cli, [ROOM + room["name"]], {"all": not args.since_cursor}, ack=advance)
    if args.follow:
        reader.follow()
    else:
        reader.print_backlog()


@command.preapproved(
    "room context show",
    _ROOM,
    arg("--revision", type=whole_number, help="as it was at this revision"),
    example="moot room context show planning",
    tool=READ_ONLY,
)
def show_context(cli: Cli, args: Args) -> None:
    """Print a room's shared context."""
    context = cli.call("room.context.show", room=args.name, revision=args.revision)
    text = quoted(context["text"]) if context["text"] else "It is empty."
    heading = f"The context of {context['room']}, revision {context['revision']}:"
    cli.out.show(context, f"{heading}\n{text}")


def _change_context(cli: Cli, method: str, **change: str) -> None:
    revised = cli.write(method, room=cli.args.name, **cli.args.pick("if_revision", "key"), **change)
    sentence = f"The context of {revised['room']} is at revision {revised['revision']}."
    cli.out.show(revised, sentence + _format_warning(revised))


@command.preapproved(
    "room context append",
    _ROOM,
    *body_arguments("text"),
    _IF_REVISION,
    KEY,
    example='moot room context append planning "Decided: tokens expire after a day"',
    tool=ADDITIVE,
)
def append_context(cli: Cli, args: Args) -> None:
    """Add text to the context, on a new line."""
    _change_context(cli, "room.context.append", text=read_body(args, "text"))


@command.preapproved(
    "room context edit",
    _ROOM,
    arg("--search", required=True, metavar="OLD", help="literal text that occurs exactly once"),
    arg("--replace", required=True, metavar="NEW", help="what takes its place"),
    _IF_REVISION,
    KEY,
    example='moot room context edit planning --search "a day" --replace "an hour"',
    tool=DESTRUCTIVE,
)
def edit_context(cli: Cli, args: Args) -> None:
    """Replace one piece of the context.

    OLD is literal text, and has to occur exactly once.
    """
    _change_context(cli, "room.context.edit", search=args.search, replace=args.replace)


@command.preapproved(
    "room context history", _ROOM, example="moot room context history planning", tool=READ_ONLY
)
def context_history(cli: Cli, args: Args) -> None:
    """List who changed the context, and when."""
    revisions: list[Json] = []
    more = True
    while more:
        page = cli.call("room.context.history", room=args.name, offset=len(revisions))
        revisions, more = revisions + page["revisions"], page["more"]
    rows = [
        (r["revision"], r["author_name"] or OPERATOR, format_time(r["created_at"]))
        for r in revisions
    ]
    text = table(("REVISION", "AUTHOR", "TIME"), rows, "The context has never been changed.")
    cli.out.show({"room": args.name, "revisions": revisions}, text)
