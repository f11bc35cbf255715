"""Resolving the names that callers give, with suggestions for a name that does not exist."""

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

_MAX_SUGGESTIONS = 8
_NAMES_COMPARED = 40  # of each kind, so that a mistyped name costs the same in any fleet
_SHORTEST_ID_PREFIX = 4  # so that a name such as db does not match an id that begins with it


class OnlyProject(str):
    """The project of a caller that may access no other, by name or by id."""


def is_accessible(project: str, stored_name: str) -> bool:
    return not isinstance(project, OnlyProject) or project_of(stored_name) == project


def outside_project_error(what: str) -> MootError:
    return MootError("forbidden", f"{what} is not in the one project that this token is for.")


def stored_name(store: Store, project: str, text: str, exists: Callable[[str], object]) -> str:
    """Resolve a name to its stored form. `shop::x` is in shop, unless `project` has that name."""
    other, rest = _split_project(store, text)
    own = stored(project, text)
    name = own if other is None or not rest or exists(own) else stored(other, rest)
    if not is_accessible(project, name):
        raise outside_project_error(repr(text[:200]))
    return name


def stored_in_each_project(store: Store, name: str) -> list[str]:
    return [name, *(stored(project.name, name) for project in store.projects.all())]


def _split_project(store: Store, text: str) -> tuple[str | None, str]:
    """Split `shop::x` into the project and the rest. The project is None if there is no such."""
    prefix, across, rest = text.partition(ACROSS)
    names = [project.name for project in store.projects.all()] if across else []
    if names and prefix in (*names, DEFAULT):
        return "" if prefix == DEFAULT else prefix, rest
    return None, text


def stored_topic(store: Store, project: str, topic: str) -> str:
    """Return a topic's stored name. The daemon's own topics are the same in every project."""
    if topic.startswith(SYSTEM_TOPICS) and isinstance(project, OnlyProject):
        raise outside_project_error(topic)
    if not topic or topic.startswith(SYSTEM_TOPICS):
        return topic
    name = stored_name(store, project, topic, lambda own: store.streams.get(own).last_seq)
    check_writable_topic(local(name))  # or `default::inbox:ID` would be a way into an inbox
    return name


def stored_room(store: Store, project: str, name: str) -> str:
    return stored_name(store, project, name, store.rooms.get)


def resolve_listing(store: Store, project: str | None, prefix: str) -> tuple[str | None, str]:
    """Return the project and the prefix to list. A prefix such as `shop::` chooses the project."""
    kind = ROOM if prefix.startswith(ROOM) else ""
    name = prefix.removeprefix(kind)
    other, rest = _split_project(store, name)
    if other is None or store.streams.has_prefix(kind + stored(project or "", name)):
        return project, prefix
    if isinstance(project, OnlyProject) and other != project:
        raise outside_project_error(repr(prefix[:200]))
    return other, kind + rest


def find_project(store: Store, name: str) -> str:
    """Return a project's stored name, which is "" for the default. Raise if it is unknown."""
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
    """Return the repository's own project, or else the innermost one around it or the folder."""
    by_root = {project.root: project.name for project in projects if project.root}
    repository_of_root = {root: root for root in by_root}
    if by_root and repository and not os.path.isdir(os.path.join(repository, ".git")):
        # A repository whose git folder is elsewhere may be registered by either of the two paths.
        repository_of_root = {root: repository_at(root) for root in by_root}
    own = [root for root in by_root if repository in (root, repository_of_root[root])]
    # Each project keeps its own work tree. Linked worktrees go to the project of the git folder.
    if len(own) > 1:
        top = top_of(folder)
        own.sort(key=lambda root: (root != top, os.path.exists(os.path.join(root, ".git"))))
    around = [r for r in by_root if _is_in(folder, r) or _is_in(repository, repository_of_root[r])]
    return by_root.get(own[0] if own else max(around, key=len, default=""), "")


def _is_in(path: str, folder: str) -> bool:
    return bool(path) and os.path.join(path, "").startswith(os.path.join(folder, ""))


