"""Keeps what the set-up has put in a worktree from leading to the code in the user's checkout.

Through such a link or path, a check would test the user's code and pass a broken change.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ...actors.base.home import write_atomically
from ...actors.base.text import one_line
from .environment import Mover
from .files import links_under, make_link

_LARGEST_SETTINGS_BYTES = 64 << 10


def redirect_links(mover: Mover) -> str:
    """Points each link to a tracked part of the checkout at the same place in the worktree.

    A link inside a folder that was borrowed from the checkout is the user's, and cannot be changed.
    If there is such a one, the sentence that is returned says so.
    """
    for link in links_under(mover.worktree):
        target = os.path.realpath(link)
        if mover.is_tracked(target):
            make_link(link, mover.path(target))
        elif mover.path(target) != target and os.path.isdir(target):
            for inner in links_under(target):
                if mover.is_tracked(code := os.path.realpath(inner)):
                    name = os.path.relpath(link + inner.removeprefix(target), mover.worktree)
                    return (
                        f"{one_line(name)} leads to {one_line(code)}, so the check would test your "
                        "checkout and not the change. Have the set-up install or copy that folder, "
                        "and not link it."
                    )
    return ""


def redirect_paths_in(files: Iterable[str], mover: Mover) -> None:
    """Moves the paths to tracked parts of the checkout in small text files, such as `.env`."""

    def moved(word: re.Match[str]) -> str:
        return mover.path(word[0]) if mover.is_tracked(word[0]) else word[0]

    for name in files:
        file = Path(mover.worktree, name)
        is_ours = file.is_file() and file.parent.resolve() == file.parent
        if not is_ours or file.stat().st_size > _LARGEST_SETTINGS_BYTES:
            continue
        text = os.fsdecode(file.read_bytes())
        if "\0" in text or not any(checkout in text for checkout in mover.checkouts):
            continue
        if (changed := mover.replace_paths(text, moved)) != text:
            # It may be a link to the user's own file, so it is replaced and not written to.
            write_atomically(str(file), os.fsencode(changed), synced="no", private=False)
