"""Finds the session, room or request that a caller names, or says what it could have meant."""

import os
from collections.abc import Callable, Sequence
from difflib import get_close_matches

from ...storage.addresses import ACROSS, OPERATOR, ROOM, SYSTEM, SYSTEM_TOPICS
from ...storage.errors import MootError
from ...storage.project_names import DEFAULT, local, project_of, shown, stored
from ...storage.queues import Queue
from ...storage.records import Project, Request, Room, Session
from ...storage.store import Store
from ..base.repositories import repository_at, top_of
from ..base.validation import check_writable_topic
from ..sessions.state_changes import THE_OPERATOR


class OnlyProject(str):
    """The project of a caller that reaches no other. From it, no name or id leads across."""


def is_accessible(project: str, stored_name: str) -> bool:
    return not isinstance(project, OnlyProject) or project_of(stored_name) == project


def beyond_the_project(what: str) -> MootError:
    return MootError("forbidden", f"{what} is not in the one project that this token is for.")


def stored_name(store: Store, project: str, text: str, exists: Callable[[str], object]) -> str:
    """`shop::reviewer` reaches across, unless the caller's project has exactly that name."""
    other, rest = split(store, text)
    own = stored(project, text)
    name = own if other is None or not rest or exists(own) else stored(other, rest)
    if not is_accessible(project, name):
        raise beyond_the_project(repr(text[:200]))
    return name


def stored_in_each_project(store: Store, name: str) -> list[str]:
    return [name, *(stored(project.name, name) for project in store.projects.all())]


def split(store: Store, text: str) -> tuple[str | None, str]:
    """The project that `text` starts with, if there is such a one, and the rest of it."""
    prefix, across, rest = text.partition(ACROSS)
    names = [project.name for project in store.projects.all()] if across else []
    if names and prefix in (*names, DEFAULT):
        return "" if prefix == DEFAULT else prefix, rest
    return None, text


def stored_topic(store: Store, project: str, topic: str) -> str:
    """The daemon's own topics are the same in every project."""
    if topic.startswith(SYSTEM_TOPICS) and isinstance(project, OnlyProject):
        raise beyond_the_project(topic)
    if not topic or topic.startswith(SYSTEM_TOPICS):
        return topic
    name = stored_name(store, project, topic, lambda own: store.streams.get(own).last_seq)
    check_writable_topic(local(name))  # or `default::inbox:ID` would be a way into an inbox
    return name


def stored_room(store: Store, project: str, name: str) -> str:
    return stored_name(store, project, name, store.rooms.get)


def listed(store: Store, project: str | None, prefix: str) -> tuple[str | None, str]:
    """The project and the prefix that a listing is for. One like `shop::` chooses the project."""
    kind = ROOM if prefix.startswith(ROOM) else ""
    other, rest = split(store, prefix.removeprefix(kind))
    if other is None or store.streams.has_prefix(
        kind + stored(project or "", prefix.removeprefix(kind))
    ):
        return project, prefix
    if isinstance(project, OnlyProject) and other != project:
        raise beyond_the_project(repr(prefix[:200]))
    return other, kind + rest


def find_project(store: Store, name: str) -> str:
    if name == DEFAULT:
        return ""
    names = [project.name for project in store.projects.all() if project.root]
    if name not in names:
        raise MootError(
            "unknown-project",
            f"There is no project {name[:80]!r}. There are: {', '.join([DEFAULT, *names])}. "
            "`moot project init` makes one of the current folder.",
        )
    return name


def project_at(projects: Sequence[Project], folder: str, repository: str) -> str:
    """The repository's own project, or else the innermost one around it or around the folder."""
    by_root = {project.root: project.name for project in projects if project.root}
    stands_for = {root: root for root in by_root}
    if by_root and repository and not os.path.isdir(os.path.join(repository, ".git")):
        # A repository whose git folder is elsewhere may be registered by either of the two paths.
        stands_for = {root: repository_at(root) for root in by_root}
    own = [root for root in by_root if repository in (root, stands_for[root])]
    if len(own) > 1:  # each keeps its work tree, and that of the git folder has the linked ones
        top = top_of(folder)
        own.sort(key=lambda root: (root != top, os.path.exists(os.path.join(root, ".git"))))
    around = [r for r in by_root if _is_in(folder, r) or _is_in(repository, stands_for[r])]
    return by_root.get(own[0] if own else max(around, key=len, default=""), "")


def _is_in(path: str, folder: str) -> bool:
    return bool(path) and os.path.join(path, "").startswith(os.path.join(folder, ""))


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
