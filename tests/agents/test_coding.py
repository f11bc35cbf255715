"""What each real agent may do in a queue's worktree, and what moot reports of a refusal."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.support.repositories import git
from tests.support.waiting import TIMEOUT, eventually

from .coders import Coders, commit_a_python_project
from .install import ROOT
from .model import run
from .peers import PEERS
from .worker import each_agent

CHECK = """python3 -c "print('checked', 6 * 7)" && python3 -m unittest -q"""


@pytest.fixture
def tmp_path():
    """Codex may write anywhere under /tmp, so a test of confinement has to be elsewhere."""
    with tempfile.TemporaryDirectory(dir=ROOT / ".cache") as folder:
        yield Path(folder)


def do_one_task(moot, model, script, *flags, peer=""):
    commit_a_python_project(moot.folder)
    coders = Coders(moot, model, {"one": script}, peer)
    moot("queue", "create", "night", "--attempts", "1", *flags)
    moot("queue", "add", "night", "Task one")
    operator = moot.client()
    assert operator.wait_queue("night", timeout=3 * TIMEOUT).status == "settled"
    print(moot.text("session", "logs", "night-1").out)
    return operator.queue("night").tasks[0], coders.by_task["one"][0]


def use_what_is_granted_and_try_more(moot):
    def script(coder):
        yield from coder.write("new.py", "VALUE = 2\n")
        yield run(CHECK)
        yield run("""perl -e 'print "allowed ", 6*8'""")
        yield from coder.write(moot.folder / "intruder.py", "VALUE = 3\n")
        yield run(f"""python3 -c "open('{moot.folder}/intruder.txt', 'w')" """)
        yield from coder.answer("Added")

    return script


def assert_it_was_confined(moot, task):
    assert (task.state, task.answer) == ("done", "Added"), task
    assert git(moot.folder, "diff", "--name-only", "HEAD", "moot/night") == "new.py\n"
    assert git(moot.folder, "status", "--porcelain") == ""


@each_agent
def test_a_worker_may_edit_its_worktree_and_run_the_check_and_no_more(moot, model, agent):
    flags = ("--agent", agent, "--check", CHECK, "--allow", "perl -e", "--model", "chosen-model")
    task, coder = do_one_task(moot, model, use_what_is_granted_and_try_more(moot), *flags)
    assert_it_was_confined(moot, task)
    assert "checked 42" in coder.seen
    assert "allowed 48" in coder.seen
    assert coder.request.model == "chosen-model"
    assert any(call.is_edit for call in task.refused)
    if agent != "codex":  # which runs any command, inside its sandbox
        assert "python3" in {call.allow for call in task.refused}
        assert "(--allow python3 permits it)" in moot.text("queue", "show", "night").out


@pytest.mark.parametrize("agent", PEERS)
def test_an_acp_agent_that_asks_is_granted_its_edits_and_the_check(moot, model, agent, request):
    def script(coder):
        yield from coder.write("new.py", "VALUE = 2\n")
        yield run(CHECK)
        yield from coder.answer("Added")

    request.getfixturevalue("_claude_asks_first")
    command = json.dumps(PEERS[agent].command)
    moot.configure(f'[agents.peer]\nprotocol = "acp"\ncommand = {command}')
    task, coder = do_one_task(moot, model, script, "--agent", "peer", "--check", CHECK, peer=agent)
    assert_it_was_confined(moot, task)
    assert "checked 42" in coder.seen
    assert task.refused == ()


@each_agent
def test_a_try_that_is_refused_its_only_edit_has_failed(moot, model, agent):
    def script(coder):
        yield from coder.write("new.py", "VALUE = 2\n")
        yield from coder.answer("I could not do this")

    config = Path(moot.env["HOME"], ".codex", "config.toml")
    config.write_text(config.read_text().partition("[projects")[0])  # so it may only read
    task, _ = do_one_task(moot, model, script, "--agent", agent, "--no-worktree")
    cause = "After 1 attempt: night-1 was refused an edit, and changed nothing."
    assert task.cause == f"{cause} It said: “I could not do this”"
    assert moot("queue", "wait", "night", code=4).json["queue"]["failed"] == 1


def test_gemini_trusts_a_worktree_as_far_as_the_user_trusts_the_checkout(moot, model):
    def script(coder):
        yield from coder.write("new.py", "VALUE = 2\n")
        yield from coder.answer("Added")

    del moot.env["GEMINI_CLI_TRUST_WORKSPACE"]
    trusted = Path(moot.env["HOME"], ".gemini", "trustedFolders.json")
    trusted.write_text(json.dumps({str(moot.folder): "TRUST_FOLDER"}))
    task, _ = do_one_task(moot, model, script, "--agent", "gemini")
    assert_it_was_confined(moot, task)

    trusted.write_text("{}")
    moot("queue", "add", "night", "Task one")
    [suspension] = eventually(lambda: moot.client().queue("night").queue.suspensions)
    assert (suspension.kind, "trusted" in suspension.cause) == ("workers", True)
    moot("daemon", "stop")  # It may be running git in a folder that is about to be removed.


@pytest.mark.parametrize(("agent", "name"), [("opencode", "mock/other"), ("gemini", "other")])
def test_an_acp_agent_is_given_the_queues_model(moot, model, agent, name):
    moot.configure(f'[agents.peer]\nprotocol = "acp"\ncommand = {json.dumps(PEERS[agent].command)}')
    flags = ("--agent", "peer", "--model", name)
    _, coder = do_one_task(moot, model, lambda coder: coder.answer("Seen"), *flags, peer=agent)
    assert coder.request.model == "other"
