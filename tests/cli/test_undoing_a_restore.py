"""A daemon on a restored database removes files that the replaced one still needs."""

import os

import pytest

from tests.support.waiting import eventually

from .test_environments import DUMP, seen_by

pytestmark = pytest.mark.slow_after_first


@pytest.mark.slow
def test_a_later_session_keeps_its_variables_and_its_log(moot):
    moot("daemon", "start")
    moot("backup", "before.db")
    creator = moot.with_env(INHERITED="inherited")
    creator("session", "new", "w", "--env", "CHOSEN=chosen", "--", "sh", "-c", f"echo hi; {DUMP}")
    moot.client().send("w", "go")
    seen_by(moot, "w")
    eventually(lambda: not os.listdir(moot.home / "runs"))
    moot("backup", "after.db")
    moot("daemon", "stop")

    for is_an_undo in (True, False):
        previous = moot("restore", "before.db").json["previous"]
        moot("prune", "--older-than", "30d")
        moot("daemon", "stop")
        assert os.listdir(moot.home / "environments") == os.listdir(moot.home / "logs") == []

        moot("restore", previous if is_an_undo else "after.db")
        assert "hi" in moot("session", "logs", "w").out
        moot.client().send("w", "again", revive=True)
        assert {"INHERITED": "inherited", "CHOSEN": "chosen"}.items() <= seen_by(moot, "w").items()
        eventually(lambda: not os.listdir(moot.home / "runs"))
        moot("daemon", "stop")


def test_a_run_that_ended_while_no_daemon_ran_keeps_its_outcome(moot):
    os.mkfifo(moot.folder / "gate")
    moot("session", "new", "w", "--prompt", "go", "--", "sh", "-c", "cat gate; exit 7")
    with open(moot.folder / "gate", "w"):
        moot("backup", "saved.db")
        moot("daemon", "stop")
    eventually(lambda: not moot.processes())

    previous = moot("restore", "saved.db").json["previous"]
    moot("daemon", "start")
    eventually(lambda: not os.listdir(moot.home / "runs"))
    moot("daemon", "stop")
    moot("restore", previous)
    moot("daemon", "start")
    assert "code 7" in eventually(lambda: moot.client().session("w").cause)


def test_a_restore_brings_back_no_token_that_was_ended(moot):
    def viewer(name):
        return moot("token", "create", name, "--role", "viewer").json["token"]

    moot("session", "new", "w")
    kept, revoked = viewer("kept"), viewer("leaked")
    old = moot("token", "rotate", "w").json["token"]
    moot("backup", "saved.db")
    moot("token", "revoke", "leaked")
    new = moot("token", "rotate", "w").json["token"]
    moot("daemon", "stop")
    moot("restore", "saved.db")
    moot("daemon", "start")
    for token in (kept, new):
        assert moot.with_env(MOOT_TOKEN=token)("session", "list").json["sessions"]
    for token in (revoked, old):
        refusal = moot.with_env(MOOT_TOKEN=token)("session", "list", code=1).error
        assert refusal["code"] == "unauthorized"