def find_recipient(store: Store, project: str, target: str) -> Session:
    """Return a session or the operator, by exact id, exact name or unique id prefix."""
    if target == OPERATOR:
        return THE_OPERATOR
    name = stored_name(store, project, target, store.sessions.named)
    found = store.sessions.with_id_or_name(target, name)
    if found and is_accessible(project, found.name):
        return found
    is_prefix = len(target) >= _SHORTEST_ID_PREFIX
    matches = store.sessions.with_id_prefix(target, _MAX_SUGGESTIONS) if is_prefix else []
    matches = [match for match in matches if is_accessible(project, match.name)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        candidates = ", ".join(f"{shown(match.name, project)} ({match.id})" for match in matches)
        raise MootError("ambiguous-target", f"{target!r} could be any of: {candidates}.")
    near = store.sessions.names_near(name[:200], _NAMES_COMPARED)
    if_none = "`moot session new NAME` makes one"
    advice = _suggest_names(store, project, name, store.sessions.named, near, if_none)
    raise MootError("unknown-target", f"There is no session {target[:200]!r}. {advice}")


def find_sender_id(store: Store, project: str, target: str) -> str:
    """Return the id of a session, the operator, `system` or a deleted but recent sender."""
    try:
        return SYSTEM if target == SYSTEM else find_recipient(store, project, target).id
    except MootError:
        name = stored_name(store, project, target, store.sessions.named)
        if id := store.messages.recent_sender(target, name):
            return id
        raise


def find_session(store: Store, project: str, target: str) -> Session:
    """Return the session that `target` names. Raise if it is unknown or the operator."""
    session = find_recipient(store, project, target)
    if session is THE_OPERATOR:
        raise MootError("invalid", "The operator is not a session. Name one.")
    return session


def find_room(store: Store, project: str, text: str) -> Room:
    name = stored_room(store, project, text)
    if room := store.rooms.get(name):
        return room
    near = store.rooms.names_near(name[:200], _NAMES_COMPARED)
    advice = _suggest_names(store, project, name, store.rooms.get, near, "There are none yet")
    advice += " `moot room create NAME` makes one."
    raise MootError("unknown-room", f"There is no room {text[:200]!r}. {advice}")


def find_queue(store: Store, project: str, text: str) -> Queue:
    """Return the queue that `text` names. Raise if it is unknown or marked as deleted."""

    def existing(name: str) -> Queue | None:
        queue = store.queues.get(name)
        return None if queue and queue.is_deleted else queue

    name = stored_name(store, project, text, existing)
    if queue := existing(name):
        return queue
    near = [n for n in store.queues.names_near(name[:200], _NAMES_COMPARED) if n != name]
    advice = _suggest_names(store, project, name, existing, near, "There are none yet")
    advice += " `moot queue create NAME` makes one."
    raise MootError("unknown-queue", f"There is no queue {text[:200]!r}. {advice}")


def find_request(store: Store, id: str) -> Request:
    if request := store.requests.get(id):
        return request
    raise unknown_request(id)


def unknown_request(id: str) -> MootError:
    advice = "Retention removes closed ones; `moot msg requests` lists your open ones."
    return MootError("unknown-request", f"There is no request {id[:200]!r}. {advice}")


def _suggest_names(
    store: Store,
    project: str,
    wanted: str,
    exists: Callable[[str], object],
    near: Sequence[str],
    if_none: str,
) -> str:
    """Return a sentence that suggests what was meant by a stored name that does not exist."""
    same = stored_in_each_project(store, local(wanted))
    if elsewhere := [shown(n, project) for n in same if is_accessible(project, n) and exists(n)]:
        return f"Another project has that name: {', '.join(elsewhere[:_MAX_SUGGESTIONS])}."
    names = [shown(name, project) for name in near if project_of(name) == project_of(wanted)]
    if close := get_close_matches(shown(wanted, project)[:200], names, _MAX_SUGGESTIONS):
        return f"Did you mean: {', '.join(close)}?"
    if not names:
        return f"{if_none}."
    more = ", …" if len(names) > _MAX_SUGGESTIONS else ""
    return f"There are: {', '.join(names[:_MAX_SUGGESTIONS])}{more}."
