"""Styled lines that are cut, padded and wrapped by their width on the screen."""

import time
from datetime import datetime
from functools import lru_cache

import urwid

from ...actors.base.text import escape_controls

Span = tuple[str, str]  # a style of the palette, and text that is safe to show
Line = list[Span]

# The terminal's own colours on its own background, so that light and dark themes both work.
# Each entry is a name, a foreground, a background, and the monochrome style.
PALETTE = [
    ("plain", "default", "default", "default"),
    ("strong", "default,bold", "default", "bold"),
    ("faint", "dark gray", "default", "default"),
    ("chosen", "default,standout", "default", "standout"),
    ("accent", "dark cyan,bold", "default", "bold"),
    ("good", "dark green", "default", "default"),
    ("waiting", "dark magenta", "default", "default"),
    ("warning", "brown,bold", "default", "bold"),
    ("bad", "dark red", "default", "default"),
]

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def width_of(line: Line) -> int:
    return sum(urwid.calc_width(text, 0, len(text)) for _, text in line)


def cut(line: Line, width: int) -> Line:
    """Shorten a line to `width` columns, ending it with an ellipsis if it was longer."""
    if width_of(line) <= width:
        return line
    kept: Line = []
    for style, text in line if width > 0 else ():
        end, _ = urwid.calc_text_pos(text, 0, len(text), width - 1 - width_of(kept))
        if end < len(text):
            return [*kept, (style, text[:end] + "…")]
        kept.append((style, text))
    return kept


def justify(left: Line, right: Line, width: int, fill: Span = ("plain", " ")) -> Line:
    """Align `left` and `right` at the ends of `width` columns. If both are long, favour `left`."""
    right = cut(right, max(width // 3, width - width_of(left) - 1))
    left = cut(left, width - width_of(right) - bool(right))
    return [*left, (fill[0], fill[1] * (width - width_of(left) - width_of(right))), *right]


def joined(spans: Line, separator: str = " · ") -> Line:
    """Join the spans that have text with a faint separator."""
    return [part for span in spans if span[1] for part in (("faint", separator), span)][1:]


@lru_cache(maxsize=256)
def wrapped(text: str, width: int) -> tuple[str, ...]:
    """Escape a text's control characters, and wrap it into rows."""
    safe = escape_controls(text.replace("\r\n", "\n")).rstrip("\n").expandtabs(4)
    return tuple(row.decode().rstrip() for row in urwid.Text(safe).render((max(2, width),)).text)


def format_time(timestamp: str, other_days: str = "%b %d %H:%M") -> str:
    """Format a timestamp in local time, with the format `other_days` unless it is today."""
    moment = datetime.fromisoformat(timestamp).astimezone()
    return moment.strftime("%H:%M" if moment.date() == datetime.now().date() else other_days)


def format_age(timestamp: str) -> str:
    """Format the time since a timestamp in one unit, such as "3h", or as "" under a minute."""
    seconds = time.time() - datetime.fromisoformat(timestamp).timestamp()
    return next((f"{seconds // size:.0f}{unit}" for unit, size in _UNITS if seconds >= size), "")
