"""Permission prompts of the real agent CLIs, put to the operator."""

import tempfile

import pytest

from moot.actors import MootError
from tests.cli.terminal.rig import Tmux
from tests.support.alerts import alert_to
from tests.support.needs import need
from tests.support.shell import MOOT
from tests.support.waiting import eventually

from .keyboard import PROMPTS, choose_yes, enter
from .permissions import each_asking_agent, made, touch
from .worker import at_rest


def start(moot, agent):
    moot("session", "new", "worker", "--agent", agent, "--approvals", "ask", "--prompt", "Begin.")


def asked_about(moot, name):
    operator = moot.client()
    [approval] = eventually(lambda: [a for a in operator.approvals().approvals if name in a.text])
    return approval.request_id


def wait_for_the_dialog(tmux, command):
    eventually(lambda: command in tmux.screen().rpartition("Bash command")[2].rpartition("Yes")[0])


@each_asking_agent
def test_an_approval_is_alerted_outlasts_a_restart_and_allows_one_call(moot, model, serve, agent):
    ntfy = serve()
    alert_to(moot, ntfy.url())
    model.script(agent, touch(agent, "first"), touch(agent, "second"))
    start(moot, agent)
    id = asked_about(moot, "touch first")
    alert = eventually(lambda: [post for post in ntfy.taken if id in post["message"]])[0]
    assert alert["title"] == "moot needs you: 1 approval"
    assert "touch" not in alert["message"]
    moot.kill_daemon()
    moot("msg", "respond", id, "yes", code=1)
    with pytest.raises(MootError, match="Only the operator"):
        moot.client(acting_as="worker").approve(id)
    assert made(moot) == set()
    moot("approve", id)
    moot("deny", asked_about(moot, "touch second"), "One is enough")
    assert at_rest(moot).runs == 1
    assert made(moot) == {"first"}
    assert model.texts(agent)[-1].count("One is enough") == 1


def test_a_timeout_and_a_dead_daemon_leave_the_call_unmade(moot, model):
    moot.configure('[sessions]\napproval_timeout = "4s"\n[agents.claude]\napprovals = "ask"')
    model.script("claude", touch("claude", "first"), touch("claude", "second"))
    moot("session", "new", "worker", "--agent", "claude", "--prompt", "Begin.")
    asked_about(moot, "touch second")
    moot.kill_daemon()
    [_, after_the_timeout, without_a_daemon] = eventually(
        lambda: len(model.texts("claude")) == 3 and model.texts("claude")
    )
    assert "did not decide on this call in time" in after_the_timeout
    assert "could not get the operator's approval" in without_a_daemon
    assert made(moot) == set()


@each_asking_agent
def test_a_detached_agent_asks_and_an_answer_in_its_terminal_withdraws_that(moot, model, agent):
    operator = moot.client()
    # In a terminal, Claude Code would otherwise have its model judge each call.
    flags = ["--permission-mode", "default"] if agent == "claude" else []
    moot("run", "--detach", "--name", "worker", "--approvals", "ask", "--", agent, *flags)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        tmux = Tmux(need("tmux"), moot, f"{short}/socket", MOOT, "attach", "worker")
        tmux.wait_for(PROMPTS[agent])
        model.script(agent, *(touch(agent, name) for name in ("approved", "denied")))
        enter(tmux, "good morning")
        moot("approve", asked_about(moot, "touch approved"))
        id = asked_about(moot, "touch denied")
        if agent == "claude":  # Codex shows no dialog while a hook is at work
            model.script(agent, touch(agent, "allowed-here"))
        model.script(agent, touch(agent, "refused-here"))
        moot("deny", id)
        if agent == "claude":
            asked_about(moot, "touch allowed-here")
            wait_for_the_dialog(tmux, "touch allowed-here")
            choose_yes(tmux)
        asked_about(moot, "touch refused-here")
        assert len(operator.approvals().approvals) == 1
        if agent == "claude":
            wait_for_the_dialog(tmux, "touch refused-here")
        tmux.type("\x1b")
        eventually(lambda: not operator.approvals().approvals)
    assert made(moot) == ({"approved", "allowed-here"} if agent == "claude" else {"approved"})
