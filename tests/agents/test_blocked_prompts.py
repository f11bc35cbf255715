"""A hook of the user's own keeps a prompt, and the mail in it, from the model."""

import subprocess
import time

import pytest

from tests.support.waiting import TIMEOUT, eventually

from .by_hand import ONE_TURN, install, take_a_turn
from .model import fail
from .test_reading import settled, start_claude_by_hand
from .users_hooks import BLOCK, STOP, refuse_prompts
from .worker import each_agent


@pytest.mark.parametrize(
    ("agent", "command", "refusal"),
    [
        ("claude", "", BLOCK),
        ("claude", "claude -p", STOP),
        ("claude", "claude -p --output-format json", BLOCK),
        ("codex", "", STOP),
        ("codex", "codex exec -", BLOCK),
        ("gemini", "", BLOCK),
    ],
    ids=lambda value: {BLOCK: "block", STOP: "stop"}.get(value, value),
)
def test_a_run_whose_prompt_is_blocked_leaves_its_mail_unread(moot, model, agent, command, refusal):
    switch = refuse_prompts(moot, agent, refusal)
    how = ["--", *command.split()] if command else ["--agent", agent]
    moot("session", "new", "worker", "--prompt", "Remember the heron.", *how)
    eventually(lambda: moot.client().session("worker").state == "ended")
    session = moot.client().session("worker")
    assert (session.unread, model.texts(agent)) == (1, [])
    assert "hook" in session.cause
    assert "heron" not in session.cause

    switch.unlink()
    moot("session", "resume", "worker")

    eventually(lambda: moot.client().session("worker").unread == 0)
    assert "Remember the heron." in model.texts(agent)[-1]


@each_agent
def test_mail_that_a_hook_added_to_a_blocked_prompt_stays_unread(moot, model, agent):
    install(moot, agent)
    switch = refuse_prompts(moot, agent)
    moot.env["MOOT_TOKEN"] = moot("session", "new", "api").json["token"]
    operator = moot.with_env(MOOT_TOKEN="").client()
    operator.send("api", "Remember the heron.")
    options = {"env": moot.env, "cwd": moot.folder, "stdin": subprocess.DEVNULL}
    subprocess.run(ONE_TURN[agent], timeout=TIMEOUT, **options)
    assert (operator.session("api").unread, model.texts(agent)) == (1, [])

    switch.unlink()
    take_a_turn(moot, agent)

    assert model.texts(agent)[-1].count("Remember the heron.") == 1
    assert operator.session("api").unread == 0


@pytest.mark.parametrize("agent", ["gemini"])
def test_mail_comes_again_when_gemini_drops_a_prompt_that_got_no_reply(moot, model, tmux, agent):
    operator = moot.client()
    model.otherwise, done = fail(400), model.otherwise
    operator.send("api", "Remember the heron.")
    eventually(lambda: operator.session("api").provider_error)
    assert operator.session("api").unread == 1

    model.otherwise = done

    eventually(lambda: operator.session("api").unread == 0)
    assert "Remember the heron." in model.texts(agent)[-1]


def test_a_wake_that_is_blocked_does_not_spin_and_its_mail_comes_later(moot, model):
    switch = refuse_prompts(moot, "claude")
    switch.unlink()
    start_claude_by_hand(moot)
    operator, name = moot.client(), "claude-project"
    eventually(lambda: model.texts("claude"))
    settled(moot, name)
    switch.touch()

    operator.send(name, "Remember the heron.")

    eventually(switch.read_text)
    # The claim is about a rate, and a pager that is pausing leaves no trace to wait for.
    time.sleep(3)
    assert (switch.read_text(), operator.session(name).unread) == ("refused\n", 1)
    switch.unlink()
    operator.send(name, "And the egret.")
    settled(moot, name)
    assert model.texts("claude")[-1].count("Remember the heron.") == 1
