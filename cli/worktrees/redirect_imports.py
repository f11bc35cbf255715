"""An import hook that makes Python load a worktree's code in place of the user's checkout.

moot copies this file beside each worktree as `sitecustomize.py`, and the project's own Python runs
it at start-up. So it imports nothing from moot, and has to work on old versions too.

A package that was installed in editable mode points at the checkout, by a path or by an import
hook. Putting the worktree first on the path is not enough: a module that a task has deleted would
still be found in the checkout.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_HERE = os.path.dirname(os.path.abspath(__file__))


class WorktreeFinder:
    """A finder that asks the other finders, and redirects what they find in a checkout."""

    def __init__(self, worktree: str, checkouts: Sequence[str]) -> None:
        self._worktree = worktree
        self._checkouts = checkouts
        self._pythons = tuple(os.path.realpath(p) + os.sep for p in (sys.prefix, sys.base_prefix))

    def map_path(self, path: str) -> str:
        """Return the worktree's counterpart of a checkout's path, unless it is installed code."""
        real = os.path.realpath(path) + os.sep
        is_installed = "/site-packages/" in real or real.startswith(self._pythons)
        for checkout in self._checkouts:
            is_inside_python = checkout.startswith(self._pythons) and "/site-packages/" not in real
            if real.startswith(checkout) and (is_inside_python or not is_installed):
                return os.path.normpath(os.path.join(self._worktree, real[len(checkout) :]))
        return path

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Find a module with the later finders, and redirect it into the worktree."""
        path = path and [self.map_path(entry) for entry in path]
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self._map_spec(name, spec)
        return None

    def _map_spec(self, name: str, spec: ModuleSpec) -> ModuleSpec | None:
        """Return `spec` redirected into the worktree. Raise if the worktree lacks its file."""
        if not (spec.has_location and spec.origin):
            return spec
        origin = self.map_path(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"No module named {name!r} in the worktree", name=name)
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, origin)


def _run_shadowed_sitecustomize() -> None:
    """Run the `sitecustomize` that Python would have found without this one, if any."""
    from importlib.machinery import PathFinder

    others = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


def _install() -> None:
    """Read the paths that moot wrote beside this file, and put the finder first in line."""
    with open(os.path.join(_HERE, "paths"), "rb") as file:
        worktree, *checkouts = os.fsdecode(file.read()).split("\0")
    siblings = os.path.dirname(worktree)  # a set-up may have installed another slot's worktree
    others = [os.path.join(siblings, name) for name in os.listdir(siblings) if name != "state"]
    finder = WorktreeFinder(worktree, [p + os.sep for p in (*checkouts, *others) if p != worktree])
    sys.path[:] = [entry and finder.map_path(entry) for entry in sys.path]
    sys.meta_path.insert(0, finder)
    _run_shadowed_sitecustomize()


if __name__ == "sitecustomize":
    _install()
