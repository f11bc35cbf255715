"""The whole screen as lines: the tabs, the list, the messages beside or under it, and the keys."""

from itertools import zip_longest

from .lines import Line, cut, joined, restyled, spread, width_of, wrapped
from .model import Model, Tab
from .sessions import MARKS, census
from .transcript import Transcript

_SIDE_BY_SIDE = 70
_TABS: dict[Tab, tuple[str, str, str]] = {
    "direct": ("Direct", "session", "No sessions."),
    "topics": ("Topics", "topic", "No topics.\nStart one with `moot msg pub -t TOPIC`."),
    "rooms": ("Rooms", "room", "No rooms.\nMake one with `moot room create NAME`."),
}
_HELP = (
    ("k j", "older, newer message"),
    ("G", "latest message"),
    ("space b", "page down, up"),
    ("h l", "previous, next in the list"),
    ("d t r", "direct, topics, rooms"),
    ("Enter", "fold a namespace"),
    ("? q", "this help, close"),
)


class Screen:
    def __init__(self, model: Model) -> None:
        self.transcript = Transcript()
        self.shows_help = False
        self._model = model
        self._list_top = 0

    def lines(self, width: int, height: int) -> list[Line]:
        body = _padded(self._body(width, max(0, height - 2)), height - 2)
        lines = [_inset(self._header(width - 2)), *body, _inset(self._footer(width - 2))]
        return [cut(line, width) for line in lines[:height]]

    def _body(self, width: int, height: int) -> list[Line]:
        model = self._model
        if self.shows_help:
            return _help(width, height)
        if not model.history:
            notice = "Loading…" if model.is_loading else _TABS[model.tab][2]
            return [_rule([], width), *_centred(notice, width, height - 1)]
        heading = model.history.place.heading()
        if width < _SIDE_BY_SIDE:
            rows = min(max(2, height // 5 * 2), len(model.places) * model.places[0].height)
            messages = self._messages(width - 1, height - rows - 1)
            return [*self._list(width, rows), _rule(heading, width), *messages]
        left = min(46, width * 2 // 5)
        right = width - left - 1
        rows = zip_longest(
            self._list(left, height - 1), self._messages(right - 2, height - 1), fillvalue=Line()
        )
        place = [("faint", f"{model.position + 1}/{len(model.places)}")]
        return [
            [*_rule(place, left), ("faint", "┬"), *_rule(heading, right)],
            *([*row, ("faint", "│ "), *message] for row, message in rows),
        ]

    def _list(self, width: int, height: int) -> list[Line]:
        places, position = self._model.places, self._model.position
        room = max(1, height // places[0].height)
        margin = min(2, (room - 1) // 2)
        top = max(position + 1 + margin - room, min(self._list_top, position - margin))
        self._list_top = top = max(0, min(top, len(places) - room))
        lines: list[Line] = []
        for index, place in enumerate(places[top : top + room], top):
            row = [spread(_inset(line), [], width) for line in place.row(width - 2)]
            lines += [restyled(line, "chosen") for line in row] if index == position else row
        return [spread(line, [], width) for line in _padded(lines, height)]

    def _messages(self, width: int, height: int) -> list[Line]:
        history = self._model.history
        if not history or height < 1:
            return []
        if history.messages:
            return self.transcript.lines(history, width, height)
        notice = history.problem or history.place.if_empty()
        return _centred(notice if history.is_loaded else "Loading…", width, height)

    def _header(self, width: int) -> Line:
        model = self._model
        titles = [
            ("accent" if tab == model.tab else "faint", title)
            for tab, (title, _, _) in _TABS.items()
        ]
        tabs = joined([("strong", "moot" if width >= _SIDE_BY_SIDE else ""), *titles], "  ")
        status = census(model.sessions, in_words=True)
        if not model.is_connected:
            status = [("warning", "Reconnecting…")]
        elif width_of(tabs) + width_of(status) >= width:
            status = census(model.sessions, in_words=False)
        return spread(tabs, status, width)

    def _footer(self, width: int) -> Line:
        history = self._model.history
        if self.shows_help:
            return [("faint", "Any key goes back.")]
        newer = [("accent", f"↓ {history.newer:,} newer (G)")] if history and history.newer else []
        keys = [
            ("j/k", "message"),
            ("h/l", _TABS[self._model.tab][1]),
            ("d/t/r", "view"),
            ("?", "help"),
            ("q", "close"),
        ]
        hints = [[("strong", key), ("faint", f" {does}  ")] for key, does in keys]
        while len(hints) > 1 and sum(map(width_of, hints)) + width_of(newer) > width:
            del hints[max(0, len(hints) - 3)]
        return spread([span for hint in hints for span in hint], newer, width)


def _help(width: int, height: int) -> list[Line]:
    keys = [[("accent", f" {key:9}"), ("plain", does)] for key, does in _HELP]
    legend = [[(style, f" {mark:9}"), ("plain", name)] for name, (style, mark) in MARKS.items()]
    lines = [
        _rule([("strong", "Keys")], width),
        *keys,
        [],
        [("faint", " Browsing marks nothing read.")],
    ]
    marks = [[], _rule([("strong", "Sessions")], width), *legend]
    return lines + marks if len(lines) + len(marks) <= height else lines


def _rule(title: Line, width: int) -> Line:
    label = [("faint", "─ "), *cut(title, width - 4), ("plain", " ")] if title else []
    return spread(label, [], width, ("faint", "─"))


def _centred(text: str, width: int, height: int) -> list[Line]:
    rows = [[("faint", row)] for row in wrapped(text, width - 2)]
    lines = [[("plain", " " * ((width - width_of(row)) // 2)), *row] for row in rows]
    return ([Line()] * ((height - len(lines)) // 2) + lines)[:height]


def _inset(line: Line) -> Line:
    return [("plain", " "), *line]


def _padded(lines: list[Line], height: int) -> list[Line]:
    return (lines + [Line()] * height)[: max(0, height)]
