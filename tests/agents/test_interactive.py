"""The real TUIs under `moot run`, seen through a tmux that stands for the person's terminal."""

import re
import subprocess
import time

import pytest

from tests.cli.terminal.rig import PREFIX, wait_for_a_later_hint_in_an_editor
from tests.support.waiting import eventually

from .keyboard import PROMPTS, choose_yes, enter, thinking
from .model import run, say, use

HINT = "moot: new m"
TRUST_QUESTION = "Trust this folder|Do you trust"

pytestmark = pytest.mark.parametrize("agent", PROMPTS)


def test_a_hint_wakes_it_but_leaves_a_half_typed_draft_alone(moot, model, tmux, agent):
    if agent == "gemini":
        a_typed_hint_waits_for_the_draft(moot, model, tmux, agent)
    else:
        it_is_woken_with_no_key_typed(moot, model, tmux, agent)
    assert "a half-typed draft, finished" in model.texts(agent)[-1].splitlines()


def it_is_woken_with_no_key_typed(moot, model, tmux, agent):
    """Any key would change the draft, or send it."""
    tmux.type("a half-typed dr")
    tmux.wait_for("a half-typed dr")
    for body in ("the first body", "the second body"):
        model.script(agent, say(f"I have read {body}."))
        moot("msg", "send", "api", body)
        tmux.wait_for(f"I have read {body}.")
        eventually(lambda: moot.client().session("api").state == "awaiting")
        assert model.texts(agent)[-1].count(body) == 1
    assert len(model.texts(agent)) == 3
    assert "half-typed" not in model.texts(agent)[-1]
    enter(tmux, "aft, finished")
    eventually(lambda: len(model.texts(agent)) == 4)


def a_typed_hint_waits_for_the_draft(moot, model, tmux, agent):
    model.script(agent, run("moot page"), say("I have read the first."))
    moot("msg", "send", "api", "the first body")
    tmux.wait_for("I have read the first.")
    tmux.wait_for(HINT)
    assert "the first body" in model.texts(agent)[-1]
    eventually(lambda: moot.client().session("api").state == "awaiting")

    tmux.type("a half-typed dr")
    tmux.wait_for("a half-typed dr")
    turns = len(model.texts(agent))
    moot("msg", "send", "api", "the second body")
    tmux.type(f"{PREFIX}m")
    tmux.wait_for("Direct  Topics  Rooms")
    wait_for_a_later_hint_in_an_editor(moot)
    tmux.type("q")
    tmux.wait_for("a half-typed dr")
    tmux.wait_for("I have read the first.")
    assert len(model.texts(agent)) == turns

    enter(tmux, "aft, finished")
    eventually(lambda: "the second body" in model.texts(agent)[-1])


def test_an_interrupt_ends_its_turn_and_hands_it_the_message(moot, model, tmux, agent):
    with thinking(model, tmux, agent):
        model.script(agent, say("I have changed course."))

        moot("interrupt", "api", "change course")

        tmux.wait_for("I have changed course.")
    assert "change course" in model.texts(agent)[-1]


def test_a_prompt_that_a_person_took_back_is_not_sent_with_a_hint(moot, model, tmux, agent):
    with thinking(model, tmux, agent):
        tmux.type("\x1b")
        moot("msg", "send", "api", "hello")
        wait_for_a_later_hint_in_an_editor(moot)

    assert not re.search("think hard *moot", tmux.screen() + model.texts(agent)[-1])


def test_a_draft_that_outlives_ctrl_c_is_not_sent_with_a_hint(moot, model, tmux, agent):
    with thinking(model, tmux, agent):
        tmux.type("my next idea")
        tmux.wait_for("my next idea")
        tmux.type("\x03")
        moot("msg", "send", "api", "hello")
        wait_for_a_later_hint_in_an_editor(moot)

    assert not re.search("my next idea *moot", tmux.screen() + model.texts(agent)[-1])


def test_a_hint_does_not_answer_whether_a_new_folder_is_trusted(moot, model, in_tmux, agent):
    folder = moot.folder.with_name("new")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    del moot.env["GEMINI_CLI_TRUST_WORKSPACE"]
    moot("run", "--detach", "--name", "api", "--cwd", str(folder), "--", agent)
    moot("msg", "send", "api", "hello")

    tmux = in_tmux("attach", "api")
    eventually(lambda: re.search(TRUST_QUESTION, tmux.screen()))
    # The dialog ignores a pasted hint, so the attempts in these seconds leave no trace to wait for.
    time.sleep(9)

    assert re.search(TRUST_QUESTION, tmux.screen())
    assert not model.texts(agent)


# Each list has a flag that would displace the one which brings moot's hooks.
OWN_FLAGS = {
    "claude": ["--settings", '{"permissions": {"defaultMode": "default"}}'],
    "codex": ["-c", "hide_agent_reasoning=true", "--no-daemon"],
    "gemini": ["--extensions", "none"],
}


def test_a_message_resumes_its_conversation_with_its_own_flags(moot, model, agent):
    model.script(agent, run("moot msg send operator hello"), say("Good morning to you."))
    command = [agent, "--model", "my-own-model", *OWN_FLAGS[agent]]
    started = moot("run", "--detach", "--name", "api", "--prompt", "good morning", "--", *command)
    assert started.err == ""
    eventually(lambda: len(model.texts(agent)) == 2)
    eventually(lambda: moot.client().session("api").state == "awaiting")
    assert "good morning" in model.texts(agent)[0]
    assert moot("msg", "inbox").json["sender_name"] == "api"
    moot("session", "stop", "api")

    moot("msg", "send", "api", "wake up")

    eventually(lambda: "wake up" in model.texts(agent)[-1])
    assert "Good morning to you." in model.texts(agent)[-1]
    assert {request.model for request in model.requests[agent]} == {"my-own-model"}


@pytest.mark.usefixtures("_claude_asks_first")
def test_a_permission_dialog_is_not_answered_for_the_person(moot, model, tmux, agent):
    command = "touch made-by-the-agent"
    beyond_the_sandbox = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    asks = use("exec_command", cmd=command, **beyond_the_sandbox)
    model.script(agent, asks if agent == "codex" else run(command))
    enter(tmux, "make a file")
    eventually(lambda: moot.client().session("api").state == "needs-input")

    moot("msg", "send", "api", "while you wait")
    wait_for_a_later_hint_in_an_editor(moot)
    assert not (moot.folder / "made-by-the-agent").exists()

    choose_yes(tmux)
    eventually(lambda: "while you wait" in model.texts(agent)[-1])
    eventually(lambda: moot.client().session("api").state == "awaiting")
    moot("msg", "send", "api", "and after that")
    eventually(lambda: "and after that" in model.texts(agent)[-1])
