"""The git jobs of coding queues, and the one function that runs them: `run_job`.

Theory of operation
-------------------

The runtime never runs git. It stores a `JobSpec`, and the machine that has the repository passes
that to `run_job` on a thread. Each kind of job is the `_Job` method of the same name. A task goes
through prepare, save, apply, check and land, and through reopen if it needs a repair.
`actors/queues/landing.py` chooses the order.

A job may be interrupted at any point and run again from its start, so each is safe to repeat. A job
locks the slot that it uses, and its git processes inherit the lock, so a repeated job waits for
those of a killed one. Failures of git or of files are returned as results, not raised.
"""

import os
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager, suppress
from threading import Event

from attrs import evolve

from ...actors.base.home import Home
from ...actors.base.limits import BODY_BYTES
from ...actors.base.repositories import git_folder_of, repository_of
from ...actors.base.text import counted, one_line, shell_word
from ...storage.jobs import JobResult, JobSpec, JobStatus
from ...storage.records import Workspace
from ..spawning.variable_rules import RUN_VARIABLE
from .files import remove_path
from .git import GitError
from .linked_worktree import read_branch_moves
from .processes import (
    JobCancelled,
    command_marker,
    end_services,
    kill_background_processes,
    run_command,
)
from .redirect_paths import PathMapper, redirected_command, redirected_environment
from .repository import Merge, NoCheckout, NoRepository, Repository
from .verify import find_landed_commits
from .workspace import WORKTREE_VARIABLE, LocalWorkspace, workspace_folder
from .worktree import CannotSave, Command, Worktree

_POLL_SECONDS = 0.5
_SAVE_RETRY_SECONDS = (0.1, 1)
_MAX_PATHS = 20
_MAX_COMMITS = 200


def run_job(spec: JobSpec, variables: Mapping[str, str], home: Home, cancelled: Event) -> JobResult:
    """Run a job and return its result. `variables` come from the queue's or session's creator."""
    try:
        return _Job(spec, variables, home, cancelled).run()
    except JobCancelled:
        return JobResult("error", "It was called off.")
    except (GitError, OSError) as error:
        folder = workspace_folder(spec.workspace, variables)
        if spec.kind == "remove":
            return _kept_result(folder, error) if os.path.exists(folder) else JobResult()
        is_gone = isinstance(error, NoCheckout | NoRepository)
        if is_gone and spec.workspace.landmark and spec.kind != "locate":
            return JobResult("no-checkout", _describe_missing_checkout(spec.workspace))
        if is_gone and spec.task:  # a host's own folder has gone
            return _error_result("no-checkout", error)
        is_no_repository = isinstance(error, NoRepository) and spec.kind == "open"
        return _error_result("no-repository" if is_no_repository else "error", error)


