"""What a remote's hook or a filter prints reaches a task's owner, but no viewer and no alert."""

from pathlib import Path

import pytest

from moot.cli.worktrees.git import Git, GitError
from tests.support.waiting import eventually

SECRET = "sk-secret"
COMPLAIN = f'echo "error: the key {SECRET} has expired" >&2; exit 1'


def refuse_pushes(project):
    hook = Path(project.git("remote", "get-url", "origin"), "hooks", "pre-receive")
    hook.write_text(f"#!/bin/sh\n{COMPLAIN}\n")
    hook.chmod(0o755)


def break_a_filter(project):
    project.git("config", "filter.crypt.clean", str(project.moot.script("clean", COMPLAIN)))
    project.git("config", "filter.crypt.required", "true")
    (project.folder / ".git" / "info" / "attributes").write_text("new filter=crypt\n")


@pytest.mark.parametrize(
    ("spoil", "command"), [(refuse_pushes, "git push"), (break_a_filter, "git update-index")]
)
@pytest.mark.slow_after_first
def test_only_gits_own_verdict_reaches_a_viewer(project, moot, spoil, command):
    project.add_origin()
    project.create("--remote", "origin", "--attempts", "1")
    spoil(project)
    project.add("a", "echo 1 > new")
    token = moot.client().create_token("wall", "viewer").token
    viewer = project.moot.with_env(MOOT_TOKEN=token)
    show = ("queue", "show", "night", "--full")
    eventually(lambda: f"`{command}` failed" in viewer(*show).out)
    assert SECRET not in viewer(*show).out + viewer("status").out + moot("msg", "inbox").out
    assert SECRET in project.moot(*show).out


def test_a_login_in_a_remotes_address_is_left_out(project):
    git = Git.in_folder(str(project.folder), project.moot.env)
    with pytest.raises(GitError, match="file://host/none") as raised:
        git("show", f"HEAD:file://{SECRET}@host/none")
    assert SECRET not in f"{raised.value} {raised.value.output}"
