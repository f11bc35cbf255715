"""The layout of the whole screen: the tabs, the list, the message pane and the key hints."""

from typing import NamedTuple

from .lines import Line, cut, joined, justify, width_of, wrapped
from .message_pane import MessagePane, details_pane, thread_title
from .model import Model, Tab
from .sessions import MARKS, format_activity_counts

_MIN_BORDER_HEIGHT = 12
_WIDE = 70
_SPACE = ("plain", " ")


class _TabStyle(NamedTuple):
    title: str
    noun: str
    split_width: int  # From this width on, the list is beside the messages.
    empty_text: str


_TABS: dict[Tab, _TabStyle] = {
    "direct": _TabStyle("Direct", "session", _WIDE, "No sessions."),
    "topics": _TabStyle("Topics", "topic", 110, "No topics.\n`moot msg pub` starts one."),
    "rooms": _TabStyle("Rooms", "room", 110, "No rooms.\n`moot room create` makes one."),
    "queues": _TabStyle("Queues", "row", _WIDE, "No queues.\n`moot queue create` makes one."),
    "needs": _TabStyle("Needs you", "entry", _WIDE, "Nothing needs you."),
}
_HELP = (
    ("k j", "older, newer message"),
    ("G", "latest message"),
    ("space b", "page down, up"),
    ("h l", "previous, next in the list"),
    ("d t r", "direct, topics, rooms"),
    ("u n", "queues, what needs you"),
    ("Enter", "open a thread; fold, unfold"),
    ("? q", "this help, close"),
)