class _Job:
    """One execution of a job, with a method for each kind."""

    def __init__(
        self, spec: JobSpec, variables: Mapping[str, str], home: Home, cancelled: Event
    ) -> None:
        self._spec = spec
        self._variables = variables
        self._home = home
        self._cancelled = cancelled
        self._layout = LocalWorkspace(spec.workspace, variables)
        self._repository = self._layout.repository
        self._branch = self._layout.branch

    def run(self) -> JobResult:
        """Check the repository, and call the method for the job's kind, retrying failed saves."""
        spec = self._spec
        handler: Callable[[], JobResult] = getattr(self, f"_{spec.kind}")
        if spec.needs_branch and not self._branch.tip():
            raise GitError(
                f"The repository on this machine has no branch {self._branch.name}, since the "
                "queue began on another."
            )
        if spec.workspace.landmark and spec.kind != "locate":
            is_root = self._repository.subfolder == "."
            if not (is_root and self._layout.is_same_repository()):
                raise NoCheckout(f"{spec.workspace.folder} has become part of another repository.")
        for pause in _SAVE_RETRY_SECONDS:
            with suppress(CannotSave):  # the failure may be transient, as when git was killed
                return handler()
            time.sleep(pause)
        try:
            return handler()
        except CannotSave as error:
            return _kept_result(self._layout.worktree_path(spec.slot), error)

    @contextmanager
    def _locked_worktree(self, slot: int | None = None) -> Generator[Worktree]:
        """Lock a slot, kill the processes that were left running in it, and yield its worktree."""
        slot = self._spec.slot if slot is None else slot
        with self._layout.locked(slot):
            if self._cancelled.is_set():  # a later job may have had the worktree meanwhile
                raise JobCancelled
            if slot:  # in a session's own worktree (slot 0), processes may be a person's
                kill_background_processes(self._layout.worktree_path(slot))
            yield self._layout.worktree(slot)

    def _trusted_tip(self) -> str:
        """Return the branch's tip without any unchecked commits. Create the branch if needed."""
        tip = self._branch.ensure_tip(self._spec.workspace.base, may_restart=self._spec.may_restart)
        return self._undo_worker_commits(tip)

    def _undo_worker_commits(self, tip: str) -> str:
        """Return `tip` without the unchecked commits of a worker that switched to the branch.

        Pin those commits and move the branch back, unless it is still checked out.
        """
        all_moves = self._branch_moves_by_worktree().values()
        trusted = next((moves[tip] for moves in all_moves if tip in moves), tip)
        if trusted != tip and not self._branch.checked_out_in():
            self._repository.pin(tip, f"{self._layout.label}/unchecked")
            self._branch.move(tip, trusted)
        return trusted

    def _branch_moves_by_worktree(self) -> dict[str, dict[str, str]]:
        """Map each of the queue's worktrees to the moves of the local branch that it made."""
        slots = () if self._spec.workspace.remote else filter(None, self._layout.slots())
        paths, folders = map(self._layout.worktree_path, slots), self._repository.admin_folders()
        return {p: read_branch_moves(folders[p], self._branch.name) for p in paths if p in folders}

    def _detach_from_branch(self, worktree: Worktree) -> None:
        """If the worker switched to the queue's branch, detach HEAD and undo its commits there."""
        if self._branch_moves_by_worktree().get(worktree.path):
            worktree.linked.detach(worktree.record.base)
            self._undo_worker_commits(self._branch.tip())

    def _open(self) -> JobResult:
        """Find the base of a new queue, create its branch, and describe the repository."""
        layout, git = self._layout, self._repository.git
        base = layout.find_base(self._home)
        tip = self._branch.ensure_tip(base, may_restart=True)
        warnings, newer = self._describe_blocker(), f"{tip}..{self._branch.base_commit(base)}"
        if count := int(git("rev-list", "--count", "--no-merges", newer)):
            lacks = f"lacks {counted(count, 'commit')} of {base.removeprefix('refs/heads/')}"
            warnings = f"{self._branch.name} goes on from where it was, and {lacks}. {warnings}"
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return JobResult(
            detail=warnings.strip(),
            commit=tip,
            base=base,
            folder=self._repository.checkout,
            subfolder=layout.subfolder,
            repository=repository_of(self._repository.checkout),
            # This commit is so old that every clone has it, and no rebase is likely to replace it.
            landmark=git("rev-list", "--first-parent", "--max-count=100", tip).split()[-1],
            uncommitted=len(git.listing(*status)),
        )

    def _resolve(self) -> JobResult:
        """Check that a base and a remote exist, for `queue set`."""
        return JobResult(base=self._layout.find_base(self._home))

    def _locate(self) -> JobResult:
        """Check that the queue can continue in another checkout, for `queue move`."""
        layout, old, new = self._layout, self._spec.moved_from, self._repository
        if not layout.is_same_repository():
            raise GitError(
                f"{new.checkout} is another repository: it lacks the commit "
                f"{layout.workspace.landmark[:12]}, which {old} had."
            )
        if git_folder_of(old):
            before = Repository(evolve(new.git, folder=old))
            if before.git_dir != new.git_dir and before.resolve(self._branch.ref):
                raise GitError(
                    f"{old} is still there and has the branch {self._branch.name}, and "
                    f"{new.checkout} is no worktree of it."
                )
        layout.check_folder_location(self._home)
        return JobResult(folder=new.checkout, repository=repository_of(new.checkout))

    def _prepare(self) -> JobResult:
        """Reset a slot's worktree to the branch's tip, and run the set-up for a new attempt.

        With a `commit`, the attempt goes on with that unfinished change, if this machine has it.
        """
        spec, repository = self._spec, self._repository
        has_check, result, paths = bool(spec.workspace.check), JobResult(), ()
        with self._locked_worktree() as worktree:
            base, tree = self._trusted_tip(), self._find_unfinished_tree()
            if tree:
                base = repository.resolve(f"{spec.commit}^")
                paths = _printable_paths(repository.changed_files(base, spec.commit))
            if not (tree and worktree.has_saved(spec.task, tree)):
                worktree.start_task(base, spec.task, has_check=has_check)
                result = self._set_up(worktree)
                if tree and result.status == "ok":
                    worktree.reopen(Merge(tree, []), base, has_check=has_check)
        if result.status != "ok":
            return evolve(result, status="no-set-up")
        check = redirected_command(self._layout, spec.slot, "check")
        folder = self._layout.start_folder(spec.slot)
        return JobResult(commit=base, paths=paths, folder=folder, check=check)

    def _find_unfinished_tree(self) -> str:
        """Return the tree of the change that an attempt goes on with, or "" if there is none."""
        if self._spec.commit:
            with suppress(GitError):  # it was made on another machine, or has been pruned
                self._branch.ensure_commit(self._spec.commit)
                return self._repository.resolve(self._spec.commit, "tree")
        return ""

    def _save(self) -> JobResult:
        """Commit the worker's change, and report whether it is empty or has conflict markers."""
        spec, repository = self._spec, self._repository
        with self._locked_worktree() as worktree:
            if not os.path.isdir(worktree.path):
                raise GitError(f"The worktree {worktree.path} has been deleted.")
            commit, left_out = worktree.save(spec.message)
            marked = worktree.files_with_markers(commit) if commit else []
            self._detach_from_branch(worktree)
            base = worktree.record.base
        if not commit:
            return JobResult("unchanged", paths=_printable_paths(left_out))
        self._branch.publish(commit, self._branch.work_ref(spec.task, commit))
        saved = JobResult(commit=commit, parent=base, size=repository.diff_size(commit))
        if marked:
            detail = f"Its change has conflict markers in {_summarize_paths(marked)}."
            return evolve(saved, status="markers", detail=detail, paths=_printable_paths(marked))
        return evolve(saved, paths=_printable_paths(left_out))

    def _apply(self) -> JobResult:
        """Cherry-pick a saved change onto its target, making the candidate to check and land."""
        spec, repository = self._spec, self._repository
        onto = self._target_commit()
        tree, conflicts = repository.cherry_pick(spec.commit, onto)
        if conflicts:
            detail = f"Its change conflicts with the branch in {_summarize_paths(conflicts)}."
            return JobResult("conflict", detail, parent=onto, paths=_printable_paths(conflicts))
        if tree == repository.resolve(onto, "tree"):
            return JobResult("unchanged", parent=onto)
        candidate = repository.commit(tree, onto, spec.message)
        self._branch.publish(candidate, self._branch.candidate_ref(spec.task))
        return JobResult(commit=candidate, parent=onto, size=repository.diff_size(candidate))

    def _target_commit(self) -> str:
        """Return the commit to put a change on: `spec.onto`, or else the branch's tip."""
        if onto := self._spec.onto:
            self._branch.ensure_commit(onto)
        return onto or self._trusted_tip()

    def _check(self) -> JobResult:
        """Run the set-up and the check on a candidate. If the set-up fails, try its parent too."""
        spec = self._spec
        with self._locked_worktree() as worktree:
            with worktree.clean_checkout(spec.commit):
                # A change may need new dependencies. The baseline (task 0) was just set up.
                result = self._set_up(worktree) if spec.task else JobResult()
                if result.status == "ok":
                    return self._run_command("check", worktree)
            with worktree.clean_checkout(spec.onto):  # a package registry may be down
                change_broke_setup = self._set_up(worktree).status == "ok"
        return result if change_broke_setup else evolve(result, status="no-set-up")

    def _land(self) -> JobResult:
        """Move the branch to a checked candidate. Succeed if the branch already has it."""
        spec, branch = self._spec, self._branch
        with self._layout.locked(spec.slot):  # an earlier attempt may still be moving the branch
            if self._cancelled.is_set():
                raise JobCancelled
            if not (spec.workspace.remote or self._repository.resolve(spec.commit)):
                return JobResult("moved")  # the queue has moved to a new clone
            branch.ensure_commit(spec.commit)
            tip = branch.tip()
            if not (tip and tip != spec.onto and self._repository.is_ancestor(spec.commit, tip)):
                if why := self._describe_blocker():
                    return JobResult("checked-out", why)
                if tip != spec.onto:
                    return JobResult("moved")
                branch.move(spec.onto, spec.commit)
            branch.pin_landed(spec.onto, spec.commit)
            work = branch.work_ref(spec.task, spec.saved)
            branch.delete_refs(work, branch.candidate_ref(spec.task))
        return JobResult()

    def _describe_blocker(self) -> str:
        """Return a warning if the branch cannot move because it is checked out, or else ""."""
        where = self._branch.checked_out_in()
        return where and (
            f"{self._branch.name} is checked out in {one_line(where)}, so nothing can land. "
            "Landing goes on when that has switched to another branch."
        )

    def _wait(self) -> JobResult:
        """Block until the branch is no longer checked out anywhere."""
        while self._branch.checked_out_in():
            if self._cancelled.wait(_POLL_SECONDS):
                raise JobCancelled
        return JobResult()

    def _reopen(self) -> JobResult:
        """Put a rejected change back into its worktree, for the worker to repair."""
        spec, onto = self._spec, self._target_commit()
        merge = self._repository.cherry_pick(spec.commit, onto)
        with self._locked_worktree() as worktree:
            worktree.reopen(merge, onto, has_check=bool(spec.workspace.check))
            self._set_up(worktree)  # a failure here is for the worker to repair
        check = redirected_command(self._layout, spec.slot, "check")
        return JobResult(parent=onto, paths=_printable_paths(merge.conflicts), check=check)

    def _diff(self) -> JobResult:
        """Return the text of `queue diff` for one commit, or else for the whole branch."""
        if not (commit := self._spec.commit):
            return self._diff_branch()
        self._branch.ensure_commit(commit)
        message = self._repository.git("log", "-1", "--no-show-signature", "--format=%B", commit)
        # As in `git show`, the indent keeps a patch in the message from passing for the real one.
        heading = "\n".join(f"    {line}".rstrip() for line in message.strip().split("\n"))
        return self._format_diff(f"commit {commit}\n\n{heading}", f"{commit}^", commit)

    def _diff_branch(self) -> JobResult:
        """Return the commits and the diff that the queue's branch has over its base."""
        git, branch, base_name = self._repository.git, self._branch, self._spec.workspace.base
        name = base_name.removeprefix("refs/heads/")
        tip, base = branch.tip(), branch.base_commit(base_name)
        if not (tip and base):
            raise GitError(f"{name if tip else branch.name} does not exist any more.")
        fork = git("merge-base", base, tip)
        if fork == tip:
            return JobResult(detail=f"{branch.name} has nothing that {name} lacks.", commit=tip)
        history = ("--reverse", "--no-commit-header", "--format=%h %s", f"{fork}..{tip}")
        commits = git("rev-list", *history).split("\n")
        lines = [f"{branch.name} is {counted(len(commits), 'commit')} ahead of {name}:"]
        lines += [f"  {line}" for line in commits[:_MAX_COMMITS]]
        if hidden := len(commits[_MAX_COMMITS:]):
            lines.append(f"  and {hidden:,} more")
        return self._format_diff("\n".join(lines), fork, tip)

    def _format_diff(self, heading: str, old: str, new: str) -> JobResult:
        """Return a result with the heading, diffstat and patch, cut at the size limit."""
        what = ("--stat=100",) if self._spec.summary_only else ("--stat=100", "--patch")
        with self._repository.git.spawn("diff-tree", "-r", "-M", *what, old, new) as process:
            assert process.stdout
            patch = process.stdout.read(BODY_BYTES + 1)
            if is_cut := len(patch) > BODY_BYTES:
                process.kill()
        if process.returncode and not is_cut:
            raise GitError(f"git cannot compare {old[:12]} with {new[:12]}.")
        data = f"{heading}\n\n".encode(errors="surrogateescape")[:BODY_BYTES] + patch[:BODY_BYTES]
        note = f"It is cut short at 4 MiB. For all of it: git diff {old} {new}" if is_cut else ""
        return JobResult("ok", note, data.decode(errors="replace").replace("\0", "\ufffd"), new)

    def _verify(self) -> JobResult:
        """Find which landed tasks the branch or its base still has, for `queue verify`."""
        branch, spec = self._branch, self._spec
        targets = (tip := branch.tip(), branch.base_commit(spec.workspace.base))
        return JobResult(commit=tip, holders=find_landed_commits(branch, targets, spec.landed))

    def _remove(self) -> JobResult:
        """Save and delete all the workspace's worktrees. Keep any that cannot be saved."""
        layout, warnings = self._layout, list[str]()
        for slot in layout.slots():
            try:
                with self._locked_worktree(slot) as worktree:
                    end_services(worktree.path)
                    self._detach_from_branch(worktree)
                    worktree.remove()
            except (CannotSave, GitError, OSError) as error:
                warnings.append(_kept_result(layout.worktree_path(slot), error).detail)
        if warnings:
            return JobResult("kept", " ".join(warnings))
        self._branch.unpin_landed(layout.workspace.base)
        remove_path(os.path.join(layout.folder, "state"))
        with suppress(OSError):  # the folder is missing, or contains the user's files
            os.rmdir(layout.folder)
        return JobResult()

    def _set_up(self, worktree: Worktree) -> JobResult:
        """Copy in included files, run the set-up, and redirect paths to the user's checkout."""
        layout, slot = self._layout, self._spec.slot
        worktree.include_files()
        # These calls create the virtualenv overlays, which must be older than the handover.
        redirected_environment(layout, slot, self._variables)
        redirected_command(layout, slot, "check")
        worktree.mark_handover()
        result = self._run_command("setup", worktree) if layout.workspace.setup else JobResult()
        if result.status == "ok" and worktree.discard_incomplete_setup():
            return self._set_up(worktree)
        mapper, record = PathMapper(layout, slot), worktree.record
        worktree.link_virtualenvs(mapper.virtualenvs_named_in_check())
        if result.status == "ok" and layout.workspace.check:
            with worktree.recording("setup"):
                mapper.redirect_files({*record.included, *record.dependencies})
                if why := mapper.redirect_links():
                    return JobResult("failed", why)
        return result

    def _run_command(self, kind: Command, worktree: Worktree) -> JobResult:
        """Run the set-up or the check in a worktree, and record the files that it creates."""
        layout, spec = self._layout, self._spec
        command = redirected_command(layout, spec.slot, kind)
        env = redirected_environment(layout, spec.slot, self._variables)
        env[RUN_VARIABLE] = command_marker(kind, worktree.path)
        if kind == "setup":  # A service that the set-up starts lasts as long as the worktree.
            del env[WORKTREE_VARIABLE]
            env["MOOT_CHECKOUT"] = self._repository.checkout
        folder, limit = layout.start_folder(spec.slot), spec.workspace.time_limit
        with worktree.recording(kind):
            failure, output = run_command(
                command, folder, env, limit, self._cancelled, may_leave_services=kind == "setup"
            )
        noun = "set-up" if kind == "setup" else "check"
        return JobResult("failed", f"The {noun} {failure}.", output) if failure else JobResult()


