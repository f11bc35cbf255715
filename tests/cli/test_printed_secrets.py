"""What a run prints reaches its log, but no viewer and no alert."""

import json

import pytest

from tests.support.waiting import eventually

from .acp.worker import FAKE

SECRET = "sk-secret"
FAILS_LIKE_CODEX = f"""
echo '{{"type":"turn.failed","error":{{"message":"invalid api key: {SECRET}"}}}}'; exit 1
"""


@pytest.fixture
def alerts(moot):
    path = moot.folder / "alerts"
    command = json.dumps(["sh", "-c", f"cat >> {path}"])
    moot.configure(f'[alerts]\ncommand = {command}\ndelay = "0"')
    return lambda: path.read_text() if path.exists() else ""


def seen_by_a_viewer(moot, *more):
    token = moot.client().call("token.create", {"name": "v", "role": "viewer"})["token"]
    viewer = moot.with_env(MOOT_TOKEN=token)
    return "".join(viewer(*words).out for words in (("status",), ("session", "list"), *more))


def test_the_last_words_of_a_worker_reach_only_its_log(moot, alerts):
    moot("queue", "create", "q", "--attempts", "1", "--acp", "--", *FAKE, str(moot.folder))
    moot("queue", "add", "q", "do-leak")
    eventually(lambda: "exited with code 1" in alerts())
    seen = seen_by_a_viewer(moot, ("queue", "show", "q"), ("session", "show", "q-1"))
    assert "exited with code 1" in seen
    assert SECRET not in seen + alerts() + moot("msg", "inbox").out
    assert SECRET in moot("session", "logs", "q-1").out


@pytest.mark.parametrize("failure", ["leaky", "refusing", "do-complain", "headless"])
@pytest.mark.slow_after_first
def test_the_error_of_a_failed_wake_reaches_only_the_log(moot, failure):
    command = ["--acp", "--", *FAKE, str(moot.folder), failure]
    if failure == "headless":
        codex = moot.folder / "codex"
        codex.write_text(f"#!/bin/sh{FAILS_LIKE_CODEX}")
        codex.chmod(0o755)
        command = ["--", str(codex), "exec", "--json"]
    moot("session", "new", "w", "--prompt", failure, *command)
    operator = moot.client()
    eventually(lambda: operator.session("w").cause)
    assert SECRET not in seen_by_a_viewer(moot, ("session", "show", "w"))
    assert SECRET in moot("session", "logs", "w").out
