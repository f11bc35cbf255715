"""Renewing a coding queue's environment from a shell that may be set up for other code.

The new shell has the new key, but it may have no virtualenv, or that of another clone. A check
would then fail every change, or test code that no task has touched. Only paths into the queue's own
checkout are redirected to its worktrees. So the variables by which code is found stay as they were.
"""

import os
import re

from ..base.repositories import top_of
from ..writer.environments import Variables

WORKTREE_LOCATION = ("HOME", "XDG_DATA_HOME")  # the variables that say where worktrees are

_FINDS_CODE = re.compile(
    r"[A-Z]+PATH|(NODE|GEM|PKG_CONFIG|\w*LIBRARY|\w*INCLUDE)_PATH|\w*LIB"
    r"|PYTHONHOME|GEM_HOME|VIRTUAL_ENV\w*|CONDA_\w+"
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w.~:/-])/[^\s:;,=\"'()]+|(?<=:)/(?!/)[^\s:;,=\"'()]+")


def renewed_variables(old: Variables, new: Variables, folder: str) -> dict[str, str]:
    """Return the `new` variables, with the `old` ones that locate the code in `folder`."""
    own = top_of(folder)
    harmless = ("", own, os.path.realpath(new.get("HOME", "/")))  # dotfiles may be a repository

    def checkouts_in(value: str) -> set[str]:
        return {top_of(path) for path in _ABSOLUTE_PATH.findall(value)}

    def stays(name: str) -> bool:
        if name in WORKTREE_LOCATION or _FINDS_CODE.fullmatch(name):
            return True
        if name in new:
            return not checkouts_in(new[name]).issubset(harmless)
        return bool(own) and own in checkouts_in(old[name])

    def is_foreign(entry: str) -> bool:
        top = top_of(entry) if os.path.isabs(entry) else ""
        return top != own and (top not in harmless or _is_in_a_python_environment(entry))

    kept = {name for name in {*old, *new} if stays(name)}
    variables = {name: new[name] for name in new.keys() - kept}
    variables |= {name: old[name] for name in old.keys() & kept}
    before, after = (each.get("PATH", os.defpath).split(os.pathsep) for each in (old, new))
    first = [
        entry
        for entry in before
        if entry not in after and (own in checkouts_in(entry) or _is_in_a_python_environment(entry))
    ]
    last = [entry for entry in after if entry not in before and is_foreign(entry)]
    entries = [*first, *(entry for entry in after if entry not in last), *last]
    return variables | {"PATH": os.pathsep.join(entries)}


def _is_in_a_python_environment(entry: str) -> bool:
    folder = os.path.dirname(entry.rstrip("/"))
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pyvenv.cfg", "conda-meta"))
