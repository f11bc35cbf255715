"""An editor of JSON as text, so that whatever an edit does not touch stays as it was written.

Removing an item that was appended gives back the earlier text exactly.
"""

import json
import re
from typing import Any, NamedTuple, cast

from ...actors.adapters.base.settings import STRING_OR_COMMENT, blank_comments

Path = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_PUNCTUATION = re.compile(r"[\s,:]*")
_LINE_END = re.compile(r"\r\n|\n|\r")
_WHITESPACE = " \t\r\n"
_DECODER = json.JSONDecoder()


class _Span(NamedTuple):
    """Where an item is in the text. A member of an object starts at its key."""

    key: str | int
    start: int
    value_start: int
    end: int


class JsonText:
    """A JSON text and its parsed `value`. Text that is not JSON raises `ValueError`."""

    def __init__(self, text: str, *, allows_comments: bool = False) -> None:
        self._allows_comments = allows_comments
        self._load(text)
        line_end = _LINE_END.search(text)
        indent = re.search(r'[\r\n]([ \t]+)"', self._uncommented)
        self._line_end = line_end[0] if line_end else "\n"
        self._indent = indent[1] if indent else "  "
        self._is_one_line = bool(self.value) and not _LINE_END.search(self._uncommented.strip())

    def get(self, path: Path) -> Any:
        """Return the value at a path, or None if there is none."""
        value = self.value
        for key in path:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value

    def is_empty(self, path: Path) -> bool:
        """Return whether the list or object contains nothing, not even a comment."""
        span = self._span(path)
        return not self.text[span.value_start + 1 : span.end - 1].strip()

    def append(self, path: Path, value: Any, key: str = "") -> None:
        """Add a last item to a list, or with `key` to an object, laid out like its neighbours."""
        container = self._span(path)
        items = self._item_spans(container)
        margin = self._margin(container.value_start)
        is_inline = self._is_inline(container)
        closing = ""
        if is_inline:
            lead = " " if items else ""
        elif items:
            lead = self._line_end + self._margin(items[-1].start)
        else:
            lead = self._line_end + margin + self._indent
            closing = self._line_end + margin if self.is_empty(path) else ""
        label = f"{json.dumps(key)}: " if key else ""
        added = lead + label + self._formatted(value, None if is_inline else lead) + closing
        # The item goes after any comment on the last one, and the comma before that comment.
        end = self._end_of_text_before(container.end - 1)
        comma = items[-1].end if items else end
        between = ("," if items else "") + self.text[comma:end]
        self._load(self.text[:comma] + between + added + self.text[end:])

    def set(self, path: Path, value: Any) -> None:
        """Replace a value, rewriting as little of it as it can."""
        old = self.get(path)
        if old == value:
            return
        if (keys := _keys_of(value)) and keys == _keys_of(old):
            for key in keys:
                self.set((*path, key), value[key])
            return
        span = self._span(path)
        is_inline = self._is_inline(self._span(path[:-1]))
        lead = None if is_inline else self._line_end + self._margin(span.start)
        written = self._formatted(value, lead)
        self._load(self.text[: span.value_start] + written + self.text[span.end :])

    def remove(self, path: Path) -> None:
        """Remove an item with its comma and the space before it. Comments around it stay."""
        container, item = self._span(path[:-1]), self._span(path)
        items = self._item_spans(container)
        start = self._end_of_text_before(item.start)
        before, after = self.text[:start], self.text[item.end :]
        lead = self.text[start : item.start]
        if item != items[-1]:
            comma = self._uncommented.index(",", item.end) - item.end
            after = after[:comma] + after[comma + 1 :]
            if not lead:
                after = after.lstrip(" ")
        elif len(items) > 1:
            comma = self._uncommented.index(",", items[-2].end)
            before = before[:comma] + before[comma + 1 :]
        elif start == container.value_start + 1 and _LINE_END.match(lead):
            after = after.removeprefix(self._line_end + self._margin(container.value_start))
        if _ends_in_a_line_comment(before) and not _LINE_END.match(after.lstrip(" \t")):
            before += lead  # Otherwise the rest of the line would become part of the comment.
        self._load(before + after)

    def _load(self, text: str) -> None:
        self._uncommented = blank_comments(text) if self._allows_comments else text
        self.value: Any = json.loads(self._uncommented)
        self.text = text

    def _span(self, path: Path) -> _Span:
        """Return where the value at `path` lies in the text."""
        start = self._next_token(0)
        span = _Span("", start, start, len(self._uncommented.rstrip()))
        for key in path:
            # Of two members with one key the last counts, as it does for the agents.
            span = {item.key: item for item in self._item_spans(span)}[key]
        return span

    def _item_spans(self, container: _Span) -> list[_Span]:
        """Return where each member of an object, or each element of an array, lies."""
        items: list[_Span] = []
        end = container.value_start + 1
        while (start := self._next_token(end)) < container.end - 1:
            key, value_start = len(items), start
            if self._uncommented[container.value_start] == "{":
                key, key_end = _DECODER.raw_decode(self._uncommented, start)
                value_start = self._next_token(key_end)
            _, end = _DECODER.raw_decode(self._uncommented, value_start)
            items.append(_Span(key, start, value_start, end))
        return items

    def _next_token(self, position: int) -> int:
        return cast(re.Match[str], _PUNCTUATION.match(self._uncommented, position)).end()

    def _end_of_text_before(self, position: int) -> int:
        """Skip back over whitespace, but not into the spaces that end a comment."""
        end = len(self.text[:position].rstrip(_WHITESPACE))
        if _ends_in_a_line_comment(self.text[:end]):
            end += len(_LINE_END.split(self.text[end:position])[0])
        return end

    def _margin(self, position: int) -> str:
        """Return the indentation of the line that `position` is on."""
        line = _LINE_END.split(self.text[:position])[-1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _is_inline(self, container: _Span) -> bool:
        """Return whether a new item belongs on the line of the one before it."""
        inside = self.text[container.value_start + 1 : container.end - 1]
        return not _LINE_END.search(inside) and (self._is_one_line or bool(inside.strip()))

    def _formatted(self, value: Any, lead: str | None) -> str:
        """Return a value as JSON, with `lead` before each further line, or on one line if None."""
        if lead is None:
            return json.dumps(value)
        return json.dumps(value, indent=self._indent).replace("\n", lead)


def _ends_in_a_line_comment(text: str) -> bool:
    matches = STRING_OR_COMMENT.finditer(text)
    return any(match.end() == len(text) and match[0].startswith("//") for match in matches)


def _keys_of(value: Any) -> list[str | int]:
    if isinstance(value, list):
        return list(range(len(cast(list[Any], value))))
    return sorted(cast(dict[str, Any], value)) if isinstance(value, dict) else []
