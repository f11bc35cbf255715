"""A session is `needs-input` while a person is being asked, and only then."""

import os

import pytest

from tests.support.waiting import eventually

from .by_hand import install, take_a_turn
from .keyboard import PROMPTS, choose_yes, enter, thinking
from .model import decide, run, say, use
from .permissions import touch
from .worker import at_rest, each_agent, start


def becomes(moot, state):
    operator = moot.client()
    eventually(lambda: operator.session("api").state == state)


def needs(moot):
    return [need["kind"] for need in moot("status").json["needs_you"]]


def noting(moot, seen):
    return decide(lambda _: seen.append(needs(moot)) or say("Noted."))


@pytest.fixture
def gate(moot):
    """The command `cat gate > out` needs permission, and runs until the test writes to this."""
    os.mkfifo(path := moot.folder / "gate")
    return path


def wait_at_the_gate(agent):
    if agent != "codex":
        return run("cat gate > out")
    leave = {"sandbox_permissions": "require_escalated", "justification": "To write."}
    return use("exec_command", cmd="cat gate > out", yield_time_ms=30_000, **leave)


@pytest.mark.parametrize("by_hand", [False, True])
def test_codex_exec_is_refused_and_needs_nobody(moot, model, by_hand):
    seen = []
    model.script("codex", touch("codex", "file"), noting(moot, seen))
    if by_hand:
        install(moot, "codex")
        take_a_turn(moot, "codex")
    else:
        start(moot, "codex")
        at_rest(moot)
    assert "Rejected" in model.texts("codex")[-1]
    assert seen == [[]]


def test_a_call_that_a_model_reviews_for_codex_needs_nobody(moot, model, in_tmux):
    tmux = in_tmux("run", "--name", "api", "--", "codex", "--approve-for-me")
    tmux.wait_for(PROMPTS["codex"])
    becomes(moot, "awaiting")
    watcher = moot.session("watcher")
    model.script(
        "codex", decide(lambda _: watcher("session", "watch", "api") and touch("codex", "file"))
    )
    enter(tmux, "make a file")
    [notice] = eventually(lambda: watcher("msg", "inbox").bodies)
    assert "input" not in notice
    assert (moot.folder / "file").exists()


@pytest.mark.parametrize("agent", ["claude"])
def test_the_dialog_of_auto_mode_needs_the_person_until_it_is_dismissed(moot, model, tmux, agent):
    model.script(agent, run("touch ../outside"))
    enter(tmux, "make a file")
    tmux.wait_for("Auto mode can't check")
    eventually(lambda: needs(moot) == ["needs-input"])
    tmux.type("\x1b")
    becomes(moot, "awaiting")

    with thinking(model, tmux, agent):  # nor does a hook fire when Esc ends a turn
        tmux.type("\x1b")
        becomes(moot, "awaiting")


@pytest.mark.usefixtures("_claude_asks_first")
@each_agent
def test_nobody_is_needed_while_an_approved_command_runs(moot, model, tmux, gate, agent):
    model.script(agent, wait_at_the_gate(agent))
    enter(tmux, "wait there")
    becomes(moot, "needs-input")
    calls = len(model.requests[agent])
    choose_yes(tmux)
    becomes(moot, "working")
    assert len(model.requests[agent]) == calls
    gate.write_text("through")
    becomes(moot, "awaiting")


@pytest.mark.usefixtures("_claude_asks_first")
def test_a_yes_in_the_terminal_withdraws_the_approval_at_once(moot, model, in_tmux, gate):
    operator = moot.client()
    moot("run", "--detach", "--name", "api", "--approvals", "ask", "--", "claude")
    tmux = in_tmux("attach", "api")
    tmux.wait_for(PROMPTS["claude"])
    model.script("claude", wait_at_the_gate("claude"))
    enter(tmux, "wait there")
    eventually(lambda: operator.approvals().approvals)
    choose_yes(tmux)
    becomes(moot, "working")
    assert needs(moot) == []
    gate.write_text("through")
    becomes(moot, "awaiting")
    assert (moot.folder / "out").read_text() == "through"
    assert "withdrawn" not in model.texts("claude")[-1]
