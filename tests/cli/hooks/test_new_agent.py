"""A new agent takes one module in the adapters' folder: here, the one from the manual."""

import json
import os
import re
import shutil
import textwrap

import pytest

from tests.support.source import ROOT
from tests.support.waiting import eventually

WITH_HOOKS = 'Acme.events = {"Begin": "start", "End": "turn-over"}\n'


@pytest.fixture
def shell(moot, tmp_path):
    """A shell whose `moot` is a copy of the source, with the adapter added."""
    manual = (ROOT / "docs/agents/README.md").read_text()
    module = textwrap.dedent(re.search(r"(?s)```py\n(.*?)```", manual)[1])
    for package in ("actors", "cli", "gateway", "storage"):
        shutil.copytree(ROOT / package, tmp_path / "copy" / "moot" / package)
    (tmp_path / "copy/moot/actors/adapters/acme.py").write_text(module + WITH_HOOKS)
    path = f"{moot.folder}{os.pathsep}{moot.env['PATH']}"
    return moot.with_env(PYTHONPATH=str(tmp_path / "copy"), PATH=path)


def test_its_profile_is_built_in_and_resumes_its_conversation(shell):
    shell.script("acme", 'echo "$* $(grep -c Go.)" >> runs; echo "session: first"')
    shell("session", "new", "worker", "--agent", "acme")
    operator = shell.client()
    for _ in range(2):
        operator.send("worker", "Go.")
        eventually(lambda: operator.session("worker").unread == 0)
    assert (shell.folder / "runs").read_text().splitlines() == ["run 1", "run --resume first 1"]


def test_its_hooks_are_installed_and_bring_mail_to_the_session_of_its_shell(shell):
    def fire(name):
        event = {"hook_event_name": name, "session_id": "first", "cwd": "/shop"}
        return shell("hook", "acme", input=json.dumps(event)).json

    shell("hooks", "install", "acme")
    settings = json.loads((shell.folder / ".acme/settings.json").read_text())
    assert list(settings["hooks"]) == ["Begin", "End"]
    assert "`acme-shop`" in fire("Begin")["hookSpecificOutput"]["additionalContext"]
    assert shell.with_env(ACME_SHELL="1")("session", "show").json["name"] == "acme-shop"
    shell("msg", "send", "acme-shop", "Go on.")
    assert "Go on." in fire("End")["reason"]
