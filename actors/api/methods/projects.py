"""Making, listing and removing projects."""

import os
import re
from collections.abc import Callable

from attrs import frozen

from ....storage.errors import MootError
from ....storage.project_names import DEFAULT
from ....storage.records import Project
from ....storage.store import Store
from ...base.repositories import repository_at
from ...base.validation import check_project_name
from ...writer.idempotency import Attempt
from ..caller import Caller, invalid
from ..lookup import find_project
from .base import Folder, Query, Target, Write, family, method


@frozen
class ProjectInfo:
    """A project. `root` is empty once the project has been removed."""

    name: str
    root: str
    sessions: int


def _project_info(store: Store, project: Project) -> ProjectInfo:
    sessions = store.projects.count_sessions().get(project.name, 0)
    return ProjectInfo(project.name, project.root, sessions)


@family
class _ChangingProjects(Write[ProjectInfo]):
    """A write that keeps its key in the default project, since it may change the caller's own."""

    def attempt(
        self, caller: Caller, work: object, encode_result: Callable[[object], bytes] | None = None
    ) -> Attempt:
        in_the_default = Caller(caller.services, caller.sender, caller.grant)
        return super().attempt(in_the_default, work, encode_result)


@method("project.init", "operator")
class InitProject(_ChangingProjects):
    """Makes a project of `root`: a repository's main work tree, or any other folder.

    Without a `name` it takes the folder's. A project that was removed, or whose folder has moved,
    is taken up again with all that it holds.
    """

    root: Folder
    name: str = ""

    def apply(self, store: Store, caller: Caller) -> ProjectInfo:
        if not self.root:
            raise invalid("root: It is empty. Give the project's folder.")
        root, projects = os.path.realpath(self.root), store.projects.all()
        # A repository whose git folder is elsewhere has two paths, and one project is enough.
        same = [p for p in projects if p.root and repository_at(p.root) == repository_at(root)]
        if here := next((p for p in same if p.root == root), next(iter(same), None)):
            if self.name in ("", here.name):
                return _project_info(store, here)
            raise MootError("exists", f"{root} is the project {here.name} already.")
        folder = os.path.basename(root).removesuffix(".git")
        name = self.name or "-".join(re.findall(r"[^\W_][\w.]*", folder))[:64]
        check_project_name(name)
        for other in (p for p in projects if p.name.casefold() == name.casefold()):
            if other.name != name or os.path.isdir(other.root):
                raise MootError(
                    "name-taken",
                    f"There is already a project named {other.name} (case does not count). "
                    "Choose another name, as in `moot project init NAME`.",
                )
        return _project_info(store, store.projects.set_root(name, root))


@frozen
class Projects:
    """The projects. `current` is the caller's."""

    projects: tuple[ProjectInfo, ...]
    current: str


@method("project.list", also=["viewer"])
class ListProjects(Query[Projects]):
    """Lists the projects that have been made, by name."""

    def read(self, store: Store, caller: Caller) -> Projects:
        counts = store.projects.count_sessions()
        only = caller.grant.project
        made = (p for p in store.projects.all() if p.root and only in (None, p.name))
        projects = tuple(ProjectInfo(p.name, p.root, counts.get(p.name, 0)) for p in made)
        return Projects(projects, caller.project or DEFAULT)


@method("project.remove", "operator")
class RemoveProject(_ChangingProjects):
    """Returns a project's folder to the default project. It deletes nothing.

    What the project holds goes on, and is still reached as `NAME::…`.
    """

    name: Target

    def apply(self, store: Store, caller: Caller) -> ProjectInfo:
        if not find_project(store, self.name):
            raise invalid("The default project cannot be removed.")
        return _project_info(store, store.projects.set_root(self.name, ""))
