"""The Page: what a session has to know now, laid out for a model within a budget."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from attrs import frozen

from ...storage.addresses import ROOM
from ...storage.records import Mark, Message, Request, Revision
from ..base.limits import PAGE_CHARACTERS
from ..base.prompt_markers import PAGE_OPENING
from ..base.text import counted, one_line, shell_word
from .page_entries import Entry, entries_for, format_entries, without_closing_tags

_FRAME_CHARACTERS = 500  # kept back for the opening and the closing lines
_FAIR_SHARE = 700  # what each later message is sure to get before an earlier one runs long
_SHORTEST_EXCERPT = 200
SECTIONS = ("notices", "requests", "messages", "rooms")
LISTED = 5  # of the open requests, and of the changed contexts


@frozen
class ContextChange:
    room: str
    revision: Revision


@frozen
class Backlog:
    """What a Page could show. `messages` come most urgent first, and `unread` counts them all."""

    wakes: bool = False
    messages: Sequence[Message] = ()
    contexts: Sequence[ContextChange] = ()
    open_requests: Sequence[Request] = ()
    more_open_requests: int = 0
    closed_requests: Collection[str] = ()
    own_posts: Sequence[Mark] = ()
    unread: int = 0
    missed: int = 0
    gaps: Sequence[Mark] = ()  # the last seq that retention took, where it took unread mail


@frozen
class Page:
    """Write `text` out, then pass `receipt` to `page.ack`. It is empty if nothing is new.

    `wakes` says that there is a reason to wake. `cut` has the ids of shortened messages, which
    `msg.show` gives whole.
    """

    status: Literal["shown", "timeout", "retired", "ended"]
    text: str
    wakes: bool
    notices: tuple[Message, ...]
    requests: tuple[Message, ...]
    messages: tuple[Message, ...]
    rooms: tuple[Message, ...]
    cut: tuple[str, ...]
    left_out: int
    receipt: tuple[Mark, ...]


def no_page(status: Literal["shown", "timeout", "retired", "ended"]) -> Page:
    return Page(status, "", False, (), (), (), (), (), 0, ())


def format_page(backlog: Backlog) -> Page:
    """Lay out as much of a backlog as fits, with a receipt for exactly that much."""
    reminders = [_open_request_line(request) for request in backlog.open_requests[:LISTED]]
    if hidden := len(backlog.open_requests) + backlog.more_open_requests - len(reminders):
        reminders.append(f"{counted(hidden, 'more open request')}: moot msg requests")
    contexts = backlog.contexts[:LISTED]
    context_lines = [_context_line(change) for change in contexts]
    room = (
        PAGE_CHARACTERS
        - _FRAME_CHARACTERS
        - sum(_utf16_length(line) + 1 for line in reminders + context_lines)
    )
    entries = _fit_entries(entries_for(backlog.messages, backlog.closed_requests), room)
    entries.sort(key=lambda entry: _page_order(entry.message))
    shown = sorted((message for entry in entries for message in entry.messages), key=_page_order)

    lines = [format_entries(entries)] if entries else []
    lines += reminders + context_lines
    left_out = backlog.unread - len(shown) + len(backlog.contexts) - len(contexts)
    if left_out:
        lines.append(f"{counted(left_out, 'more item')} did not fit. For the rest: moot page")
    if backlog.missed:
        lines.append(f"Retention removed {counted(backlog.missed, 'message')} unread.")
    text = "\n".join([PAGE_OPENING, *lines]) if lines else "moot Page. Nothing new."

    notices, requests, messages, rooms = (
        tuple(message for message in shown if _section_of(message) == section)
        for section in SECTIONS
    )
    cut = tuple(entry.message.id for entry in entries if entry.is_cut)
    marks = [Mark(m.stream, (m.seq,)) for m in sorted(shown, key=lambda message: message.seq)]
    receipt = _receipt([*marks, *backlog.own_posts], contexts) if marks or contexts else ()
    receipt += tuple(backlog.gaps)
    sections = notices, requests, messages, rooms
    return Page("shown", text, backlog.wakes, *sections, cut, left_out, receipt)


def _fit_entries(whole: Sequence[Entry], room: int) -> list[Entry]:
    """Return the entries that fit in `room` characters, shortened to leave each a fair share."""
    shares = [min(_entry_size(entry), _FAIR_SHARE) for entry in whole]
    entries: list[Entry] = []
    for index, entry in enumerate(whole):
        allowance = max(_FAIR_SHARE, room - sum(shares[index + 1 :]))
        entry = _shorten(entry, min(allowance, room))
        if entries and _entry_size(entry) > room:
            break
        entries.append(entry)
        room -= _entry_size(entry)
    return entries


def _shorten(entry: Entry, allowance: int) -> Entry:
    """Cut an entry to its allowance. Notices that share one stay whole, to hide no request."""
    keep = len(entry.body)
    while _entry_size(entry) > allowance and keep > _SHORTEST_EXCERPT and len(entry.messages) == 1:
        keep = max(_SHORTEST_EXCERPT, min(keep - 20, keep * allowance // _entry_size(entry)))
        entry = entry.cut_to(keep)
    return entry


def _entry_size(entry: Entry) -> int:
    """Return the most that an entry adds to a Page, which is when it shares no header."""
    return _utf16_length(format_entries([entry])) + 1


def _utf16_length(text: str) -> int:
    """Count UTF-16 units, as Claude Code and Gemini CLI do for their limits. An emoji is two."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _section_of(message: Message) -> str:
    if message.system:
        return "notices"
    if message.kind == "request":
        return "requests"
    return "rooms" if message.stream.startswith(ROOM) else "messages"


def _page_order(message: Message) -> tuple[bool, str, int, int]:
    """Return a sort key. The inbox comes first, so that none of it is under a room's heading."""
    section = SECTIONS.index(_section_of(message))
    return message.stream.startswith(ROOM), message.stream, section, message.seq


def _open_request_line(request: Request) -> str:
    return without_closing_tags(
        f"Still open: {request.id} from {one_line(request.asker_name, 40)}. "
        f'Read: moot msg show {request.message_id} Respond: moot msg respond {request.id} "TEXT"'
    )


def _context_line(change: ContextChange) -> str:
    author = one_line(change.revision.author_name or "operator", 40)
    return without_closing_tags(
        f"The context of {one_line(change.room, 40)} is at revision {change.revision.revision}, "
        f"changed by {author}. Read: moot room context show {shell_word(change.room)}"
    )


def _receipt(marks: Sequence[Mark], contexts: Sequence[ContextChange]) -> tuple[Mark, ...]:
    """Merge the marks and the changed contexts into one mark for each stream."""
    seqs: defaultdict[str, list[int]] = defaultdict(list)
    for mark in marks:
        seqs[mark.stream] += mark.seqs
    revisions = {ROOM + change.room: change.revision.revision for change in contexts}
    return tuple(
        Mark(stream, tuple(seqs[stream]), revisions.get(stream, 0))
        for stream in sorted({*seqs, *revisions})
    )
