"""A session's unread mail: finding a reason to wake in it, composing its Page, marking it read."""

from collections.abc import Iterable, Sequence

from attrs import evolve

from ...storage.addresses import ROOM
from ...storage.project_names import shown, shown_stream
from ...storage.read_positions import Ack
from ...storage.records import Mark, Message, Request, Session, SessionSnapshot, seen_from
from ...storage.store import Store
from ..base.limits import PAGE_CHARACTERS
from ..config.settings import Config
from ..sessions import events
from ..sessions.state_changes import apply_events
from ..supervisor.open_waits import OpenWaits
from .page import LISTED, SECTIONS, Backlog, ContextChange, Page, format_page

_PAGE_CANDIDATES = 160  # about as many one-line messages as fit in a Page


def format_page_for_project(project: str, backlog: Backlog) -> Page:
    """Format a Page whose text has the names of `project`. Its other fields keep stored names."""
    streams = {item.stream for item in (*backlog.messages, *backlog.own_posts, *backlog.gaps)}
    streams |= {ROOM + change.room for change in backlog.contexts}
    to_shown = {stream: shown_stream(stream, project) for stream in streams}
    to_stored = {name: stream for stream, name in to_shown.items()}
    requests = [evolve(r, asker_name=shown(r.asker_name, project)) for r in backlog.open_requests]
    translated = evolve(
        backlog,
        messages=[seen_from(project, message) for message in backlog.messages],
        contexts=[_change_seen_from(project, change) for change in backlog.contexts],
        open_requests=requests,
        own_posts=_rename_streams(backlog.own_posts, to_shown),
        gaps=_rename_streams(backlog.gaps, to_shown),
    )
    page = format_page(translated)
    by_id = {message.id: message for message in backlog.messages}

    sections = {
        name: tuple(evolve(by_id[message.id], body=message.body) for message in getattr(page, name))
        for name in SECTIONS
    }
    return evolve(page, **sections, receipt=_rename_streams(page.receipt, to_stored))


def _change_seen_from(project: str, change: ContextChange) -> ContextChange:
    author = shown(change.revision.author_name, project)
    room = shown_stream(ROOM + change.room, project).removeprefix(ROOM)
    return ContextChange(room, evolve(change.revision, author_name=author))


def _rename_streams(marks: Iterable[Mark], streams: dict[str, str]) -> tuple[Mark, ...]:
    return tuple(evolve(mark, stream=streams[mark.stream]) for mark in marks)


def oldest_waking_mail(store: Store, session: Session, hidden: Sequence[Mark] = ()) -> int:
    """Return the serial of the oldest waking message or change of context not `hidden`, or 0."""
    return store.backlogs.oldest_waking_serial(session.id, hidden, session.dormant_through)


def oldest_undelivered_waking_mail(
    store: Store, open_waits: OpenWaits, session: Session, hidden: Sequence[Mark]
) -> int:
    """Return the serial of the oldest waking mail that no open wait will deliver, or 0."""
    if session.id in open_waits.pagers:  # a pager delivers the rooms as well as the inbox
        return 0
    after, with_inbox = session.dormant_through, not open_waits.is_listening(session)
    return store.backlogs.oldest_waking_serial(session.id, hidden, after, with_inbox=with_inbox)


def compose_page(
    store: Store, snapshot: SessionSnapshot, hidden: Sequence[Mark], *, wakes: bool = False
) -> Page:
    """Compose a Page without the `hidden` mail. Pass `wakes` if it is known, to save a query."""
    reader, backlogs = snapshot.session.id, store.backlogs
    tallies = backlogs.tallies(reader)
    unread = sum(tally.unread for tally in tallies)
    unread -= backlogs.count_hidden(reader, hidden) if unread else 0
    ids = backlogs.most_urgent(reader, hidden, _PAGE_CANDIDATES) if unread else []
    found = store.messages.get_all(ids, clip=PAGE_CHARACTERS + 1) if unread else {}
    messages = [found[id] for id in ids]
    revisions = backlogs.unseen_revisions(reader, hidden) if snapshot.is_in_rooms else {}
    has_new = bool(unread or revisions)
    open_requests, open_count = (
        store.requests.read_but_open(reader, LISTED) if snapshot.is_asked else ([], 0)
    )
    asked = store.requests.get_all([m.request_id for m in messages if m.kind == "request"])
    told = {(mark.stream, seq) for mark in hidden for seq in mark.seqs}
    gaps = [t for t in tallies if t.missed and (t.stream, t.pruned_seq) not in told]
    owed = {id for id, r in asked.items() if (r.status, r.target_id) == ("pending", reader)}
    may_have_posted = has_new and snapshot.is_in_rooms
    backlog = Backlog(
        wakes=wakes or (has_new and bool(backlogs.oldest_waking_serial(reader, hidden))),
        messages=messages,
        contexts=[ContextChange(room, revision) for room, revision in revisions.items()],
        open_requests=open_requests,
        more_open_requests=open_count - len(open_requests),
        closed_requests={message.request_id for message in messages} - owed,
        own_posts=backlogs.own_posts(reader, _PAGE_CANDIDATES) if may_have_posted else (),
        unread=unread,
        missed=sum(gap.missed for gap in gaps),
        gaps=[Mark(gap.stream, (gap.pruned_seq,)) for gap in gaps],
    )
    return format_page_for_project(snapshot.session.project, backlog)


def with_whole_bodies(store: Store, page: Page, project: str) -> Page:
    """Return a Page for an embedding program: with uncut bodies, and the names of `project`."""
    whole = store.messages.get_all(page.cut)
    cut_sections: dict[str, Sequence[Message]] = {name: getattr(page, name) for name in SECTIONS}
    sections = {
        name: tuple(seen_from(project, whole.get(message.id, message)) for message in section)
        for name, section in cut_sections.items()
    }
    return evolve(page, **sections, receipt=())


def mark_read(store: Store, reader_id: str, marks: Sequence[Mark]) -> None:
    """Mark the messages as read, and the revisions of rooms' contexts as seen."""
    acks = [Ack(mark.stream, mark.seqs, told_of_gap=not mark.awaited) for mark in marks]
    store.positions.ack(reader_id, acks)
    for mark in marks:
        if mark.revision:
            store.rooms.mark_revision_seen(mark.stream.removeprefix(ROOM), reader_id, mark.revision)
    store.changes.sessions.add(reader_id)


def mark_question_read(store: Store, request: Request) -> None:
    """Mark read a question that was answered or taken back before any wake could mark it."""
    if question := store.messages.get(request.message_id, clip=1):
        mark_read(store, request.target_id, [Mark(question.stream, (question.seq,), awaited=True)])


def record_wake(store: Store, config: Config, reader: Session, marks: Sequence[Mark]) -> None:
    """Record `marks` as the session's last wake, from which its own messages count their hops."""
    chain = store.backlogs.longest_chain(reader.id, marks)
    apply_events(store, config, reader, events.mail_read(chain))
