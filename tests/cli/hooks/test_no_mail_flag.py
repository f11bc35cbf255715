"""With nothing to do, the hook after a tool call stops in its shell."""

import os
import shutil
from itertools import count

import pytest

from moot.actors.adapters import full_adapter
from tests.support.needs import need
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


class Run:
    """A fake agent with a session's token, which fires its hooks as they are installed."""

    def __init__(self, agent, shell, kind="claude", sh="sh"):
        home = shell.env["MOOT_HOME"]
        self.agent = agent(kind, shell=shell.with_env(GEMINI_CLI_MOOT_HOME=home))
        self._sh = sh
        self._count = count()
        self.fire("prompt", prompt="Go.")

    def fire(self, moment, **fields):
        """What the hook prints, or None if it started no Python."""
        agent = self.agent
        event = next(name for name, its in full_adapter(agent.kind).events.items() if its == moment)
        command = full_adapter(agent.kind).hooks()[event][0]["hooks"][0]["command"]
        env = {"CLAUDE_PID": str(agent.process.pid), "PYTHONPROFILEIMPORTTIME": "1"}
        fields["timestamp"] = next(self._count)  # no two events are alike
        agent.begin([self._sh, "-c", command], agent.event(event, **fields), **env)
        result = agent.finish()
        assert result.code == 0, result.err
        assert not result.err or "import time" in result.err, result.err
        return result.out if result.err else None

    def fall_quiet(self):
        eventually(lambda: self.fire("tool-done") is None)


@pytest.fixture
def run(agent, moot):
    run = Run(agent, moot.session("api"))
    run.fall_quiet()
    return run


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini"])
def test_it_starts_python_only_for_mail(agent, moot, operator, kind):
    run = Run(agent, moot.session("api"), kind)
    assert run.fire("tool-done") == ""
    assert run.fire("tool-done", tool_response="x" * 1_000_000) is None
    operator.send("api", "Stop that")
    assert "Stop that" in run.fire("tool-done")
    run.fall_quiet()
    assert operator.session("api").unread == 0


@pytest.mark.parametrize("sh", ["bash", "zsh", "fish"])
def test_its_command_works_in_a_users_shell(agent, moot, operator, sh):
    run = Run(agent, moot.session("api"), sh=need(sh))
    run.fall_quiet()
    operator.send("api", "Stop that")
    assert "Stop that" in run.fire("tool-done")


def test_whatever_would_be_on_its_page_clears_the_flag_and_nothing_else(run, moot, operator):
    for room in ("ours", "theirs"):
        operator.create_room(room)
    moot.client("api").join("ours", notify="mentions")
    run.fall_quiet()
    operator.post("theirs", "elsewhere")
    operator.pub("builds", "green")
    operator.send("operator", "to another")
    assert run.fire("tool-done") is None
    for send_mail in (
        lambda text: operator.post("ours", text),
        lambda text: operator.append_context("ours", text),
        lambda text: operator.send("api", text, quiet=True),
    ):
        send_mail("look at this")
        assert run.fire("tool-done")
        run.fall_quiet()


def test_the_flag_is_not_set_while_another_reader_claims_its_mail(run, moot, operator):
    operator.send("api", "Stop that")
    reader = moot.client("api")
    assert reader.page().receipt
    assert [run.fire("tool-done"), run.fire("tool-done")] == ["", ""]
    reader.close()
    eventually(lambda: "Stop that" in run.fire("tool-done"))


def test_what_a_command_printed_is_still_confirmed(run, moot, operator):
    operator.pub("builds", "green")
    printed = run.agent.shell("moot", "msg", "sub", "-t", "builds", "--ack").out
    assert run.fire("tool-done", tool_response=printed) == ""
    assert moot.client("api").read("builds").messages == ()


def test_a_permission_prompt_is_still_seen_to_end(run, operator):
    run.fire("asks")
    assert operator.session("api").state == "needs-input"
    run.fire("tool-done")
    assert operator.session("api").state == "working"


def test_another_agent_with_the_same_variables_is_not_in_it(run, agent, moot, operator):
    other = Run(agent, moot.session("web"))
    operator.send("web", "Stop that")
    assert "Stop that" in other.fire("tool-done")
    assert run.fire("tool-done") is None


def test_a_flag_that_a_killed_daemon_left_hides_no_mail(run, moot):
    moot.kill_daemon()
    moot("msg", "send", "api", "Stop that")
    assert "Stop that" in run.fire("tool-done")


def test_it_does_without_its_folder(run, moot, operator):
    shutil.rmtree(os.path.join(moot.env["MOOT_HOME"], "lulls"))
    operator.send("api", "Stop that")
    assert "Stop that" in run.fire("tool-done")
    run.fall_quiet()