class Screen:
    """The renderer of the browser's model as lines of styled text."""

    def __init__(self, model: Model) -> None:
        self.pane_height = 1
        self.shows_help = False
        self._pane = MessagePane()
        self._model = model
        self._list_top = 0

    def lines(self, width: int, height: int) -> list[Line]:
        body = _pad_or_cut(self._body(width, max(0, height - 2)), height - 2)
        lines = [[_SPACE, *self._header(width - 2)], *body, [_SPACE, *self._footer(width - 2)]]
        return [cut(line, width) for line in lines[:height]]

    def _body(self, width: int, height: int) -> list[Line]:
        """Return the lines between header and footer: the help, a notice, or list and pane."""
        model = self._model
        if self.shows_help:
            return _help_lines(width, height)
        # A small screen has no line to spare for the rules above and below.
        edge = [_rule([], width)] if height >= _MIN_BORDER_HEIGHT else []
        if not model.history:
            notice = "Loading…" if model.is_loading else _TABS[model.tab].empty_text
            return [*edge, *_centred(notice, width, height - 2 * len(edge)), *edge]
        heading = model.history.item.heading()
        if model.history.thread:
            heading = [heading[0], ("accent", f" ↳ {thread_title(model.history)}")]
        position = [("faint", f"{model.position + 1}/{len(model.items)}")]
        if edge and width >= _TABS[model.tab].split_width:
            return self._side_by_side(position, heading, width, height)
        rows = min(max(1, height * 2 // 5), len(model.items))
        above = [*(edge and [_rule(position, width)]), *self._list_lines(width, rows)]
        messages = self._pane_lines(width - 1, height - len(above) - 1 - len(edge))
        return [*above, _rule(heading, width), *messages, *edge]

    def _side_by_side(self, position: Line, heading: Line, width: int, height: int) -> list[Line]:
        left = min(48, width * 7 // 16)
        right = width - left - 1
        columns = self._list_lines(left, height - 2), self._pane_lines(right - 2, height - 2)
        return [
            [*_rule(position, left), ("faint", "┬"), *_rule(heading, right)],
            *([*row, ("faint", "│ "), *message] for row, message in zip(*columns, strict=True)),
            [("faint", "─" * left + "┴" + "─" * right)],
        ]

    def _list_lines(self, width: int, height: int) -> list[Line]:
        """Return the visible rows of the list, scrolled to keep the selection in view."""
        items, position = self._model.items, self._model.position
        margin = min(2, (height - 1) // 2)
        top = max(position + 1 + margin - height, min(self._list_top, position - margin))
        self._list_top = top = max(0, min(top, len(items) - height))
        rows = [[_SPACE, *item.row(width - 2)] for item in items[top : top + height]]
        lines = [justify(row, [], width) for row in _pad_or_cut(rows, height)]
        lines[position - top] = [("chosen", text) for _, text in lines[position - top]]
        return lines

    def _pane_lines(self, width: int, height: int) -> list[Line]:
        """Return the selected item's messages or details, or else a notice."""
        history = self._model.history
        if not history or height < 1:
            return []
        self.pane_height = height
        if history.messages:
            return _pad_or_cut(self._pane.lines(history, width, height), height)
        if details := history.item.details():
            return _pad_or_cut(details_pane(history, details, width, height), height)
        notice = history.error or history.item.empty_text()
        return _centred(notice if history.is_loaded else "Loading…", width, height)

    def _header(self, width: int) -> Line:
        model = self._model
        titles = [
            ("accent" if tab == model.tab else "faint", style.title)
            for tab, style in _TABS.items()
            if tab != "needs"
        ]
        if model.need_count or model.tab == "needs":
            title = f"{_TABS['needs'].title} " if width >= _WIDE else "!"
            style = "accent" if model.tab == "needs" else "warning"
            titles.append((style, f"{title}{model.need_count}"))
        tabs = joined([("strong", "moot" if width >= _WIDE else ""), *titles], "  ")
        status = format_activity_counts(model.sessions, in_words=True)
        if not model.is_connected:
            status = [("warning", "Reconnecting…")]
            return justify(cut(tabs, width - width_of(status) - 1), status, width)
        if width_of(tabs) + width_of(status) >= width:
            status = format_activity_counts(model.sessions, in_words=False)
        return justify(tabs, status, width)

    def _footer(self, width: int) -> Line:
        """Return the line of key hints, leaving out those that do not fit."""
        history = self._model.history
        if self.shows_help:
            return [("faint", "Any key goes back.")]
        count = history.newer_count if history else 0
        newer = [("accent", f"↓ {count:,} newer (G)")] if count else []
        keys = [
            ("j/k", "message"),
            ("h/l", _TABS[self._model.tab].noun),
            ("d/t/r/u", "view"),
            ("?", "help"),
            ("q", "back" if history and history.thread else "close"),
        ]
        if self._model.shows_details:
            keys[:2] = [("j/k", _TABS[self._model.tab].noun)]
        hints = [[("strong", key), ("faint", f" {action}  ")] for key, action in keys]
        while len(hints) > 1 and sum(map(width_of, hints)) + width_of(newer) > width:
            del hints[max(0, len(hints) - 3)]
        return justify([span for hint in hints for span in hint], newer, width)


def _help_lines(width: int, height: int) -> list[Line]:
    keys = [[("accent", f" {key:9}"), ("plain", action)] for key, action in _HELP]
    legend = [[(style, f" {mark:9}"), ("plain", name)] for name, (style, mark) in MARKS.items()]
    note = [("faint", " Browsing marks nothing read.")]
    lines = [_rule([("strong", "Keys")], width), *keys, note]
    marks = [[], _rule([("strong", "Sessions")], width), *legend]
    return lines + marks if len(lines) + len(marks) <= height else lines


def _rule(title: Line, width: int) -> Line:
    """Return a horizontal line with a title in it."""
    label = [("faint", "─ "), *cut(title, width - 4), _SPACE] if title else []
    return justify(label, [], width, ("faint", "─"))


def _centred(text: str, width: int, height: int) -> list[Line]:
    rows = [[("faint", row)] for row in wrapped(text, width - 2)]
    lines = [[("plain", " " * ((width - width_of(row)) // 2)), *row] for row in rows]
    return _pad_or_cut([Line()] * ((height - len(lines)) // 2) + lines, height)


def _pad_or_cut(lines: list[Line], height: int) -> list[Line]:
    return (lines + [Line()] * height)[: max(0, height)]
