"""What moot believes about an agent in a terminal is what the agent itself would say."""

import time

import pytest

from tests.cli.terminal.rig import wait_for_a_later_hint_in_an_editor
from tests.support.waiting import eventually

from .keyboard import PROMPTS, enter
from .model import say
from .worker import PRIMER, each_agent

FOCUS_LOST = "\x1b[O"  # as when the person turns to another window


def press(tmux, *keys):
    for key in keys:
        tmux.type(key)
        time.sleep(0.3)  # keys that come together are taken for a paste


def wakes(moot, model, agent, body):
    moot("msg", "send", "api", body)
    eventually(lambda: any(body in text for text in model.texts(agent)))
    eventually(lambda: moot.client().session("api").state == "awaiting")


@each_agent
def test_mail_sent_while_it_starts_needs_no_second_hint(moot, model, agent):
    moot("run", "--detach", "--name", "api", "--", agent)
    wakes(moot, model, agent, "an early word")
    assert model.texts(agent)[-1].count("moot: new m") == 1


def test_a_hint_is_sent_though_gemini_takes_its_enter_for_part_of_the_paste(moot, model, tmp_path):
    """It does so until a 40 ms timer has fired, which is late while it starts, as here."""
    late = tmp_path / "late.cjs"
    late.write_text("""const onTime = setTimeout;
        globalThis.setTimeout = (work, ms, ...rest) => onTime(work, ms == 40 ? 2000 : ms, ...rest);
        Object.defineProperties(setTimeout, Object.getOwnPropertyDescriptors(onTime));""")
    moot("run", "--detach", "--name", "api", f"--env=NODE_OPTIONS=--require={late}", "--", "gemini")
    wakes(moot, model, "gemini", "an early word")
    assert model.texts("gemini")[-1].count("moot: new m") == 1


@pytest.mark.parametrize("agent", ["codex"])
def test_it_is_awaiting_before_its_first_prompt(moot, model, in_tmux, agent):
    in_tmux("run", "--name", "api", "--", agent).wait_for(PROMPTS[agent])
    eventually(lambda: moot.client().session("api").state == "awaiting")
    assert not model.texts(agent)


@each_agent
def test_keys_that_leave_its_editor_empty_hold_no_mail_back(moot, model, tmux, agent):
    press(tmux, "x", "y", "\x01", "\x0b", FOCUS_LOST)  # go to the line's start, erase from there
    wakes(moot, model, agent, "after the erasing")
    assert "xymoot" not in model.texts(agent)[-1]


@pytest.mark.parametrize("agent", ["gemini"])
def test_a_draft_whose_enter_became_a_new_line_is_not_sent_with_a_hint(moot, model, tmux, agent):
    tmux.type("dictated in one go\r")
    tmux.wait_for("dictated in one go")
    press(tmux, FOCUS_LOST)
    moot("msg", "send", "api", "hello")
    wait_for_a_later_hint_in_an_editor(moot)
    assert "moot: new" not in tmux.screen()

    press(tmux, "\r")
    eventually(lambda: "hello" in model.texts(agent)[-1])


@pytest.mark.parametrize("agent", ["gemini"])
def test_a_hint_is_not_run_as_a_command_in_shell_mode(moot, model, tmux, agent):
    press(tmux, "!")
    enter(tmux, "touch made")
    eventually((moot.folder / "made").exists)
    moot("msg", "send", "api", "hello")
    wait_for_a_later_hint_in_an_editor(moot)
    assert "moot: new" not in tmux.screen()

    press(tmux, "\x1b")
    eventually(lambda: "hello" in model.texts(agent)[-1])


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_conversation_that_was_cleared_is_not_resumed(moot, model, tmux, agent):
    operator = moot.client()
    before = operator.session("api").conversation
    enter(tmux, "/clear")
    eventually(lambda: operator.session("api").conversation != before)
    moot("session", "stop", "api")

    wakes(moot, model, agent, "wake up")

    assert "Good morning to you." not in model.texts(agent)[-1]
    assert PRIMER in model.texts(agent)[-1]


@each_agent
def test_a_conversation_outlasts_a_run_in_which_nothing_was_said(moot, model, tmux, agent):
    operator = moot.client()
    moot("session", "stop", "api")
    moot("run", "--detach", "--name", "api")
    eventually(lambda: operator.session("api").state == "awaiting")
    moot("session", "stop", "api")
    model.script(agent, say("Awake."))

    wakes(moot, model, agent, "wake up")

    assert "Good morning to you." in model.texts(agent)[-1]
