"""Finds the git repository of a folder by reading files, since starting git would take too long.

The rules are those of gitrepository-layout(5). A work tree's `.git` is its git folder, or a file
that names one. The git folder of a linked worktree names the shared one in its file `commondir`.
A submodule's git folder is under `modules` in that of the work tree around it.
"""

import os

_HEX_DIGITS = frozenset("0123456789abcdef")
_LONGEST_GIT_LINE = 8192


def repository_of(folder: str) -> str:
    """Return a path that is the same from every work tree of a repository, or "" outside any.

    That is its main work tree, unless git has no record of one. For a bare repository, and for one
    made with `--separate-git-dir`, it is the git folder.
    """
    _, git_folder = _find_top_and_git_folder(folder)
    return git_folder and _repository_for(git_folder)


def current_repository() -> str:
    """Return the repository of the current folder, or "" if it has none or has been deleted."""
    try:
        return repository_of(os.getcwd())
    except FileNotFoundError:
        return ""


def repository_at(root: str) -> str:
    """Return the repository whose main work tree or git folder is `root`, or else `root`."""
    git_folder = git_folder_of(root) or root
    is_main = _is_a_git_folder(git_folder) and _common_git_folder(git_folder) == git_folder
    return _repository_for(git_folder) if is_main else _without_git_folder(root)


def root_of(folder: str) -> str:
    """Return the folder by which a person knows the repository around `folder`, or ""."""
    top, git_folder = _find_top_and_git_folder(folder)
    repository = git_folder and _repository_for(git_folder)
    if not repository or git_folder_of(repository):
        return repository
    shared = _common_git_folder(git_folder)
    return top if shared == git_folder else repository if os.path.isdir(repository) else shared


def top_of(folder: str) -> str:
    """Return the top of the work tree around `folder`, or "" outside any repository."""
    return _find_top_and_git_folder(folder)[0]


def git_folder_of(top: str) -> str:
    """Return the git folder of the work tree that begins at `top`, or "" if none begins there."""
    path = os.path.join(top, ".git")
    if (line := _first_line(path)).startswith("gitdir: "):
        path = os.path.realpath(os.path.join(top, line.removeprefix("gitdir: ")))
    return path if _is_a_git_folder(path) else ""


def _find_top_and_git_folder(folder: str) -> tuple[str, str]:
    """Return the top and the git folder of the nearest work tree or bare repository."""
    top = os.path.realpath(folder)
    while not (git_folder := git_folder_of(top)):
        if _is_a_git_folder(top):
            return _without_git_folder(top), top
        # git looks past a `.git` folder that is no repository, but stops at such a file.
        if top == os.path.dirname(top) or os.path.isfile(os.path.join(top, ".git")):
            return "", ""
        top = os.path.dirname(top)
    return top, git_folder


def _repository_for(git_folder: str) -> str:
    """Return the path that identifies the repository of a git folder, as `repository_of` does."""
    shared = above = _common_git_folder(git_folder)
    if (parent := _without_git_folder(shared)) != shared:
        return parent
    while above := above.rpartition("/modules/")[0]:
        if _is_a_git_folder(above):  # it is a submodule, of which each worktree has its own copy
            return os.path.join(_repository_for(above), shared.removeprefix(f"{above}/modules/"))
    parent = os.path.dirname(shared)
    return parent if git_folder_of(parent) == shared else shared


def _without_git_folder(path: str) -> str:
    """Drop a last `.git`, or the `.bare` in which people keep a repository among its worktrees."""
    parent, name = os.path.split(path)
    return parent if name in (".git", ".bare") else path


def _common_git_folder(git_folder: str) -> str:
    """Return the git folder that a linked worktree shares, or else `git_folder` itself."""
    line = _first_line(os.path.join(git_folder, "commondir"))
    return os.path.realpath(os.path.join(git_folder, line)) if line else git_folder


def _is_a_git_folder(path: str) -> bool:
    """Return whether a folder has what git asks of a repository: a valid HEAD, objects and refs."""
    head = os.path.join(path, "HEAD")
    line = _first_line(head)
    is_a_commit = len(line) >= 40 and set(line) <= _HEX_DIGITS
    if not (line.startswith("ref:") or is_a_commit or os.path.islink(head)):
        return False
    shared = _common_git_folder(path)
    return all(os.path.isdir(os.path.join(shared, name)) for name in ("objects", "refs"))


def _first_line(file: str) -> str:
    """Return a file's first line, or "" if there is no such file or it cannot be read."""
    if not os.path.isfile(file):  # opening a named pipe would block
        return ""
    try:
        with open(file, "rb") as lines:
            return os.fsdecode(
                lines.readline(_LONGEST_GIT_LINE).rstrip(b"\r\n").partition(b"\0")[0]
            )
    except OSError:
        return ""
