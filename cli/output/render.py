"""Formatting of messages, notices, tables and times as text."""

from collections.abc import Iterable, Iterator, Sequence

from ...actors.base.fast_imports import parse_timestamp
from ...actors.base.text import one_line, quoted
from ...storage.addresses import INBOX, OPERATOR, ROOM
from .printer import Json

Row = Sequence[object]  # The cells of one line of a table.

_BRIEF_BODY_CHARACTERS = 6000  # With its header, one message always fits in the budget.
_DELIVERED = {
    "pager": "{name} is listening, and gets it now.",
    "terminal": "{name} gets a hint in its terminal.",
    "wake": "{name} is being woken.",
    "next-read": "{name} will see it at its next read.",
    "revive": "{name} is being revived.",
    "stored": "It is stored for {name}.",
    "quiet": "It is stored for {name}, without a wake.",
}


def format_time(timestamp: str) -> str:
    """Format a timestamp in local time. An empty timestamp stays empty."""
    return f"{parse_timestamp(timestamp).astimezone():%Y-%m-%d %H:%M:%S}" if timestamp else ""


def sender_of(message: Json) -> str:
    return (message["sender_name"] or OPERATOR) + (" (automated)" if message.get("system") else "")


def message_text(message: Json, *, found_in: str = "") -> str:
    """Format a message with its header.

    `found_in` labels a search result's stream. Such a request may have been answered long ago,
    so it gets no instructions for responding.
    """
    stream: str = message["stream"]
    facts = [f"#{message['seq']}", sender_of(message)]
    facts += [f"in {found_in or stream}"] if found_in or not stream.startswith(INBOX) else []
    facts += [format_time(message["created_at"]), message["id"]]
    facts += [f"thread {one_line(message['thread_id'])}"] if message["thread_id"] else []
    footnote = _footnote(message)
    if found_in and message.get("kind") == "request":
        footnote = [f"  This is the request {message['request_id']}."]
    return "\n".join(["  ".join(facts), quoted(message["body"]), *footnote])


def brief_message_text(message: Json) -> str:
    """Format a message for `--brief`. Only a topic's message shows its id, to start a thread."""
    facts = [f"#{message['seq']}", sender_of(message)]
    if not message["stream"].startswith((INBOX, ROOM)):
        facts += [f"in {message['stream']}", message["id"]]
    facts += [f"thread {one_line(message['thread_id'], 80)}"] if message["thread_id"] else []
    body = quoted(message["body"][:_BRIEF_BODY_CHARACTERS])
    if len(body) > _BRIEF_BODY_CHARACTERS:
        body = body[:_BRIEF_BODY_CHARACTERS]
        body += f"\n  Cut short. The whole text: moot msg show {message['id']}"
    return "\n".join(["  ".join(facts), body, *_footnote(message)])


def _footnote(message: Json) -> list[str]:
    """Return the line, if any, that says how to reply to a message or what it answers."""
    if message.get("kind") == "request":
        how = f'  Respond: moot msg respond {message["request_id"]} "TEXT"'
        return [] if message.get("no_reply") else [how]  # An approval has its own instructions.
    if message.get("kind") == "answer":
        failed = ", which could not be done" if message.get("failed") else ""
        return [f"  This answers {message['request_id']}{failed}."]
    if message.get("system"):
        return []
    if message.get("no_reply"):
        return ["  No reply expected."]
    return [f"  Replies go to the topic {message['reply_to']}."] if message["reply_to"] else []


def delivery_text(name: str, delivery: Json) -> str:
    sentence = _DELIVERED[delivery["path"]].format(name=one_line(name))
    return f"{sentence} Warning: {delivery['warning']}" if "warning" in delivery else sentence


def notice_text(notice: Json) -> str:
    about = f" on {notice['request_id']}" if notice["request_id"] else ""
    line = f"Notice{about} ({notice['reason']}, {notice['trust']}): "
    line += one_line(f"{notice['detail']} {notice['guidance']}")
    return f"{line}\n{message_text(notice['request'])}" if "request" in notice else line


def with_warning(sentence: str, result: Json) -> str:
    """Append a result's warning, if it has one, to a sentence."""
    return f"{sentence} {result.get('warning', '')}".strip()


def table(headings: Sequence[str], rows: Iterable[Row], if_empty: str) -> str:
    return "\n".join(aligned([headings, *body])) if (body := list(rows)) else if_empty


def aligned(rows: Sequence[Row]) -> list[str]:
    """Return the rows as lines, with their columns aligned."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    from unicodedata import east_asian_width

    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def draw_tree(parents: dict[str, str], *, compact: bool = False) -> Iterator[tuple[str, str]]:
    """Yield the ids depth first, each with the line art that ties it to its parent.

    `parents` maps each id to its parent's. An id whose parent is not in it becomes a root.
    """
    children: dict[str, list[str]] = {}
    for id, parent in parents.items():
        children.setdefault(parent if parent in parents else "", []).append(id)
    dash, gap = ("", "") if compact else ("─", " ")
    stack = [(root, "", "") for root in reversed(children.get("", []))]
    while stack:
        id, prefix, indent = stack.pop()
        yield id, prefix
        for from_last, child in enumerate(reversed(children.get(id, []))):
            twig, stem = "├│" if from_last else "└ "
            stack.append((child, f"{indent}{twig}{dash} ", f"{indent}{stem}{gap} "))


def fields(values: Json) -> str:
    """Format one `name: value` to a line, leaving out the empty values."""
    shown = {name.replace("_", " "): value for name, value in values.items() if value != ""}
    width = max(map(len, shown)) + 1
    return "\n".join(f"{name + ':':{width}} {one_line(str(v))}" for name, v in shown.items())
