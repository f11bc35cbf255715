"""A worker that goes on with the files of an interrupted one, with real git."""

import shutil

import pytest

from tests.support.coding import CHECK, profile
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

BEGIN = "echo half > half; echo notes > notes.log; echo LIMIT; exit 1"


@pytest.fixture
def limited(project):
    """A project whose queue has one agent, which a line `LIMIT` stops until it is resumed."""
    errors = 'provider_errors = { account = "^LIMIT" }\n'
    project.moot.configure(profile("coder", str(project.worker)) + errors)
    project.moot("queue", "create", "night", "--agent", "coder", "--check", CHECK, "--workers", "1")
    return project


def interrupted(project, then):
    project.add("a", f'if [ "$RUN" -eq 1 ]; then {BEGIN}; fi; {then}')
    operator = project.moot.client()
    assert operator.wait_queue("night").status == "stuck"
    eventually(lambda: operator.queue("night").tasks[0].size)


def test_the_worktree_is_left_as_it_was(limited):
    interrupted(limited, "cat half notes.log > whole")
    limited.moot("queue", "resume", "night")
    limited.assert_record_matches_git(limited.settle())
    assert limited.git("show", "moot/night:whole") == "half\nnotes"
    assert "still in the worktree, in: half" in limited.prompt("a", 2)


def test_the_change_is_put_back_into_a_worktree_that_was_lost(limited):
    interrupted(limited, "cp half whole")
    shutil.rmtree(*limited.worktrees())
    limited.moot("queue", "resume", "night")
    limited.assert_record_matches_git(limited.settle())
    assert {"half", "whole"} <= limited.files()
