"""Lays out the messages around the selected one, which stays where it is on the screen."""

from collections import Counter
from collections.abc import Sequence

from ...actors.api.methods.direct import Entry
from ...actors.base.text import counted, one_line
from ...storage.addresses import serial_of
from ...storage.records import Message
from .history import BODY_CHARACTERS, History
from .lines import Line, Span, clock, cut, joined, spread, width_of, wrapped

_EXCERPT_LINES = 4
_GUTTER = 4


class _Threads:
    """Ties each of the loaded messages to its thread."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._replies = Counter(message.thread_id for message in messages if message.thread_id)
        self._roots = {message.id: message for message in messages if message.id in self._replies}

    def tie_of(self, message: Message) -> str:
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
    """Paragraphs in place of messages. The style `quoted` is for what someone else wrote."""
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
        shown[-1] = [_more(hidden + 1)]
    return shown


def _more(lines: int) -> Span:
    return ("accent", f"↓ {counted(lines, 'more line')} (space)")


class Transcript:
    def __init__(self) -> None:
        self._rows: dict[str, int] = {}  # where each message began when it was last drawn

    def lines(self, history: History, width: int, height: int) -> list[Line]:
        messages, index = history.messages, history.index
        threads = _Threads(() if history.thread else messages)
        selected = _block(messages[index], threads, width, selected=True)
        spare = height - (len(selected) - 1)  # its closing blank line may fall off
        history.scroll = max(0, min(history.scroll, -spare))
        above = _blocks(messages[max(0, index - height) : index][::-1], threads, width, height)
        below = _blocks(messages[index + 1 : index + 1 + height], threads, width, height)
        blocks = {**dict(reversed(above.items())), messages[index].id: selected, **below}

        start = sum(map(len, above.values()))
        lowest = min(start, max(0, spare))
        highest = min(lowest, max(0, spare - sum(map(len, below.values()))))
        row = max(highest, min(self._last_row(messages[index].id, height), lowest))
        top = start - row + history.scroll

        self._rows = {}
        lines: list[Line] = []
        for id, block in blocks.items():
            self._rows[id] = len(lines) - top
            lines += block
        shown = lines[top : top + height]
        if (hidden := -spare - history.scroll) > 0 and height > 1:
            shown[-1] = _quote(_more(hidden + 1), True)
        return shown

    def _last_row(self, id: str, height: int) -> int:
        """A message that was off the screen comes in at the edge on its side."""
        return self._rows.get(id, 0 if id < min(self._rows, default="") else height)


def _blocks(
    messages: list[Message], threads: _Threads, width: int, height: int
) -> dict[str, list[Line]]:
    """As many as can be on the screen."""
    blocks: dict[str, list[Line]] = {}
    for message in messages:
        if sum(map(len, blocks.values())) < height:
            blocks[message.id] = _block(message, threads, width, selected=False)
    return blocks


def _block(message: Message, threads: _Threads, width: int, *, selected: bool) -> list[Line]:
    length = BODY_CHARACTERS if selected else (_EXCERPT_LINES + 1) * width
    style = "faint" if message.system and not selected else "plain"
    body = [(style, text) for text in wrapped(message.body[:length], width - _GUTTER)]
    is_cut = len(message.body) > length
    if selected and is_cut:
        rest = f"The rest: moot msg show {message.id}"
        body += [("accent", text) for text in wrapped(rest, width - _GUTTER)]
    elif not selected and (is_cut or len(body) > _EXCERPT_LINES):
        body[_EXCERPT_LINES - 1 :] = [("faint", "…")]
    lines = [_header(message, width, selected), *(_quote(span, selected) for span in body)]
    if tie := threads.tie_of(message):
        lines.append(cut([("waiting", f"  ↳ {tie}")], width))
    return [*lines, []]


def _quote(span: Span, selected: bool) -> Line:
    """The bar keeps a line of a body from passing for a header."""
    return [("accent", "  ┃ ") if selected else ("faint", "  │ "), span]


def _header(message: Message, width: int, selected: bool) -> Line:
    who = [("faint" if message.system else "strong", one_line(message.sender_label))]
    tags = [("faint", "automated" if message.system else message.kind)]
    if isinstance(message, Entry):
        who += [("faint", " → "), ("plain", one_line(message.recipient_name))]
        if message.kind == "request" and message.request_status:
            is_pending = message.request_status == "pending"
            tags = [
                ("waiting", "open request") if is_pending else ("faint", message.request_status)
            ]
        tags.append(("accent", "" if message.read else "unread"))
    who.insert(0, ("accent", "▶ " if selected else "  "))
    facts = joined([*tags, ("faint", clock(message.created_at))], "  ")
    if width_of(who) + width_of(facts) >= width and any(text for _, text in tags):
        facts = joined(tags, " ")
    return spread(who, facts, width)
