"""Commands that list, show and search past messages. None marks anything read."""

from collections.abc import Sequence

from ...actors.base.fast_imports import json
from ...actors.base.limits import SESSIONS_PER_RESULT
from ...actors.base.text import counted, escape_controls_in_json, one_line, quoted
from ...storage.addresses import INBOX
from ..output.printer import Json
from ..output.render import format_time, message_text, sender_of
from ..parser.arguments import (
    ALL_PROJECTS,
    arg,
    duration,
    flag,
    optional,
    positive_number,
    usage_error,
)
from ..parser.command import READ_ONLY, command
from ..parser.context import Args, Cli

_BEFORE = arg("--before", metavar="ID", help="only messages older than this one")
_EXCERPT = 100
_PART_BYTES = 7000  # With its header, a part fits in what any agent shows of a tool's output.


@command.preapproved(
    "msg list",
    optional("target", "a session; by default, you"),
    flag("--wide", help="print whole bodies"),
    arg("--limit", type=positive_number, help="the newest N messages"),
    _BEFORE,
    example="moot msg list reviewer --limit 20",
    tool=READ_ONLY,
)
def conversation(cli: Cli, args: Args) -> None:
    """Show a session's conversation: what it received and what it sent.

    It shows each message's read state, and marks nothing.
    """
    page = cli.call("msg.list", session=args.target, limit=args.limit, before=args.before)
    entries: list[Json] = page["messages"]
    limit: int = page["limit"]
    while page["more"] and len(entries) < limit:
        rest = limit - len(entries)
        page = cli.call("msg.list", session=args.target, limit=rest, before=entries[0]["id"])
        entries = page["messages"] + entries
    if cli.out.json:
        cli.out.show_all(entries, str)
    else:
        lines = [_format_entry(entry, wide=args.wide) for entry in _pair_answers(entries)]
        cli.out.text("\n".join(lines) or "No direct messages.")
    if page["more"]:
        cli.out.note(f"There are older messages: add --before {entries[0]['id']}")


def _pair_answers(entries: Sequence[Json]) -> list[Json]:
    """Sort the messages by age, but put each answer right after its request."""
    asked = {e["request_id"]: e["id"] for e in entries if e.get("kind") == "request"}

    def sort_key(entry: Json) -> str:
        is_answer = entry.get("kind") == "answer"
        return asked.get(entry["request_id"], entry["id"]) if is_answer else entry["id"]

    return sorted(entries, key=sort_key)


def _format_entry(entry: Json, *, wide: bool) -> str:
    facts = [format_time(entry["created_at"]), f"{sender_of(entry)} -> {entry['recipient_name']}"]
    facts.append("read" if entry["read"] else "unread")
    if entry.get("kind") == "request":
        facts.append(f"request {entry['request_id']} ({entry.get('request_status', 'closed')})")
    elif entry.get("kind") == "answer":
        facts.append(f"answer to {entry['request_id']}")
    body = entry["body"] if wide else one_line(entry["body"].rstrip("\n"), _EXCERPT)
    return f"{'  '.join([*facts, entry['id']])}\n{quoted(body)}"


@command.preapproved(
    "msg show",
    arg("id", help="a message id"),
    flag("--raw", help="print only its body, exactly, for a pipe or a file"),
    arg("--part", type=positive_number, help="only part N of a long body"),
    example="moot msg show msg_1a54f0c2a9e00001",
    tool=READ_ONLY,
)
def show(cli: Cli, args: Args) -> None:
    """Print one message whole.

    `--raw` prints exactly its body, though a terminal still gets control characters as text.
    `--part N` prints one part of a long body, in a size that every agent shows whole.
    """
    message = cli.call("msg.show", id=args.id)
    number: int | None = args.part
    if number:
        parts = _split_body(message["body"])
        if number > len(parts):
            raise usage_error(f"--part: This message has {counted(len(parts), 'part')}.")
        message["body"] = parts[number - 1]
        cli.out.note(f"Part {number} of {len(parts)}.", part=number, parts=len(parts))
    if args.raw:
        cli.out.raw(message["body"])
    else:
        cli.out.show(message, message_text)
    if not (number or args.raw) and cli.out.is_too_long:
        cli.out.note("If the agent has cut this, read it in parts with --part 1, 2 and so on.")


def _split_body(body: str) -> list[str]:
    """Split a body so that each part stays short, even when it is quoted or in JSON."""
    parts: list[str] = []
    start = 0
    while start < len(body) or not parts:
        part = body[start : start + _PART_BYTES]
        while (size := _printed_size(part)) > _PART_BYTES:
            part = part[: len(part) * _PART_BYTES // size]
        parts.append(part)
        start += len(part)
    return parts


def _printed_size(text: str) -> int:
    as_json = escape_controls_in_json(json.dumps(text, ensure_ascii=False))
    return max(len(quoted(text).encode()), len(as_json.encode()))


@command.preapproved(
    "msg search",
    arg("words", nargs="+", help="a message must have all of them, in any case"),
    arg("--topic", metavar="PREFIX", help="only streams whose names start with this"),
    arg("--from", dest="sender", metavar="S", help="only this sender"),
    arg("--since", type=duration, help="only the last D, such as 2h"),
    arg("--limit", type=positive_number, help="at most N results; by default, 50"),
    _BEFORE,
    ALL_PROJECTS,
    example="moot msg search migration rollback --since 7d",
    tool=READ_ONLY,
)
def search(cli: Cli, args: Args) -> None:
    """Find messages that you may read, newest first."""
    filters = args.pick("topic", "sender", "since", "limit", "before", "all_projects")
    found = cli.call("msg.search", words=" ".join(args.words), **filters)
    hits = found["messages"]
    labels = {} if cli.out.json else _stream_labels(cli, {hit["stream"] for hit in hits})
    cli.out.show_all(hits, lambda hit: message_text(hit, found_in=labels[hit["stream"]]))
    if found["more"]:
        cli.out.note(f"There are older matches: add --before {hits[-1]['id']}")
    elif not hits and not cli.out.json:
        cli.out.note("Nothing matches.")
    if found["indexing"]:
        cli.out.note("The newest messages are still being indexed, and were not searched.")


def _stream_labels(cli: Cli, streams: set[str]) -> dict[str, str]:
    """Return a label for each stream. An inbox gets its owner's name in place of the id."""
    labels = {stream: stream for stream in streams}
    owners = [stream.removeprefix(INBOX) for stream in streams if stream.startswith(INBOX)]
    for start in range(0, len(owners), SESSIONS_PER_RESULT):
        ids = owners[start : start + SESSIONS_PER_RESULT]
        listed = cli.call("session.list", ids=ids, all_projects=cli.args.all_projects)
        labels |= {INBOX + s["id"]: f"{s['name']}'s inbox" for s in listed["sessions"]}
    return labels
