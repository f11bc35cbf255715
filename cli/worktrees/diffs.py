"""The text of `queue diff`: a summary of the change, and then its patch."""

from ...actors.base.limits import BODY_BYTES
from ...actors.base.text import counted
from ...storage.jobs import JobResult
from .git import GitError
from .layout import Layout
from .repository import Repository

_COMMITS_LISTED = 200


def diff_of_commit(repository: Repository, commit: str, *, summary_only: bool) -> JobResult:
    message = repository.git("log", "-1", "--no-show-signature", "--format=%B", commit)
    # As in `git show`, the indent keeps a patch in the answer from passing for the real one.
    heading = "\n".join(f"    {line}".rstrip() for line in message.strip().split("\n"))
    return _diff(repository, f"commit {commit}\n\n{heading}", f"{commit}^", commit, summary_only)


def diff_of_branch(layout: Layout, *, summary_only: bool) -> JobResult:
    """Returns all that the branch has changed since it left its base."""
    repository, branch = layout.repository, layout.branch
    name = layout.workspace.base.removeprefix("refs/heads/")
    tip, base = branch.tip(), branch.base_commit(layout.workspace.base)
    if not (tip and base):
        raise GitError(f"{name if tip else branch.name} does not exist any more.")
    fork = repository.git("merge-base", base, tip)
    if fork == tip:
        return JobResult(detail=f"{branch.name} has nothing that {name} lacks.", commit=tip)
    history = ("--reverse", "--no-commit-header", "--format=%h %s", f"{fork}..{tip}")
    commits = repository.git("rev-list", *history).split("\n")
    lines = [f"{branch.name} is {counted(len(commits), 'commit')} ahead of {name}:"]
    lines += [f"  {line}" for line in commits[:_COMMITS_LISTED]]
    if hidden := len(commits[_COMMITS_LISTED:]):
        lines.append(f"  and {hidden:,} more")
    return _diff(repository, "\n".join(lines), fork, tip, summary_only)


def _diff(
    repository: Repository, heading: str, old: str, new: str, summary_only: bool
) -> JobResult:
    what = ("--stat=100",) if summary_only else ("--stat=100", "--patch")
    with repository.git.start("diff-tree", "-r", "-M", *what, old, new) as process:
        assert process.stdout
        patch = process.stdout.read(BODY_BYTES + 1)
        if is_cut := len(patch) > BODY_BYTES:
            process.kill()
    if process.returncode and not is_cut:
        raise GitError(f"git cannot compare {old[:12]} with {new[:12]}.")
    data = f"{heading}\n\n".encode(errors="surrogateescape")[:BODY_BYTES] + patch[:BODY_BYTES]
    note = f"It is cut short at 4 MiB. For all of it: git diff {old} {new}" if is_cut else ""
    return JobResult("ok", note, data.decode(errors="replace").replace("\0", "\ufffd"), new)
