"""Turns a name, as a caller in some project wrote it, into the stored one."""

import os
from collections.abc import Callable, Sequence

from ...storage.addresses import ACROSS, ROOM, SYSTEM_TOPICS
from ...storage.errors import MootError
from ...storage.naming import DEFAULT, local, project_of, stored
from ...storage.records import Project
from ...storage.store import Store
from ..base.names import check_writable_topic
from ..base.repositories import repository_at, top_of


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
