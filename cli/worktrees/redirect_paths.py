"""Redirection of variables, commands, links and files from the user's checkout to a worktree.

A queue's workers and checks get the environment of the queue's creator, and the set-up may copy or
link the user's files. Through a path to the checkout, a check would test the user's code and pass a
broken change.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from ...actors.adapters import light_adapters
from ...actors.adapters.base.settings import write_if_changed
from ...actors.base.home import write_atomically
from ...actors.base.text import one_line
from .files import is_inside, links_under, make_link
from .git import DISCOVERY_VARIABLES
from .virtualenvs import IMPORT_HOOK_FOLDER, active_virtualenv, ensure_overlay, is_virtualenv
from .workspace import WORKTREE_VARIABLE, LocalWorkspace
from .worktree import Command

# These say where a user's settings and credentials are. No check finds the project's code by them.
_UNMAPPED_VARIABLES = re.compile(
    r"HOME|TMPDIR|MOOT_HOME|XDG_\w+|SSH_AUTH_SOCK|CONDA_\w+"
    r"|\w*(CREDENTIALS|CERT|CA_BUNDLE)\w*"
    + "".join(f"|{adapter.home_variable}" for adapter in light_adapters() if adapter.home_variable)
)
_ABSOLUTE_PATH = r"(?<![\w.~-])/[^\s:;,=\"'()]+"
_RELATIVE_PROGRAM = re.compile(r"(?<![\w./~$-])([\w.][\w./-]*)/bin/")
_MAX_SETTINGS_BYTES = 64 << 10
_LINKED_FOLDER = (
    "{} leads to {}, so the check would test your checkout and not the change. Have the set-up "
    "install or copy that folder, and not link it."
)


def redirected_environment(
    layout: LocalWorkspace, slot: int, variables: Mapping[str, str]
) -> dict[str, str]:
    """Return the user's variables, with paths redirected to a slot's worktree.

    Also write the worktree's import hook and virtualenv overlay, if they are out of date.
    """
    mapper = PathMapper(layout, slot)
    env = {
        name: value if _UNMAPPED_VARIABLES.fullmatch(name) else mapper.map_variable(value)
        for name, value in variables.items()
        if name not in DISCOVERY_VARIABLES
    }
    python = os.path.join(layout.state_folder(slot), IMPORT_HOOK_FOLDER)
    mapper.write_import_hook(python)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [python, env.get("PYTHONPATH")]))
    entries: list[str] = []
    active = active_virtualenv(variables)
    for entry in variables.get("PATH", os.defpath).split(os.pathsep):
        if (mapped := mapper.map(entry)) != entry:
            entries.append(mapped)
        if active and entry.rstrip("/") == os.path.join(active, "bin"):
            env["VIRTUAL_ENV"] = ensure_overlay(active, layout.state_folder(slot))
            entries.append(os.path.join(env["VIRTUAL_ENV"], "bin"))
        # A Python environment contains tools and not the project, so it may stay on the PATH.
        if mapped == entry or _is_python_environment(os.path.dirname(entry.rstrip("/"))):
            entries.append(entry)
    env["PATH"] = os.pathsep.join(entries)
    numbered = {"MOOT_SLOT": str(slot)} if slot else {}
    return env | numbered | {"PWD": layout.start_folder(slot), WORKTREE_VARIABLE: mapper.worktree}


def redirected_command(layout: LocalWorkspace, slot: int, kind: Command) -> str:
    """Return the set-up or check command, with absolute paths redirected to a slot's worktree.

    A virtualenv's program is taken from its overlay. Paths to tracked files are redirected only in
    the check, since the set-up may have to copy from the checkout.
    """
    mapper, workspace = PathMapper(layout, slot), layout.workspace

    def replace(word: re.Match[str]) -> str:
        folder, bin, program = word[0].rpartition("/bin/")
        if is_virtualenv(folder):
            return ensure_overlay(folder, layout.state_folder(slot)) + bin + program
        mapped = mapper.map(word[0])
        must_map = kind == "check" and (os.path.lexists(mapped) or mapper.is_tracked(word[0]))
        return mapped if must_map else word[0]

    return mapper.replace_paths(workspace.check if kind == "check" else workspace.setup, replace)


class PathMapper:
    """The mapping from paths in the user's checkout to the same paths in a worktree."""

    def __init__(self, layout: LocalWorkspace, slot: int) -> None:
        self._layout = layout
        self._repository = repository = layout.repository
        self.worktree = layout.worktree_path(slot)
        main = repository.git_dir.removesuffix("/.git")  # the checkout may be a linked worktree
        self.checkouts = [
            repository.checkout,
            *({main} - {repository.git_dir, repository.checkout}),
            *filter(None, [layout.workspace.first_folder]),  # from before any `queue move`
        ]

    def map(self, path: str) -> str:
        """Return the worktree's counterpart of a path in the checkout. Leave others unchanged."""
        if os.path.isabs(path):
            # The last part may be a link out of the checkout, as a virtualenv's `python` is.
            folder, name = os.path.split(os.path.normpath(path))
            for real in (os.path.join(os.path.realpath(folder), name), os.path.realpath(path)):
                for checkout in self.checkouts:
                    if is_inside(real, checkout):
                        return self.worktree + real.removeprefix(checkout)
        return path

    def is_tracked(self, path: str) -> bool:
        """Return whether a path is in the user's index, even if a task has deleted it."""
        mapped = self.map(path)
        return mapped != path and os.path.relpath(mapped, self.worktree) in self._tracked

    @cached_property
    def _tracked(self) -> set[str]:
        """The files in the user's index, and the folders above them."""
        paths = {"."}
        for path in self._repository.git.listing("ls-files", "-z"):
            while path and path not in paths:
                paths.add(path)
                path = os.path.dirname(path)
        return paths

    def map_variable(self, value: str) -> str:
        """Map every path in the value of an environment variable."""
        parts = (self.map(part) for part in value.split(os.pathsep))
        return self.replace_paths(os.pathsep.join(parts), lambda word: self.map(word[0]))

    def replace_paths(self, text: str, replace: Callable[[re.Match[str]], str]) -> str:
        """Replace each absolute path in a text, even in a checkout whose name has a space."""
        known = "|".join(rf"{re.escape(path)}(?![\w.-])[^\s:;,=\"'()]*" for path in self.checkouts)
        return re.sub(f"{known}|{_ABSOLUTE_PATH}", replace, text)

    def virtualenvs_named_in_check(self) -> list[str]:
        """List the checkout's virtualenvs that the check names, as in `.venv/bin/pytest`."""
        named = _RELATIVE_PROGRAM.findall(self._layout.workspace.check)
        paths = {os.path.normpath(os.path.join(self._layout.subfolder, folder)) for folder in named}
        inside = (path for path in sorted(paths) if not path.startswith(".."))
        return [path for path in inside if is_virtualenv(f"{self._repository.checkout}/{path}")]

    def redirect_links(self) -> str:
        """Repoint the worktree's links to tracked files of the checkout. Return an error, or "".

        A link inside a linked folder of the checkout is the user's, so it is only reported.
        """
        for link in links_under(self.worktree):
            target = os.path.realpath(link)
            if self.is_tracked(target):
                make_link(link, self.map(target))
            elif self.map(target) != target and os.path.isdir(target):
                for inner in links_under(target):
                    if self.is_tracked(code := os.path.realpath(inner)):
                        name = os.path.relpath(link + inner.removeprefix(target), self.worktree)
                        return _LINKED_FOLDER.format(one_line(name), one_line(code))
        return ""

    def redirect_files(self, files: Iterable[str]) -> None:
        """Rewrite paths to tracked parts of the checkout in small text files, such as `.env`."""

        def mapped(word: re.Match[str]) -> str:
            return self.map(word[0]) if self.is_tracked(word[0]) else word[0]

        for name in files:
            file = Path(self.worktree, name)
            is_ours = file.is_file() and file.parent.resolve() == file.parent
            if not is_ours or file.stat().st_size > _MAX_SETTINGS_BYTES:
                continue
            text = os.fsdecode(file.read_bytes())
            if "\0" in text or not any(checkout in text for checkout in self.checkouts):
                continue
            if (changed := self.replace_paths(text, mapped)) != text:
                # The file may be a link to the user's own, so replace it and do not write to it.
                write_atomically(str(file), os.fsencode(changed), synced="no", private=False)

    def write_import_hook(self, folder: str) -> None:
        """Copy `redirect_imports.py` to `folder` as `sitecustomize.py`, with the paths to map."""
        write_if_changed(f"{folder}/paths", "\0".join([self.worktree, *self.checkouts]))
        hook = Path(__file__).with_name("redirect_imports.py").read_text()
        write_if_changed(f"{folder}/sitecustomize.py", hook)


def _is_python_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))
