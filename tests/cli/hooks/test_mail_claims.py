"""When the mail that a command or a hook has written out counts as read."""

import json
from contextlib import closing

import apsw
import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first

NAME = "codex-shop"
READS = ["moot page", "moot page arm", "moot msg inbox --ack", "moot msg inbox --wait --ack"]


@pytest.fixture
def codex(agent):
    codex = agent("codex")
    codex.fire("UserPromptSubmit", prompt="Begin.")
    return codex


def use_the_shell(codex, script):
    """Returns the tool's result, and what the hook adds to it."""
    result = codex.shell("sh", "-c", script).out
    return result, codex.fire("PostToolUse", tool_name="Bash", tool_response=result)


@pytest.mark.parametrize("command", READS)
def test_mail_is_read_once_it_is_in_a_tools_result(codex, operator, command):
    operator.send(NAME, "mind the gap")
    result, added = use_the_shell(codex, command)
    assert ("mind the gap" in result, added, codex.fire("Stop")) == (True, "", "")
    assert operator.session(NAME).unread == 0


@pytest.mark.parametrize("command", READS)
@pytest.mark.parametrize("sink", ["> /dev/null", "| cut -c 1-10"])
def test_mail_that_no_result_has_is_shown_again(codex, operator, command, sink):
    operator.send(NAME, "mind the gap")
    result, added = use_the_shell(codex, f"{command} {sink}")
    assert (result + added + codex.fire("Stop")).count("mind the gap") == 1


def test_another_tools_hook_does_not_repeat_what_a_command_is_printing(codex, operator):
    operator.send(NAME, "mind the gap")
    result = codex.shell("sh", "-c", "moot page; sleep 600 > /dev/null 2>&1 &").out
    assert codex.fire("PostToolUse", tool_response="Another tool's result.") == ""
    assert codex.fire("PostToolUse", tool_response=result) == codex.fire("Stop") == ""


def test_a_script_that_reads_in_a_loop_gets_each_message_once(codex, operator):
    for body in ("one", "two"):
        operator.pub("jobs", body)
    result, _ = use_the_shell(
        codex, "for _ in 1 2 3; do moot msg sub -t jobs --ack --limit 1; done"
    )
    assert [json.loads(line)["body"] for line in result.splitlines()] == ["one", "two"]
    assert use_the_shell(codex, "moot msg sub -t jobs") == ("", "")


@pytest.mark.parametrize("command", ["moot page arm", "moot msg inbox --wait --ack"])
def test_a_wait_that_outlives_the_turn_takes_nothing(moot, codex, operator, command):
    in_its_shell = moot.with_env(CODEX_THREAD_ID=codex.conversation)
    wait = in_its_shell.spawn(*command.split()[1:])
    eventually(lambda: operator.session(NAME).listening)
    codex.fire("Stop")
    assert operator.send(NAME, "mind the gap").delivery.path == "next-read"
    assert "mind the gap" in wait.finish().out
    assert "mind the gap" in eventually(lambda: moot.client(NAME).page().messages)[0].body


def test_a_command_that_acts_as_another_session_marks_at_once(moot, codex, operator):
    token = moot("session", "new", "child").json["token"]
    operator.send("child", "for the child")
    codex.shell("env", f"MOOT_TOKEN={token}", "sh", "-c", "moot page > /dev/null")
    assert operator.session("child").unread == 0


def test_what_a_killed_hook_had_marked_is_handed_over_again(moot, operator):
    def event(name):  # this process stands for the agent
        return json.dumps({"session_id": "c0ffee", "hook_event_name": name, "cwd": "/src/shop"})

    moot("hook", "codex", input=event("UserPromptSubmit"))
    operator.send(NAME, "mind the gap")
    with closing(apsw.Connection(str(moot.home / "moot.db"))) as database:
        database.set_busy_timeout(60_000)
        database.execute("BEGIN IMMEDIATE")  # the hook's mark has to wait for this
        hook = moot.spawn("hook", "codex").process
        hook.stdin.write(event("PostToolUse").encode())
        hook.stdin.close()
        eventually(lambda: list(moot.home.glob("agents/*.mail")))
        hook.kill()
        hook.wait()
    moot.client(NAME).ack("inbox:", all=True)  # in case the kill came before the mark was sent
    assert "mind the gap" in moot("hook", "codex", input=event("PostToolUse")).out
    assert moot("hook", "codex", input=event("Stop")).out == ""