def _describe_missing_checkout(workspace: Workspace) -> str:
    return (
        f"The checkout {one_line(workspace.folder)} has been moved or removed. Tasks wait, and "
        f"their work is kept. Put it back, or run `moot queue move {shell_word(workspace.name)}` "
        "in its new place or in another checkout of that repository."
    )


def _kept_result(path: str, error: Exception) -> JobResult:
    """Return the result for a folder that was kept because its files could not be saved."""
    detail = f"moot could not save the files in {one_line(path)}, so it has kept that folder."
    return _error_result("kept", error, f"{detail} ")


def _error_result(status: JobStatus, error: Exception, prefix: str = "") -> JobResult:
    """Return a result with the error as one sentence, and with any output of git."""
    cause = error.__cause__ or error
    detail = prefix + one_line(str(error), 1000).rstrip(".") + "."
    return JobResult(status, detail, cause.output if isinstance(cause, GitError) else "")


def _printable_paths(paths: list[str]) -> tuple[str, ...]:
    """Return the first few paths, escaped, since a file's name may not be valid text."""
    return tuple(one_line(path, 500) for path in paths[:_MAX_PATHS])


def _summarize_paths(paths: list[str]) -> str:
    more = f" and {len(paths) - 3:,} more" if paths[3:] else ""
    return ", ".join(one_line(path, 200) for path in paths[:3]) + more
