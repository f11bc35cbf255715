"""Makes anyone's text safe to show: it cannot drive a terminal or pass for our own output."""

from collections.abc import Callable

from ...storage.addresses import readable
from .fast_imports import json

QUOTE = "  | "

# C0 and C1 controls, line and paragraph separators, and the controls that reorder text.
_UNSAFE = r"\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff"

# Python calls these printable, yet they draw nothing: variation selectors, fillers and blanks.
_BLANK = (
    r"\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U0001d159\U000e0100-\U000e01ef"
)


def escape_controls(text: str) -> str:
    """Write control characters as escapes. Newlines and tabs stay."""
    return _escape_unsafe(text, _python_escape)


def escape_controls_in_json(line: str) -> str:
    """Escape the same characters in encoded JSON, which still decodes to the same text."""
    return _escape_unsafe(line, lambda character: f"\\u{ord(character):04x}")


def reveal_invisible(text: str) -> str:
    """Escape every character that cannot be seen, for text that a person releases or approves."""
    return _escape_invisible(text, _python_escape)


def reveal_invisible_in_json(line: str) -> str:
    """Escape the same characters in encoded JSON, which still decodes to the same text."""
    return _escape_invisible(line, lambda character: json.dumps(character)[1:-1])


def _python_escape(character: str) -> str:
    return ascii(character)[1:-1]


def _escape_unsafe(text: str, escape: Callable[[str], str]) -> str:
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    import re  # here and below, since it is slow to import and most commands do without

    return re.sub(f"[{_UNSAFE}]", lambda match: escape(match[0]), text)


def _escape_invisible(text: str, escape: Callable[[str], str]) -> str:
    """Escape each unprintable or blank-looking character, except newlines and tabs."""
    import re

    blank = re.compile(f"[{_BLANK}]")
    unseen = [c for c in set(text) - {"\n", "\t"} if not c.isprintable() or blank.match(c)]
    return text.translate({ord(character): escape(character) for character in unseen})


def one_line(text: str, width: int = 0) -> str:
    """Escape controls, newlines and tabs, and cut the text to `width` characters if given."""
    line = escape_controls(text[: width + 1] if width else text)
    line = line.replace("\n", r"\n").replace("\t", r"\t")
    return line[: width - 1] + "…" if width and len(line) > width else line


def quoted(body: str) -> str:
    """Put a bar before every line, so that no line can pass for a header."""
    lines = escape_controls(body.replace("\r\n", "\n")).removesuffix("\n")
    return QUOTE + lines.replace("\n", "\n" + QUOTE)


def is_plain_word(text: str) -> bool:
    """Return whether no shell gives any character of it a meaning."""
    import re

    return re.fullmatch(r"\w[\w./:@+-]*", text) is not None


def shell_word(text: str) -> str:
    """Quote `text` as one argument of a command that moot suggests."""
    text = readable(text)
    if is_plain_word(text.lstrip("-")):
        return text
    return "'" + one_line(text).replace("'", "'\\''") + "'"


def counted(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 run" or "2,000 runs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def lines_of(text: str) -> list[str]:
    """Return the stripped lines that have any text, whatever the line endings."""
    lines = text.removeprefix("\ufeff").replace("\r", "\n").split("\n")
    return list(filter(None, map(str.strip, lines)))
