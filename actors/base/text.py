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
    """Writes control characters as escapes. Newlines and tabs stay."""
    return _replace_the_unsafe(text, _as_in_python)


def escape_controls_in_json(line: str) -> str:
    """Escapes the same characters in encoded JSON, which still decodes to the same text."""
    return _replace_the_unsafe(line, lambda character: f"\\u{ord(character):04x}")


def reveal_invisible(text: str) -> str:
    """Like `escape_controls`, but for every character that cannot be seen, even a joiner in an emoji.

    It is for what a person must see in full before releasing or approving it.
    """
    return _replace_the_unseen(text, _as_in_python)


def reveal_invisible_in_json(line: str) -> str:
    """Escapes the same characters in encoded JSON, which still decodes to the same text."""
    return _replace_the_unseen(line, lambda character: json.dumps(character)[1:-1])


def _as_in_python(character: str) -> str:
    return ascii(character)[1:-1]


def _replace_the_unsafe(text: str, escape: Callable[[str], str]) -> str:
    if text.replace("\n", "").replace("\t", "").isprintable():
        return text
    import re  # here and below, since it is slow to import and most commands do without

    return re.sub(f"[{_UNSAFE}]", lambda match: escape(match[0]), text)


def _replace_the_unseen(text: str, escape: Callable[[str], str]) -> str:
    import re

    blank = re.compile(f"[{_BLANK}]")
    unseen = [c for c in set(text) - {"\n", "\t"} if not c.isprintable() or blank.match(c)]
    return text.translate({ord(character): escape(character) for character in unseen})


def one_line(text: str, width: int = 0) -> str:
    """Like `escape_controls`, but on one line, and cut to `width` characters if that is given."""
    line = (
        escape_controls(text[: width + 1] if width else text)
        .replace("\n", r"\n")
        .replace("\t", r"\t")
    )
    return line[: width - 1] + "…" if width and len(line) > width else line


def quoted(body: str) -> str:
    """Puts a bar before every line, so that no line can pass for a header."""
    lines = escape_controls(body.replace("\r\n", "\n")).removesuffix("\n")
    return QUOTE + lines.replace("\n", "\n" + QUOTE)


def is_plain_word(text: str) -> bool:
    """Whether no shell gives any character of it a meaning."""
    import re

    return re.fullmatch(r"\w[\w./:@+-]*", text) is not None


def shell_word(text: str) -> str:
    """`text` as one argument of a command that we suggest."""
    text = readable(text)
    return (
        text
        if is_plain_word(text.lstrip("-"))
        else "'" + one_line(text).replace("'", "'\\''") + "'"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def lines_of(text: str) -> list[str]:
    """The lines that have any text, however the file was saved."""
    lines = text.removeprefix("\ufeff").replace("\r", "\n").split("\n")
    return list(filter(None, map(str.strip, lines)))
