"""A reusable worktree, which tells a worker's work from generated files and never loses the work.

Theory of operation
-------------------

A worktree serves one task after another, so that dependencies and build caches stay warm. Its
`Record` lists the files that the queue's set-up and check commands have created. With that list,
each untracked file is one of three kinds:

- Work: a worker's new file that git does not ignore. It is committed.
- Generated: created by the set-up, the check or `.worktreeinclude`. It is never committed.
- Left out: a worker's file that git ignores. It is saved apart from the work, and deleted before
  the next task. A cache, or a file that is too large to save, stays in place.

A check must see the commit and nothing else of the worker's. So the left-out files are hidden while
it runs. Generated files that the worker has edited, or that were built from other sources, are
deleted first, and the set-up or the check creates them again.

Before any reset, the files are compared with the record, and saved under `refs/moot/` if they
differ. This also covers edits that a crash left behind, or that a person made later.
"""

import json
import os
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from glob import escape, glob
from hashlib import blake2s
from pathlib import Path
from typing import Literal

from attrs import Factory, asdict, define

from ...actors.base.home import write_atomically
from . import files
from .branches import Branch
from .files import covering_entry, remove_path
from .git import GitError
from .linked_worktree import LinkedWorktree
from .repository import Merge, Repository
from .virtualenvs import OVERLAYS_FOLDER, ensure_overlay

Command = Literal["setup", "check"]

_BYTECODE = re.compile(r"(^|/)__pycache__/")
# Tools write these among the dependencies whenever they run.
_TOOL_CACHE = re.compile(r"(^|/)(__pycache__|\.cache|\.tmp|\.vite[^/]*)/")
# Installed packages, and the files that list them. Anything not named here counts as a build,
# which may cost time but never lets a check pass on old output.
_PACKAGES = re.compile(
    r"(^|/)(node_modules|bower_components|vendor|deps|Pods|Carthage|__pypackages__|[^/]*\.egg-info"
    r"|\.(bundle|yarn|pnpm-store|pixi|conda|tox|nox|gradle|m2|terraform|dart_tool))(/|$)"
)
_PACKAGE_LIST = re.compile(
    r"(^|/)(package(-lock)?\.json|pnpm-(lock|workspace)\.yaml|pyproject\.toml|setup\.(py|cfg)"
    r"|[^/]*requirements[^/]*(/[^/]*)?\.(txt|in)|environment\.ya?ml|[^/]*\.(lockb?|gemspec)"
    r"|(Gem|Pip|Pod|Cart)file|(composer|bower)\.json|go\.(mod|sum)|mix\.exs|pubspec\.yaml)$"
)
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
_MAX_LEFT_OUT_BYTES = 20 << 20


class CannotSave(Exception):
    """A failure to save a worktree's files in git, after which they must not be deleted."""


@define
class Record:
    """A worktree's state, stored as `record.json`. A path that ends in a slash is a folder."""

    base: str = ""  # the commit on which the work builds
    tree: str = ""  # the tracked files, as last checked out or saved
    checked_out: str = ""  # the tree that moot last checked out
    task: int = 0
    is_attached: bool = False  # true for a session's own worktree, once it is on its branch
    conflicts: list[str] = Factory(list[str])  # the files that were handed over with conflicts
    own_conflicts: list[str] = Factory(list[str])  # files left marked by a worker's merge
    included: list[str] = Factory(list[str])  # copied for `.worktreeinclude`
    dependencies: list[str] = Factory(list[str])  # paths that the set-up created
    discarded: list[str] = Factory(list[str])  # stale builds that the set-up must redo
    caches: list[str] = Factory(list[str])  # the ignored files that the check writes
    check_output: list[str] = Factory(list[str])  # the other files that the check writes
    # The size and mtime of each tracked file that the set-up or the check has changed.
    patched: dict[str, list[int]] = Factory(dict[str, list[int]])
    left_out: list[str] = Factory(list[str])
    left_out_earlier: list[str] = Factory(list[str])  # `left_out` when the task began
    left_out_digest: str = ""  # of the left-out files, when they were last saved


