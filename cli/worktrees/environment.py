"""The variables for a process in a worktree, with no path left that leads to the user's checkout.

A queue's workers and checks get the environment of whoever made it. If a path in that still
pointed at the checkout, a check would test the user's code and pass a broken change.
"""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from glob import escape, glob
from pathlib import Path

from ..agents.files import write_if_changed
from .files import is_inside, remove_path
from .git import DISCOVERY_VARIABLES
from .layout import Layout
from .worktree import OVERLAY

# Set for agents and checks, so that moot can find the processes that they leave behind.
WORKTREE_VARIABLE = "MOOT_WORKTREE"

# These say where a user's settings and credentials are. No check finds the project's code by them.
_LEFT_AS_THEY_ARE = re.compile(
    r"HOME|TMPDIR|(MOOT|CODEX|GEMINI_CLI)_HOME|CLAUDE_CONFIG_DIR|XDG_\w+|SSH_AUTH_SOCK|CONDA_\w+"
    r"|\w*(CREDENTIALS|CERT|CA_BUNDLE)\w*"
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w.~-])/[^\s:;,=\"'()]+")
_LARGEST_SCRIPT_BYTES = 64 << 10


def environment_in(layout: Layout, slot: int, variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the user's variables as they have to be in one worktree."""
    mover = _Mover(layout, slot)
    env = {
        name: value if _LEFT_AS_THEY_ARE.fullmatch(name) else mover.in_a_variable(value)
        for name, value in variables.items()
        if name not in DISCOVERY_VARIABLES
    }
    python = os.path.join(layout.state_of(slot), "python")
    _write_the_import_hook(python, mover)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [python, env.get("PYTHONPATH")]))
    entries: list[str] = []
    active = _active_virtualenv(variables)
    for entry in variables.get("PATH", os.defpath).split(os.pathsep):
        if (moved := mover.path(entry)) != entry:
            entries.append(moved)
        if active and entry.rstrip("/") == os.path.join(active, "bin"):
            overlay = os.path.join(layout.state_of(slot), OVERLAY)
            _make_an_overlay(active, overlay, python)
            entries.append(os.path.join(overlay, "bin"))
            env["VIRTUAL_ENV"] = overlay
        # A Python environment holds tools and not the project, so it may stay.
        if moved == entry or _is_a_python_environment(os.path.dirname(entry.rstrip("/"))):
            entries.append(entry)
    env["PATH"] = os.pathsep.join(entries)
    numbered = {"MOOT_SLOT": str(slot)} if slot else {}
    return env | numbered | {"PWD": layout.start_folder(slot), WORKTREE_VARIABLE: mover.worktree}


def check_in(layout: Layout, slot: int) -> str:
    """Returns the check, with each path to a tracked part of the checkout moved to the worktree."""
    mover = _Mover(layout, slot)

    def moved_if_there(word: re.Match[str]) -> str:
        moved = mover.path(word[0])
        return moved if os.path.lexists(moved) or mover.is_tracked(word[0]) else word[0]

    return mover.replace_paths(layout.workspace.check, moved_if_there)


class _Mover:
    """Maps paths in the user's checkout to the same places in a worktree."""

    def __init__(self, layout: Layout, slot: int) -> None:
        self._repository = repository = layout.repository
        self.worktree = layout.path_of(slot)
        main = repository.git_dir.removesuffix("/.git")  # the checkout may be a linked worktree
        self.checkouts = [
            repository.checkout,
            *({main} - {repository.git_dir, repository.checkout}),
        ]

    def path(self, path: str) -> str:
        if os.path.isabs(path):
            # The last part may be a link out of the checkout, as a virtualenv's `python` is.
            folder, name = os.path.split(os.path.normpath(path))
            for real in (os.path.join(os.path.realpath(folder), name), os.path.realpath(path)):
                for checkout in self.checkouts:
                    if is_inside(real, checkout):
                        return self.worktree + real.removeprefix(checkout)
        return path

    def is_tracked(self, path: str) -> bool:
        """Whether the user's own index has it, in which case a task may have deleted it."""
        relative = os.path.relpath(self.path(path), self.worktree)
        return self.path(path) != path and bool(self._repository.git("ls-files", "--", relative))

    def in_a_variable(self, value: str) -> str:
        parts = (self.path(part) for part in value.split(os.pathsep))
        return self.replace_paths(os.pathsep.join(parts), lambda word: self.path(word[0]))

    def replace_paths(self, text: str, replace: Callable[[re.Match[str]], str]) -> str:
        """Replaces each absolute path in a text, also one in a checkout whose name has a space."""
        known = "|".join(rf"{re.escape(path)}(?![\w.-])[^\s:;,=\"'()]*" for path in self.checkouts)
        return re.sub(f"{known}|{_ABSOLUTE_PATH.pattern}", replace, text)


def _write_the_import_hook(folder: str, mover: _Mover) -> None:
    write_if_changed(os.path.join(folder, "paths"), "\0".join([mover.worktree, *mover.checkouts]))
    hook = Path(__file__).with_name("redirect_imports.py").read_text()
    write_if_changed(os.path.join(folder, "sitecustomize.py"), hook)


def _is_a_python_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, sign)) for sign in ("pyvenv.cfg", "conda-meta"))


def _active_virtualenv(variables: Mapping[str, str]) -> str:
    """Returns the virtualenv that `python3` is from, if it is from one."""
    python = shutil.which("python3", path=variables.get("PATH", os.defpath)) or ""
    folder = os.path.dirname(os.path.dirname(python))
    return folder if os.path.isabs(folder) and os.path.exists(f"{folder}/pyvenv.cfg") else ""


def _make_an_overlay(original: str, overlay: str, hook_folder: str) -> None:
    """Makes a virtualenv that has all the packages and scripts of the user's, but installs apart.

    Without it, a set-up such as `pip install -e .` would point the user's own at the worktree.
    """
    done, wanted = (
        Path(overlay, "made-from"),
        f"{original} {os.stat(f'{original}/bin').st_mtime_ns}",
    )
    if done.exists() and done.read_text() == wanted:
        return
    remove_path(overlay)
    os.makedirs(os.path.join(overlay, "bin"))
    shutil.copy(os.path.join(original, "pyvenv.cfg"), overlay)
    for packages in glob(f"{escape(original)}/lib/*/site-packages"):
        own = Path(overlay, os.path.relpath(packages, original))
        own.mkdir(parents=True)
        # The hook's folder is here too, for a command that sets a PYTHONPATH of its own.
        first = f"import sys; {hook_folder!r} in sys.path or sys.path.insert(0, {hook_folder!r})"
        (own / "zz-moot.pth").write_text(f"{first}\nimport site; site.addsitedir({packages!r})\n")
    for program in Path(original, "bin").iterdir():
        copy = Path(overlay, "bin", program.name)
        if re.fullmatch(r"(python|pypy)[\d.]*t?", program.name):
            copy.symlink_to(program.resolve())
        elif program.is_file() and program.stat().st_size < _LARGEST_SCRIPT_BYTES:
            script, interpreter = program.read_bytes(), os.fsencode(f"{original}/bin/python")
            if script.startswith(b"#!") and interpreter in script:
                copy.write_bytes(script.replace(interpreter, os.fsencode(f"{overlay}/bin/python")))
                copy.chmod(0o755)
    done.write_text(wanted)
