"""The layout of the pane that shows the selected item's messages or details."""

from collections import Counter
from collections.abc import Sequence

from ...actors.api.methods.direct_messages import Entry
from ...actors.base.text import counted, one_line
from ...storage.addresses import serial_of
from ...storage.records import Message
from .history import BODY_CHARACTERS, History
from .lines import Line, Span, cut, format_time, joined, justify, width_of, wrapped

_EXCERPT_LINES = 4
_GUTTER = 4


class _Threads:
    """An index of the threads among the loaded messages."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._replies = Counter(message.thread_id for message in messages if message.thread_id)
        self._roots = {message.id: message for message in messages if message.id in self._replies}

    def label_of(self, message: Message) -> str:
        """Return the thread's title for a reply, the reply count for a root, or else ""."""
        if message.thread_id in self._replies:
            return self.title_of(message.thread_id)
        count = self._replies[message.id]
        return f"{count:,} {'reply' if count == 1 else 'replies'}" if count else ""

    def title_of(self, thread: str) -> str:
        if root := self._roots.get(thread):
            return one_line(f"{root.sender_label}: {' '.join(root.body[:200].split())}")
        return "an earlier message" if serial_of(thread) else one_line(thread)


def thread_title(history: History) -> str:
    has_replies = any(message.thread_id for message in history.messages)
    return _Threads(history.messages).title_of(history.thread) if has_replies else "no replies"


def details_pane(history: History, details: Line, width: int, height: int) -> list[Line]:
    """Return the visible lines of an item's details. The style `quoted` marks others' text."""
    lines: list[Line] = []
    for style, text in details:
        if text and style == "quoted":
            rows = wrapped(text, width - _GUTTER)
            lines += [*(_quote(("plain", row), False) for row in rows), []]
        elif text:
            lines += [*([(style, row)] for row in wrapped(text, width)), []]
    history.scroll = max(0, min(history.scroll, len(lines) - 1 - height))
    shown = lines[history.scroll : history.scroll + height]
    if (hidden := len(lines) - 1 - height - history.scroll) > 0 and height > 1:
        shown[-1] = [_more_lines_hint(hidden + 1)]
    return shown


def _more_lines_hint(lines: int) -> Span:
    return ("accent", f"↓ {counted(lines, 'more line')} (space)")


class MessagePane:
    """The layout of a history's messages, which remembers where it drew each."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}  # where each message began when it was last drawn

    def lines(self, history: History, width: int, height: int) -> list[Line]:
        """Lay out the messages around the selected one, which keeps its row where possible."""
        messages, index = history.messages, history.index
        threads = _Threads(() if history.thread else messages)
        selected = _message_lines(messages[index], threads, width, selected=True)
        spare = height - (len(selected) - 1)  # its closing blank line may fall off
        history.scroll = max(0, min(history.scroll, -spare))
        older = messages[max(0, index - height) : index][::-1]
        above = _format_until_full(older, threads, width, height)
        below = _format_until_full(messages[index + 1 : index + 1 + height], threads, width, height)
        blocks = {**dict(reversed(above.items())), messages[index].id: selected, **below}

        start = sum(map(len, above.values()))
        lowest = min(start, max(0, spare))
        highest = min(lowest, max(0, spare - sum(map(len, below.values()))))
        row = max(highest, min(self._previous_row(messages[index].id, height), lowest))
        top = start - row + history.scroll

        self._rows = {}
        lines: list[Line] = []
        for id, block in blocks.items():
            self._rows[id] = len(lines) - top
            lines += block
        shown = lines[top : top + height]
        if (hidden := -spare - history.scroll) > 0 and height > 1:
            shown[-1] = _quote(_more_lines_hint(hidden + 1), True)
        return shown

    def _previous_row(self, id: str, height: int) -> int:
        """Return the row where a message was last drawn, or the nearest edge if it was not."""
        return self._rows.get(id, 0 if id < min(self._rows, default="") else height)


def _format_until_full(
    messages: list[Message], threads: _Threads, width: int, height: int
) -> dict[str, list[Line]]:
    """Format messages until they fill `height` lines, and return their lines by id."""
    blocks: dict[str, list[Line]] = {}
    for message in messages:
        if sum(map(len, blocks.values())) < height:
            blocks[message.id] = _message_lines(message, threads, width, selected=False)
    return blocks


def _message_lines(
    message: Message, threads: _Threads, width: int, *, selected: bool
) -> list[Line]:
    """Return a message's header, body and thread label. Unless selected, it is an excerpt."""
    length = BODY_CHARACTERS if selected else (_EXCERPT_LINES + 1) * width
    style = "faint" if message.system and not selected else "plain"
    body = [(style, text) for text in wrapped(message.body[:length], width - _GUTTER)]
    is_cut = len(message.body) > length
    if selected and is_cut:
        rest = f"The rest: moot msg show {message.id}"
        body += [("accent", text) for text in wrapped(rest, width - _GUTTER)]
    elif not selected and (is_cut or len(body) > _EXCERPT_LINES):
        body[_EXCERPT_LINES - 1 :] = [("faint", "…")]
    lines = [_header_line(message, width, selected), *(_quote(span, selected) for span in body)]
    if label := threads.label_of(message):
        lines.append(cut([("waiting", f"  ↳ {label}")], width))
    return [*lines, []]


def _quote(span: Span, selected: bool) -> Line:
    """Put a bar before a line of a body, so that it cannot be mistaken for a header."""
    return [("accent", "  ┃ ") if selected else ("faint", "  │ "), span]


def _header_line(message: Message, width: int, selected: bool) -> Line:
    who = [("faint" if message.system else "strong", one_line(message.sender_label))]
    tags = [("faint", "automated" if message.system else message.kind)]
    if isinstance(message, Entry):
        who += [("faint", " → "), ("plain", one_line(message.recipient_name))]
        if message.kind == "request" and (status := message.request_status):
            tags = [("waiting", "open request") if status == "pending" else ("faint", status)]
        tags.append(("accent", "" if message.read else "unread"))
    who.insert(0, ("accent", "▶ " if selected else "  "))
    facts = joined([*tags, ("faint", format_time(message.created_at))], "  ")
    if width_of(who) + width_of(facts) >= width and any(text for _, text in tags):
        facts = joined(tags, " ")
    return justify(who, facts, width)
