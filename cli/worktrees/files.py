"""Operations on the untracked files of a worktree. None of them writes through a link."""

import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePath

from .git import Git


def remove_path(path: str) -> None:
    """Remove a file, a link or a whole folder, if it exists."""
    path = path.rstrip("/")
    if os.path.isdir(path) and not os.path.islink(path):
        for folder, subfolders, _ in os.walk(path):  # tools such as Go make read-only folders
            for name in subfolders:
                if not os.path.islink(inner := os.path.join(folder, name)):
                    os.chmod(inner, stat.S_IRWXU)
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.remove(path)


def covering_entry(path: str, entries: Collection[str]) -> str:
    """Return the entry that is `path` or a folder above it, or "". Folders end in a slash."""
    candidates = (path, *(f"{folder}/" for folder in PurePath(path).parents))
    return next((candidate for candidate in candidates if candidate in entries), "")


def is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


def list_under(root: str, entry: str) -> Iterator[str]:
    """Yield the files and links at or below `entry`, relative to `root`."""
    path = os.path.join(root, entry.rstrip("/"))
    if os.path.isdir(path) and not os.path.islink(path):
        for name in sorted(os.listdir(path)):
            yield from list_under(root, os.path.join(entry, name))
    elif os.path.islink(path) or os.path.isfile(path):
        yield entry.rstrip("/")


def list_newer_than(stamp: str, root: str) -> list[str]:
    """List the files below `root` that were written after the file `stamp`."""
    return _find(root, "!", "-type", "d", "-newer", stamp)


def links_under(root: str) -> list[str]:
    """List the full paths of the symbolic links below `root`."""
    return [os.path.join(root, path) for path in _find(root, "-type", "l")]


def _find(root: str, *conditions: str) -> list[str]:
    """Run `find`, which is fast on the hundred thousand files that dependencies may have."""
    command = [shutil.which("find", path=os.defpath) or "find", ".", *conditions, "-print0"]
    found = subprocess.run(command, cwd=root, capture_output=True)
    return [path.removeprefix("./") for path in os.fsdecode(found.stdout).split("\0") if path]


def move_if_free(source: str, target: str) -> None:
    """Move a file or a folder, unless something is in the way."""
    source, target = source.rstrip("/"), target.rstrip("/")
    if os.path.lexists(source) and not os.path.lexists(target) and _make_parents(target):
        os.rename(source, target)


def list_included_files(git: Git) -> list[str]:
    """List the untracked files of the user's checkout that `.worktreeinclude` names."""
    if not os.path.isfile(os.path.join(git.folder, ".worktreeinclude")):
        return []
    listed = git.listing("ls-files", "-z", "--others", "--ignored", "-X", ".worktreeinclude")
    return [path for path in listed if not path.endswith("/")]  # those are other repositories


def copy_from_checkout(paths: Collection[str], checkout: str, worktree: str) -> None:
    """Copy files into a worktree, so that no link among the copies leads back to the checkout."""
    for path in paths:
        source = os.path.realpath(os.path.join(checkout, path))
        target = os.path.join(worktree, path)
        inner = os.path.relpath(source, checkout)
        if not (os.path.exists(source) and _make_parents(target)):
            continue
        if not is_inside(source, checkout):
            make_link(target, source)
        elif inner != path and (inner in paths or os.path.isdir(source)):
            make_link(target, os.path.join(worktree, inner))
        elif size_and_mtime(source) != size_and_mtime(target):
            remove_path(target)
            shutil.copy2(source, target)


def make_link(path: str, target: str) -> None:
    """Put a link at `path`, replacing whatever is there."""
    if _make_parents(path):
        remove_path(path)
        os.symlink(target, path)


def size_and_mtime(path: str) -> list[int]:
    """Return a file's size and mtime in nanoseconds, or [] if it is missing."""
    with suppress(FileNotFoundError, NotADirectoryError):
        found = os.lstat(path)
        return [found.st_size, found.st_mtime_ns]
    return []


def _make_parents(path: str) -> bool:
    """Create the folders above a path. Return False if a file or a link is in the way."""
    folder = os.path.dirname(path)
    if os.path.realpath(folder) == folder:
        with suppress(FileExistsError, NotADirectoryError):
            os.makedirs(folder, exist_ok=True)
            return True
    return False
