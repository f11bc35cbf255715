"""The search for landed tasks in a branch that a person may have squashed, rebased or reset."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from .branches import TASK_TRAILER, Branch
from .git import GitError
from .repository import Repository


def find_landed_commits(
    branch: Branch, targets: Iterable[str], landed: Mapping[str, str]
) -> dict[str, str]:
    """Map each task's id to a commit with its change, if one of the `targets` has that change.

    `landed` maps the ids to the commits with which the tasks landed.
    """
    repository, targets = branch.repository, list(filter(None, targets))
    existing = set(_rev_list(repository, landed.values(), "--no-walk"))
    unreachable = set(_rev_list(repository, [*existing, *(f"^{target}" for target in targets)]))
    reachable = existing - unreachable
    found = {id: commit for id, commit in landed.items() if commit in reachable}
    for target in targets:
        if left := {id: commit for id, commit in landed.items() if id not in found}:
            found |= _find_by_trailer(repository, target, left, existing)
    for target in targets:
        left = {id: c for id, c in landed.items() if id not in found and c in existing}
        commits = _find_by_content(branch, target, list(left.values()))
        found |= {id: commit for id, commit in left.items() if commit in commits}
    return found


def _rev_list(repository: Repository, revisions: Iterable[str], *options: str) -> list[str]:
    lines = "".join(f"{revision}\n" for revision in revisions)
    listing = repository.git("rev-list", "--ignore-missing", *options, "--stdin", input=lines)
    return listing.split()


def _find_by_trailer(
    repository: Repository, target: str, landed: Mapping[str, str], existing: set[str]
) -> dict[str, str]:
    """Map tasks to the commits of `target` whose trailers name them, as after a rebase."""
    older = [f"^{commit}" for commit in landed.values() if commit in existing][:1]
    options = ("--grep=Moot-Task:", "--no-commit-header", "--format=%H %B%x00")
    messages = repository.git.listing("rev-list", *options, target, *older)
    named = {id: text.split()[0] for text in messages for id in TASK_TRAILER.findall(text)}
    return {id: named[id] for id in landed if id in named}


def _find_by_content(branch: Branch, target: str, commits: list[str]) -> set[str]:
    """Return the commits, given oldest first, whose changes `target` has under another message."""
    repository, found, examined = branch.repository, set[str](), set[str]()
    tree = repository.resolve(target, "tree")
    for head in reversed(commits):
        if head in examined:
            continue
        chain = set(_rev_list(repository, [head, f"^{target}"])).intersection(commits)
        examined |= chain
        if repository.is_ancestor(target, head):  # the target is older, so it cannot have them
            continue
        with suppress(GitError):  # the two may have no history in common
            if branch.is_merged(head, target):
                found |= chain
            else:
                found |= {c for c in chain if repository.cherry_pick(c, target) == (tree, [])}
    return found
