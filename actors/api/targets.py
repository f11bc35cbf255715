"""Finds the session, room or request that a caller names, or says what it could have meant."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from ...storage.addresses import OPERATOR, SYSTEM
from ...storage.errors import MootError
from ...storage.naming import local, project_of, shown
from ...storage.queues import Queue
from ...storage.records import Request, Room, Session
from ...storage.store import Store
from ..sessions.parties import THE_OPERATOR
from .scope import is_accessible, stored_in_each_project, stored_name, stored_room

_CANDIDATES = 8
_NAMES_COMPARED = 40  # of each kind, so that a mistyped name costs the same in any fleet
_SHORTEST_PREFIX = 4  # or a name such as db would stand for whoever's id begins so


def find_recipient(store: Store, project: str, target: str) -> Session:
    """A session, or the operator: by exact id, exact name or unique id prefix."""
    if target == OPERATOR:
        return THE_OPERATOR
    name = stored_name(store, project, target, store.sessions.named)
    found = store.sessions.with_id_or_name(target, name)
    if found and is_accessible(project, found.name):
        return found
    is_prefix = len(target) >= _SHORTEST_PREFIX
    matches = store.sessions.with_id_prefix(target, _CANDIDATES) if is_prefix else []
    matches = [match for match in matches if is_accessible(project, match.name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        candidates = ", ".join(f"{shown(match.name, project)} ({match.id})" for match in matches)
        raise MootError("ambiguous-target", f"{target!r} could be any of: {candidates}.")
    near = store.sessions.names_near(name[:200], _NAMES_COMPARED)
    if_none = "`moot session new NAME` makes one"
    advice = advice_on(store, project, name, store.sessions.named, near, if_none)
    raise MootError("unknown-target", f"There is no session {target[:200]!r}. {advice}")


def find_sender_id(store: Store, project: str, target: str) -> str:
    """Of a party, of `system` for automated messages, or of a deleted session that wrote lately."""
    try:
        return SYSTEM if target == SYSTEM else find_recipient(store, project, target).id
    except MootError:
        name = stored_name(store, project, target, store.sessions.named)
        if id := store.messages.recent_sender(target, name):
            return id
        raise


def find_session(store: Store, project: str, target: str) -> Session:
    session = find_recipient(store, project, target)
    if session is THE_OPERATOR:
        raise MootError("invalid", "The operator is not a session. Name one.")
    return session


def find_room(store: Store, project: str, text: str) -> Room:
    name = stored_room(store, project, text)
    if room := store.rooms.get(name):
        return room
    near = store.rooms.names_near(name[:200], _NAMES_COMPARED)
    advice = advice_on(store, project, name, store.rooms.get, near, "There are none yet")
    raise MootError(
        "unknown-room",
        f"There is no room {text[:200]!r}. {advice} `moot room create NAME` makes one.",
    )


def find_queue(store: Store, project: str, text: str) -> Queue:
    def existing(name: str) -> Queue | None:
        queue = store.queues.get(name)
        return None if queue and queue.is_deleted else queue

    name = stored_name(store, project, text, existing)
    if queue := existing(name):
        return queue
    near = [
        other for other in store.queues.names_near(name[:200], _NAMES_COMPARED) if other != name
    ]
    advice = advice_on(store, project, name, existing, near, "There are none yet")
    raise MootError(
        "unknown-queue",
        f"There is no queue {text[:200]!r}. {advice} `moot queue create NAME` makes one.",
    )


def find_request(store: Store, id: str) -> Request:
    if request := store.requests.get(id):
        return request
    raise unknown_request(id)


def unknown_request(id: str) -> MootError:
    return MootError(
        "unknown-request",
        f"There is no request {id[:200]!r}. Retention removes closed ones; "
        "`moot msg requests` lists your open ones.",
    )


def advice_on(
    store: Store,
    project: str,
    wanted: str,
    exists: Callable[[str], object],
    near: Sequence[str],
    if_none: str,
) -> str:
    """What a caller may have meant by a stored name that does not exist."""
    namesakes = stored_in_each_project(store, local(wanted))
    if elsewhere := [
        shown(n, project) for n in namesakes if is_accessible(project, n) and exists(n)
    ]:
        return f"Another project has that name: {', '.join(elsewhere[:_CANDIDATES])}."
    names = [shown(name, project) for name in near if project_of(name) == project_of(wanted)]
    if close := get_close_matches(shown(wanted, project)[:200], names, _CANDIDATES):
        return f"Did you mean: {', '.join(close)}?"
    if not names:
        return f"{if_none}."
    more = ", …" if len(names) > _CANDIDATES else ""
    return f"There are: {', '.join(names[:_CANDIDATES])}{more}."
