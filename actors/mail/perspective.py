"""Lays a Page out for a reader in a project, whose names for things are not the stored ones."""

from collections.abc import Iterable

from attrs import evolve

from ...storage.addresses import ROOM
from ...storage.naming import shown, shown_stream
from ...storage.records import Mark, Message, seen_from
from .page import Backlog, ContextChange, Page, format_page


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