class Worktree:
    """One worktree, with the operations that prepare it for a task or a check and save its work.

    The caller must have locked the `state` folder. `label` prefixes the refs of saved work.
    """

    def __init__(self, repository: Repository, path: str, state: str, label: str) -> None:
        self.path = path
        self.linked = LinkedWorktree(repository, path, state, label)
        self._repository = repository
        self._label = label
        self._state = state
        self._hidden = os.path.join(state, "aside")
        self._stamp = os.path.join(state, "stamp")  # any newer file is the worker's
        self.record = _read_record(self._state_file("record.json"))
        self.linked.recover()
        self._restore_hidden_files()

    def snapshot(self, *, with_forced: bool = False) -> str:
        """Write the work as a git tree, update `record.left_out`, and return the tree's id.

        With `with_forced`, ignored files that the worker added by `git add -f` count as work.
        """
        status, record = self.linked.status(), self.record
        changed = [p for p in status.changed if record.patched.get(p) != self._size_and_mtime(p)]
        made = {*record.included, *record.dependencies}
        new = [path for path in status.untracked if not covering_entry(path, made)]
        nested = {path: self.linked.files_in_nested(path) for path in new if path.endswith("/")}
        new = [file for path in new for file in nested.get(path, [path])]
        byproducts = {path for other in self._all_records() for path in other.check_output}
        work = {path for path in new if path not in byproducts and not _BYTECODE.search(path)}
        if with_forced:
            ignored = set(status.ignored)
            forced = self.linked.newly_staged_files(record.base) if ignored else ()
            made_by_worker = (path for path in forced if not covering_entry(path, made))
            work |= {path for path in made_by_worker if covering_entry(path, ignored)}
        tree = self.linked.write_tree([*changed, *work])
        if work - set(new) or (work and nested):  # an ignored folder may now have a tracked file
            status = self.linked.status()
        known = {*made, *record.caches}
        others = (path for path in (*status.untracked, *status.ignored) if path not in work)
        record.left_out = sorted(path for path in others if not covering_entry(path, known))
        return tree

    def save(self, message: str) -> tuple[str, list[str]]:
        """Commit and pin the work. Return the commit (or "") and the newly left-out paths."""
        record, before = self.record, set(self.record.left_out_earlier)
        with _raising_cannot_save():
            tree, commit = self.snapshot(with_forced=True), ""
            # A worker that went back to an older commit did not mean to undo the newer ones.
            parent = self.linked.merge_base_with(record.base)
            if tree != self._repository.resolve(parent, "tree"):
                commit = self._commit_and_pin(tree, message, parent=parent)
            self._pin_interrupted_rebase()
        new = self._without_generated(path for path in record.left_out if path not in before)
        with suppress(CannotSave):  # the files stay, and `remove` tries to save them again
            self._save_left_out(new)
        record.tree = tree
        self._write_record()
        return commit, new

    def files_with_markers(self, commit: str) -> list[str]:
        """List the files of a worker's commit that have an unresolved conflict.

        Markers count only after a real merge, since a test or a manual may have some on purpose.
        """
        record, linked = self.record, self.linked
        conflicted = {*record.own_conflicts, *linked.conflicted_files()}
        if (has_merged := linked.has_merged()) or conflicted:
            marked = self._repository.files_gaining_markers(commit)
            # The next checkout wipes git's own record of these conflicts.
            record.own_conflicts = [path for path in marked if has_merged or path in conflicted]
            self._write_record()
        unresolved = self._repository.files_left_unresolved(commit, record.conflicts)
        return sorted({*record.own_conflicts, *unresolved})

    def attach(self, ref: str) -> None:
        """Point HEAD at a session's branch, and record that."""
        self.linked.attach(ref)
        self.record.is_attached = True
        self._write_record()

    def commit_to(self, branch: Branch, message: str) -> None:
        """Commit the work to `branch` if that is checked out here, or else only back it up."""
        head, ref = self.linked.head()
        if ref != branch.ref or not head:
            self.back_up()
            return
        with _raising_cannot_save():
            tree = self.snapshot(with_forced=True)
        if tree != self._repository.resolve(head, "tree"):
            commit = self._repository.commit(tree, head, message)
            conflicted = self.linked.conflicted_files()
            if conflicted and conflicted & set(self._repository.files_gaining_markers(commit)):
                self.back_up()  # a merge is half done
                return
            branch.move(head, head := commit)
            self.linked.copy_index_to_agent()
        self.record.base, self.record.tree = head, tree
        self._write_record()

    def back_up(self) -> None:
        """Pin any unsaved changes under `refs/moot/`. Call this before a reset or a removal."""
        if not self.linked.has_files:
            return
        if not self.record.base:
            if os.path.exists(self._state_file("record.json")):
                return  # the first checkout was interrupted, so nobody has worked here
            raise CannotSave("moot has no record of it.")
        with _raising_cannot_save():
            if (tree := self.snapshot()) != self.record.tree:
                self._commit_and_pin(tree, "Files that were left in a worktree\n")
                self.record.tree = tree
            self._pin_interrupted_rebase()
        self._write_record()

    def has_saved(self, task: int, tree: str) -> bool:
        """Return whether the files are still this task's, as they were saved in `tree`."""
        is_same = (self.record.task, self.record.tree) == (task, tree)
        return is_same and self.linked.has_files and self.snapshot(with_forced=True) == tree

    def start_task(self, commit: str, task: int, *, has_check: bool) -> None:
        """Back up the worktree, and check out `commit` for a new attempt at a task."""
        self.back_up()
        if has_check:
            self._discard_edited_generated_files()
        record, clearable = self.record, self._without_generated(self.record.left_out)
        with suppress(CannotSave):  # left-out files that cannot be saved stay in place
            self._save_left_out(clearable)
            self._delete(clearable)
            record.left_out = sorted(set(record.left_out) - set(clearable))
        record.task, record.left_out_earlier = task, record.left_out
        record.conflicts, record.own_conflicts = [], []
        self._check_out(commit, commit)
        if record.left_out and self.snapshot() != record.tree:
            self.back_up()  # this commit does not ignore some file that was left out of the last
            self._check_out(commit, commit)

    def reopen(self, merge: Merge, onto: str, *, has_check: bool) -> None:
        """Check out a rejected change for repair, as uncommitted edits on top of `onto`."""
        self.back_up()
        if has_check:
            self._discard_edited_generated_files()
        self.record.conflicts += merge.conflicts
        self._check_out(merge.tree, onto)

    def _discard_edited_generated_files(self) -> None:
        """Delete the dependencies and cached files that a worker has written to.

        A cache loses single files. A dependency folder goes whole, so the set-up installs it again.
        """
        record = self.record
        dependencies, caches = set(record.dependencies), set(record.caches)
        if not os.path.exists(self._stamp):
            return
        if os.path.isdir(overlays := self._state_file(OVERLAYS_FOLDER)):
            installed = files.list_newer_than(self._stamp, overlays)
            if not all(map(_BYTECODE.search, installed)):
                remove_path(overlays)
        for path in files.list_newer_than(self._stamp, self.path) if dependencies or caches else ():
            entry = covering_entry(path, dependencies)
            if entry and not (entry in caches or _TOOL_CACHE.search(path)):
                remove_path(self._absolute(entry))
            elif entry or covering_entry(path, caches):
                remove_path(self._absolute(path))

    @contextmanager
    def clean_checkout(self, commit: str) -> Generator[None]:
        """Check out `commit` for a check, and hide the left-out files during the block."""
        self.back_up()
        for path in self.record.left_out:
            files.move_if_free(self._absolute(path), os.path.join(self._hidden, path))
        try:
            self._discard_edited_generated_files()
            self._check_out(commit, commit)
            # Python trusts stale bytecode if the source has the same size and mtime in seconds.
            self._delete(filter(_BYTECODE.search, self.record.caches))
            yield
        finally:
            self._restore_hidden_files()

    def include_files(self) -> None:
        """Copy in the files that `.worktreeinclude` names, except any that the commit has."""
        listed, known = files.list_included_files(self._repository.git), set(self.record.included)
        if not listed:
            return
        # A copy of a virtualenv would still install into the original.
        markers = (path for path in listed if path.endswith("/pyvenv.cfg"))
        virtualenvs = sorted(map(os.path.dirname, markers))
        inside, tracked = tuple(f"{v}/" for v in virtualenvs), self.linked.tracked_among(listed)
        paths = {path for path in listed if path not in tracked and not path.startswith(inside)}
        if {*paths, *virtualenvs} != known:
            self.record.included = sorted({*paths, *virtualenvs})
            self._write_record()  # before copying, so that a crash cannot get the copies committed
        files.copy_from_checkout(paths, self._repository.checkout, self.path)
        self.link_virtualenvs(virtualenvs)
        self._record_generated_files("setup")

    def link_virtualenvs(self, paths: Iterable[str]) -> None:
        """Link each path to an overlay of the user's virtualenv, unless the set-up made one."""
        for path in paths:
            if os.path.islink(link := self._absolute(path)) or not os.path.exists(link):
                original = os.path.join(self._repository.checkout, path)
                with self.recording("setup"):
                    files.make_link(link, ensure_overlay(original, self._state))

    @contextmanager
    def recording(self, command: Command) -> Generator[None]:
        """Record the files that the block creates as generated by the set-up or the check."""
        try:
            yield
        finally:
            self._record_generated_files(command)

    def mark_handover(self) -> None:
        """Touch the stamp file, so that any later change to a file counts as the worker's."""
        Path(self._stamp).write_text("")

    def remove(self) -> None:
        """Save the work and the left-out files, and then delete the worktree."""
        self.back_up()
        if self.linked.has_files and self.record.base:
            self._save_left_out(self._without_generated(self.record.left_out))
            if submodules := self.linked.unmanaged_submodules_with_files():
                raise CannotSave(f"git cannot see the files in the submodule {submodules[0]}.")
        self.linked.remove()

    def _check_out(self, tree: str, head: str) -> None:
        """Reset the files to `tree` and HEAD to `head`, and update the record."""
        record = self.record
        if not record.base:
            self._write_record()  # the record's existence shows that moot created the folder
        self._discard_stale_builds(tree)
        self.linked.check_out(tree, head)
        record.base, record.patched = head, {}
        record.tree = record.checked_out = self._repository.resolve(tree, "tree")
        self._write_record()

    def _discard_stale_builds(self, tree: str) -> None:
        """Delete the generated files that may be out of date once `tree` is checked out.

        A set-up may skip whatever exists, so its builds are deleted after any change, and its
        packages when a package list changes. The check's builds are deleted when a source file is,
        since few compilers remove the output of a deleted source.
        """
        record, made = self.record, self._setup_output()
        builds = [path for path in record.caches if not self._is_tool_cache(path)]
        if not (made or builds or os.path.isdir(self._state_file(OVERLAYS_FOLDER))):
            return
        try:
            changed = self._repository.changed_files(record.checked_out, tree)
            gone = self._repository.changed_files(record.checked_out, tree, "--diff-filter=D")
        except GitError:  # git may have pruned the old tree
            changed = gone = None
        stale = builds if gone is None or gone else []
        if changed is None or any(map(_PACKAGE_LIST.search, changed)):
            self._delete_setup_output()
        elif changed:
            built = {p for p in made if not (_PACKAGES.search(p) or self._is_tool_cache(p))}
            record.discarded = sorted({*record.discarded, *built} - set(record.caches))
            stale += record.discarded
        self._delete(stale)

    def _setup_output(self) -> list[str]:
        """List the paths that the set-up created, without those from `.worktreeinclude`."""
        record, entries = self.record, set(self.record.dependencies)
        return sorted(entries - {covering_entry(path, entries) for path in record.included})

    def _delete_setup_output(self) -> None:
        self._delete(self._setup_output())
        remove_path(self._state_file(OVERLAYS_FOLDER))
        self.record.discarded = []

    def discard_incomplete_setup(self) -> bool:
        """Delete the set-up's output if it did not rebuild what was discarded as stale.

        Some set-ups build only when they install. Return whether the set-up has to run again.
        """
        if not (discarded := self.record.discarded):
            return False
        if is_incomplete := not all(os.path.lexists(self._absolute(p)) for p in discarded):
            self._delete_setup_output()
        self.record.discarded = []
        self._write_record()
        return is_incomplete

    def _record_generated_files(self, command: Command) -> None:
        """Add the files that `command` has just created to the record, and mark the handover."""
        status, record = self.linked.status(), self.record
        present = {*status.untracked, *status.ignored}
        hidden = Path(self._hidden)
        left_out = {path for path in record.left_out if not os.path.lexists(hidden / path)}
        known = {*left_out, *record.dependencies, *record.caches}
        new = {path for path in present if not covering_entry(path, known)}
        dependencies, caches = present & {*record.dependencies}, present & {*record.caches}
        if command == "setup":
            bytecode = set(filter(_BYTECODE.search, new))
            dependencies, caches = dependencies | new - bytecode, caches | bytecode
        else:
            caches |= new.intersection(status.ignored)
            caches |= self._folders_written_by_check(dependencies)
            # Delete the check's files that git does not ignore, but record their names. A worker
            # that runs the check creates them too, and they must not count as its work.
            output = sorted(new.intersection(status.untracked))
            record.check_output = [path for path in output if not _BYTECODE.search(path)]
            self._delete(output)
        record.dependencies, record.caches = sorted(dependencies), sorted(caches)
        record.patched = {path: self._size_and_mtime(path) for path in status.changed}
        self._write_record()
        self.mark_handover()

    def _folders_written_by_check(self, dependencies: set[str]) -> set[str]:
        """Return the set-up's folders in which the check has written build output."""
        folders = {entry for entry in dependencies if entry.endswith("/")}
        written = files.list_newer_than(self._stamp, self.path) if folders else ()
        outside_hidden_folders = (path for path in written if not re.search(r"/\.[^/]*/", path))
        built = (path for path in outside_hidden_folders if not _TOOL_CACHE.search(path))
        return {covering_entry(path, folders) for path in built} - {""}

    def _all_records(self) -> list[Record]:
        """Read the records of all the queue's worktrees, since the check may have run in any."""
        paths = glob(f"{escape(os.path.dirname(self._state))}/*/record.json")
        return [_read_record(path) for path in paths]

    def _restore_hidden_files(self) -> None:
        """Move back what `clean_checkout` hid, unless a command has created the same paths."""
        if os.path.isdir(self._hidden):
            for path in self.record.left_out:
                files.move_if_free(os.path.join(self._hidden, path), self._absolute(path))
            remove_path(self._hidden)

    def _commit_and_pin(self, tree: str, message: str, suffix: str = "", parent: str = "") -> str:
        """Commit `tree` on `parent` or the base, pin it under the task's name, and return it."""
        commit = self._repository.commit(tree, parent or self.record.base, message)
        self._repository.pin(commit, f"{self._label}/{self.record.task or 'work'}{suffix}")
        return commit

    def _pin_interrupted_rebase(self) -> None:
        """Pin the commits of an unfinished rebase, since the files lack the later ones."""
        if tip := self.linked.tip_before_rebase():
            self._repository.pin(tip, f"{self._label}/{self.record.task or 'work'}-rebase")

    def _save_left_out(self, entries: Sequence[str]) -> None:
        """Pin left-out files in a commit of their own, or raise `CannotSave`."""
        saved, size = list[str](), 0
        with _raising_cannot_save():
            for file in (file for entry in entries for file in files.list_under(self.path, entry)):
                if ".git" in file.split("/"):
                    raise CannotSave(f"It has a git repository in {file.partition('/.git')[0]}.")
                saved.append(file)
                if (size := size + self._size_and_mtime(file)[0]) > _MAX_LEFT_OUT_BYTES:
                    raise CannotSave(f"Its ignored files, such as {file}, are too large for git.")
            listing = json.dumps([(file, self._size_and_mtime(file)) for file in saved])
            digest = blake2s(listing.encode()).hexdigest()
            if saved and digest != self.record.left_out_digest:
                tree = self.linked.tree_with(saved)
                self._commit_and_pin(tree, "Files that git ignores\n", "-ignored")
                self.record.left_out_digest = digest

    def _without_generated(self, left_out: Iterable[str]) -> list[str]:
        """Return the paths that are neither a tool's cache nor the output of a check."""
        made = {path for r in self._all_records() for path in (*r.check_output, *r.caches)}
        return [path for path in left_out if path not in made and not self._is_tool_cache(path)]

    def _is_tool_cache(self, path: str) -> bool:
        """Return whether a path is a cache or an environment that a tool keeps up to date."""
        markers = (os.path.join(self.path, path, marker) for marker in _CACHE_MARKERS)
        has_cache_name = _TOOL_CACHE.search(path) or path.endswith("node_modules/")
        return bool(has_cache_name) or any(map(os.path.exists, markers))

    def _size_and_mtime(self, path: str) -> list[int]:
        return files.size_and_mtime(self._absolute(path))

    def _absolute(self, path: str) -> str:
        return os.path.join(self.path, path)

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            remove_path(self._absolute(path))

    def _state_file(self, name: str) -> str:
        return os.path.join(self._state, name)

    def _write_record(self) -> None:
        write_atomically(self._state_file("record.json"), json.dumps(asdict(self.record)))


@contextmanager
def _raising_cannot_save() -> Generator[None]:
    try:
        yield
    except (GitError, OSError) as error:
        raise CannotSave(str(error)) from error


def _read_record(path: str) -> Record:
    with suppress(FileNotFoundError):
        return Record(**json.loads(Path(path).read_text()))
    return Record()
