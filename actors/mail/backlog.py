"""What a session has not seen yet: whether that is a reason to wake, and its Page."""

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


def format_page_for_project(project: str, backlog: Backlog) -> Page:
    """Only the text has the reader's names. The rest keeps the stored ones, as any result does."""
    streams = {item.stream for item in (*backlog.messages, *backlog.own_posts, *backlog.gaps)}
    streams |= {ROOM + change.room for change in backlog.contexts}
    to_shown = {stream: shown_stream(stream, project) for stream in streams}
    to_stored = {name: stream for stream, name in to_shown.items()}
    page = format_page(
        evolve(
            backlog,
            messages=[seen_from(project, message) for message in backlog.messages],
            contexts=[_change_seen_from(project, change) for change in backlog.contexts],
            open_requests=[
                evolve(request, asker_name=shown(request.asker_name, project))
                for request in backlog.open_requests
            ],
            own_posts=_renamed(backlog.own_posts, to_shown),
            gaps=_renamed(backlog.gaps, to_shown),
        )
    )
    by_id = {message.id: message for message in backlog.messages}

    def as_stored(messages: Iterable[Message]) -> tuple[Message, ...]:
        return tuple(evolve(by_id[message.id], body=message.body) for message in messages)

    return evolve(
        page,
        notices=as_stored(page.notices),
        requests=as_stored(page.requests),
        messages=as_stored(page.messages),
        rooms=as_stored(page.rooms),
        receipt=_renamed(page.receipt, to_stored),
    )


def _change_seen_from(project: str, change: ContextChange) -> ContextChange:
    author = shown(change.revision.author_name, project)
    room = shown_stream(ROOM + change.room, project).removeprefix(ROOM)
    return ContextChange(room, evolve(change.revision, author_name=author))


def _renamed(marks: Iterable[Mark], streams: dict[str, str]) -> tuple[Mark, ...]:
    return tuple(evolve(mark, stream=streams[mark.stream]) for mark in marks)


_CANDIDATES = 160  # about as many one-line messages as fit in a Page


def oldest_waking_mail(store: Store, session: Session, hidden: Sequence[Mark] = ()) -> int:
    """The serial of the oldest message or change of context that should wake it, or 0.

    `hidden` is the mail that is in someone's hands already.
    """
    return store.backlogs.oldest_waking_serial(session.id, hidden, session.dormant_through)


def oldest_undelivered_waking_mail(
    store: Store, presence: OpenWaits, session: Session, hidden: Sequence[Mark]
) -> int:
    """A pager gets everything. Whoever is blocked on the inbox gets that, but not the rooms."""
    if session.id in presence.pagers:
        return 0
    return store.backlogs.oldest_waking_serial(
        session.id,
        hidden,
        session.dormant_through,
        with_inbox=not presence.is_listening(session),
    )


def compose_page(
    store: Store, standing: SessionSnapshot, hidden: Sequence[Mark], *, wakes: bool = False
) -> Page:
    """`wakes` saves a look for a caller who has just found a reason to wake."""
    reader, backlogs = standing.session.id, store.backlogs
    tallies = backlogs.tallies(reader)
    unread = sum(tally.unread for tally in tallies)
    unread -= backlogs.count_hidden(reader, hidden) if unread else 0
    messages = _most_urgent(store, reader, hidden) if unread else []
    revisions = backlogs.unseen_revisions(reader, hidden) if standing.is_in_rooms else {}
    has_news = bool(unread or revisions)
    open_requests, open_count = (
        store.requests.read_but_open(reader, LISTED) if standing.is_asked else ([], 0)
    )
    asked = store.requests.get_all([m.request_id for m in messages if m.kind == "request"])
    told = {(mark.stream, seq) for mark in hidden for seq in mark.seqs}
    gaps = [t for t in tallies if t.missed and (t.stream, t.pruned_seq) not in told]
    return format_page_for_project(
        standing.session.project,
        Backlog(
            wakes=wakes or (has_news and bool(backlogs.oldest_waking_serial(reader, hidden))),
            messages=messages,
            contexts=[ContextChange(room, revision) for room, revision in revisions.items()],
            open_requests=open_requests,
            more_open_requests=open_count - len(open_requests),
            closed_requests={m.request_id for m in messages}
            - {
                id
                for id, request in asked.items()
                if (request.status, request.target_id) == ("pending", reader)
            },
            own_posts=backlogs.own_posts(reader, _CANDIDATES)
            if has_news and standing.is_in_rooms
            else (),
            unread=unread,
            missed=sum(gap.missed for gap in gaps),
            gaps=[Mark(gap.stream, (gap.pruned_seq,)) for gap in gaps],
        ),
    )


def with_whole_bodies(store: Store, page: Page, project: str) -> Page:
    """For a program in this process, so it also has the names that its reader would write."""
    sections: dict[str, Sequence[Message]] = {name: getattr(page, name) for name in SECTIONS}
    whole = store.messages.get_all(page.cut)
    return evolve(
        page,
        receipt=(),
        **{
            name: tuple(seen_from(project, whole.get(message.id, message)) for message in section)
            for name, section in sections.items()
        },
    )


def mark_read(store: Store, reader_id: str, marks: Sequence[Mark]) -> None:
    store.positions.ack(
        reader_id, [Ack(mark.stream, mark.seqs, told_of_gap=not mark.awaited) for mark in marks]
    )
    for mark in marks:
        if mark.revision:
            store.rooms.see_revision(mark.stream.removeprefix(ROOM), reader_id, mark.revision)
    store.changes.sessions.add(reader_id)


def mark_question_read(store: Store, request: Request) -> None:
    """For the operator, who has no wake that would mark what it has just answered."""
    if question := store.messages.get(request.message_id, clip=1):
        mark_read(store, request.target_id, [Mark(question.stream, (question.seq,), awaited=True)])


def note_wake(store: Store, config: Config, reader: Session, marks: Sequence[Mark]) -> None:
    """Makes `marks` the session's last wake, from which its own messages count their hops."""
    apply_events(
        store, config, reader, events.MailRead(store.backlogs.longest_chain(reader.id, marks))
    )


def _most_urgent(store: Store, reader: str, hidden: Sequence[Mark]) -> list[Message]:
    ids = store.backlogs.most_urgent(reader, hidden, _CANDIDATES)
    found = store.messages.get_all(ids, clip=PAGE_CHARACTERS + 1)
    return [found[id] for id in ids]
