"""Formats mail for a Page or a hint. Whatever several messages have in common is said once.

No body can pass for a header, since each of its lines follows a bar. Nor can a name, since one
that has a space or a comma stands in quotes.
"""

import re
from collections.abc import Collection, Hashable, Sequence
from itertools import groupby

from attrs import evolve, frozen

from ...storage.addresses import OPERATOR, ROOM
from ...storage.records import Message
from ..base.prompt_markers import HOW_TO_READ
from ..base.text import is_plain_word, quoted, reveal_invisible, shell_word
from ..config.profiles import PROMPT_SYNTAX

_LONGEST_REPLY_LINE = 700
_LONGEST_SHARED_NOTICE = 700
_MOST_NOTICES_IN_AN_ENTRY = 20
# Agent CLIs wrap text in tags with names such as system-reminder and hook_context.
_CLOSING_TAG = re.compile(r"</(?=[^\S\n]*[^\s<>/]*[-_:])")


def _reply_words(message: Message) -> list[str]:
    """Return the command that answers `message`, without its text, or [] if none is expected."""
    if message.kind == "request" and not message.no_reply:
        return ["moot", "msg", "respond", message.request_id]
    if message.system or message.no_reply or message.kind:
        return []
    thread = ["--thread", message.thread_id] if message.thread_id else []
    if message.thread_id.startswith("-"):  # as a word of its own, it would be taken for a flag
        thread = ["=".join(thread)]
    if message.stream.startswith(ROOM):
        return ["moot", "room", "post", message.stream.removeprefix(ROOM), *thread]
    if message.reply_to:
        return ["moot", "msg", "pub", "-t", message.reply_to, *thread]
    sender = next(filter(is_plain_word, _names_of_sender(message)), message.sender_name)
    return ["moot", "msg", "send", sender, *thread]


def reply_line(message: Message) -> str:
    """Return the line that says how to answer, or "" if the sender's or room's name suffices."""
    words = _reply_words(message)
    if not (words and (message.kind == "request" or message.thread_id or message.reply_to)):
        return ""
    command = " ".join(map(shell_word, words))
    return f'{"Respond" if message.kind == "request" else "Reply"}: {command} "TEXT"'


def hint_for(message: Message | None) -> str:
    """Return the hint for a message, or with None for a change to a room's context.

    It is typed into a program without hooks, such as a shell, so it has only inert words. Such a
    program has had no primer, so the hint says whether and how to reply where the Page does not.
    """
    if message is None:
        return f"moot: the context of a room changed. {HOW_TO_READ}"
    what = "room post" if message.stream.startswith(ROOM) else message.kind or "message"
    if message.system:
        what = f"automated {what}"
    words = _reply_words(message)
    if words and not reply_line(message) and all(map(_is_inert, words)):
        return f"moot: new {what}. {HOW_TO_READ} - Reply: {' '.join(words)} TEXT"
    sender = next(filter(_is_inert, _names_of_sender(message)), "a session")
    hint = f"moot: new {what} from {sender}. {HOW_TO_READ}"
    is_for_information = message.no_reply and message.kind != "request" and not message.system
    return f"{hint} - No reply expected" if is_for_information else hint


def _names_of_sender(message: Message) -> tuple[str, str]:
    return message.sender_name or OPERATOR, message.sender_id


def _is_inert(word: str) -> bool:
    """Return whether neither a shell nor an agent CLI gives any part of a word a meaning."""
    return is_plain_word(word) and not re.search("|".join(PROMPT_SYNTAX.values()), word)


@frozen
class Entry:
    """One message, or several notices with one cause. `body` is what the Page quotes of them."""

    messages: tuple[Message, ...]
    header: str
    body: str
    reply: str
    is_cut: bool = False

    @property
    def message(self) -> Message:
        return self.messages[0]

    def cut_to(self, length: int) -> "Entry":
        body = self.body[:length]
        return evolve(self, messages=(evolve(self.message, body=body),), body=body, is_cut=True)


def entries_for(messages: Sequence[Message], closed_requests: Collection[str]) -> list[Entry]:
    """Make an entry for each message, or for each group of notices with the same cause."""
    by_cause: dict[Hashable, list[Message]] = {}
    for message in messages:
        by_cause.setdefault(_grouping_key(message), []).append(message)
    return [
        _make_entry(alike[start : start + _MOST_NOTICES_IN_AN_ENTRY], closed_requests)
        for alike in by_cause.values()
        for start in range(0, len(alike), _MOST_NOTICES_IN_AN_ENTRY)
    ]


def format_entries(entries: Sequence[Entry]) -> str:
    """Join entries into text. Neighbours with one header share it, and a blank line parts them."""
    lines: list[str] = []
    for stream, in_stream in groupby(entries, lambda entry: entry.message.stream):
        if stream.startswith(ROOM):
            lines.append(f"In room {_format_name(stream.removeprefix(ROOM))}:")
        for (header, reply), alike in groupby(in_stream, lambda e: (e.header, e.reply)):
            lines += [header, "\n\n".join(map(_quote_body, alike)), reply]
    return without_closing_tags("\n".join(filter(None, lines)))


def without_closing_tags(text: str) -> str:
    """Escape each closing tag that could end the wrapper that an agent CLI puts around a Page."""
    return _CLOSING_TAG.sub(r"<\\/", text)


def _grouping_key(message: Message) -> Hashable:
    """Return a key that is the same for notices that differ only in their request's id."""
    if not message.system or len(quoted(message.body)) > _LONGEST_SHARED_NOTICE:
        return message.id
    words = message.body.replace(message.request_id, "")
    return message.stream, message.sender_name, message.thread_id, words


def _make_entry(alike: Sequence[Message], closed_requests: Collection[str]) -> Entry:
    message, body = alike[0], alike[0].body
    is_closed = message.kind == "request" and message.request_id in closed_requests
    reply = "" if is_closed else reply_line(message)
    if len(reply) > _LONGEST_REPLY_LINE:
        reply = f"It asks for a reply in a thread or a topic. See: moot msg show {message.id}"
    header = _format_header(message, is_closed=is_closed)
    if message.thread_id and "--thread" not in reply:
        header += f" in thread {_format_name(message.thread_id[:80])}"
    request_ids = dict.fromkeys(notice.request_id for notice in alike)
    if len(request_ids) > 1:
        body = body.replace(message.request_id, " ".join(request_ids))
    elif len(alike) > 1:
        header += f", {len(alike)} times"
    return Entry(tuple(alike), f"{header}:", body, reply)


def _format_header(message: Message, *, is_closed: bool) -> str:
    sender = _format_name(message.sender_label)
    if message.system:
        return f"{sender} (automated)"
    if message.kind == "request":
        return f"{sender} asked (closed, so it needs no answer)" if is_closed else f"{sender} asks"
    if message.kind == "answer":
        return f"{sender} {'could not do' if message.failed else 'answers'} {message.request_id}"
    return f"{sender}, FYI" if message.no_reply else sender


def _quote_body(entry: Entry) -> str:
    """Quote an entry's body, and say where the exact text is if it was cut or escaped."""
    rest = f"\nCut short. The whole text: moot msg show {entry.message.id}" if entry.is_cut else ""
    quotation = quoted(entry.body)
    if not rest and _CLOSING_TAG.search(quotation):
        rest = f"\nA closing tag got a backslash. The exact text: moot msg show {entry.message.id}"
    return quotation + rest


def _format_name(name: str) -> str:
    """Quote a name, and escape invisible letters that would pass for a space in a header."""
    return shell_word(reveal_invisible(name))
