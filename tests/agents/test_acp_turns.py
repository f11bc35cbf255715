"""Turns that real ACP agents end normally, although their model has not taken the prompt."""

import json
import threading
from pathlib import Path

import pytest

from tests.support.waiting import eventually

from .model import decide, fail, say, use
from .peers import PEERS
from .test_acp import at_rest, start


def lose_its_end(request):
    """Sends text, but neither the reason nor the usage with which a Gemini reply ends."""
    candidate = {"content": {"role": "model", "parts": [{"text": "Half of a"}]}}
    return 200, f"data: {json.dumps({'candidates': [candidate]})}\n\n"


@pytest.mark.parametrize(
    ("agent", "step"),
    [("gemini", say("")), ("gemini", lose_its_end), ("codex", fail(500))],
    ids=["gemini-empty", "gemini-broken-off", "codex-error"],
)
def test_a_prompt_with_no_whole_reply_is_sent_again(moot, model, agent, step):
    model.script(agent, step)
    at_rest(moot, start(moot, agent, "--prompt", "first-note"), runs=1)
    assert len(model.texts(agent)) == 2
    assert all(word in model.texts(agent)[1] for word in ("moot carries", "first-note"))


@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_a_prompt_that_a_hook_blocks_stays_unread(moot, model, agent):
    gate = moot.folder / "open"
    hook = {"type": "command", "command": f"test -e {gate} || {{ echo No. >&2; exit 2; }}"}
    event = {"claude": "UserPromptSubmit", "gemini": "BeforeAgent"}[agent]
    path = Path(moot.env["HOME"], f".{agent}", "settings.json")
    path.parent.mkdir(exist_ok=True)
    settings = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(settings | {"hooks": {event: [{"hooks": [hook]}]}}))
    operator = start(moot, agent, "--prompt", "first-note")
    eventually(lambda: (s := operator.session("worker")).cause or not s.unread, timeout=120)
    assert (model.texts(agent), operator.session("worker").unread) == ([], 1)
    gate.touch()
    if agent == "claude":  # Gemini's reply may have broken off instead, so moot tries it again.
        moot("session", "resume", "worker")
    at_rest(moot, operator, runs=2)
    assert "first-note" in model.texts(agent)[-1]


@pytest.mark.parametrize("agent", ["gemini"])
def test_mail_fetched_in_a_turn_outlasts_an_interrupt(moot, model, agent):
    operator = start(moot, agent)
    has_fetched, is_over = threading.Event(), threading.Event()
    model.script(
        agent,
        decide(
            lambda _: operator.send("worker", "mid-note") and use(PEERS[agent].tool.format("page"))
        ),
        decide(lambda _: has_fetched.set() or (is_over.wait(120) and say("Late."))),
    )
    moot("msg", "send", "worker", "first-note")
    assert has_fetched.wait(120)
    assert "mid-note" in model.texts(agent)[1]
    operator.interrupt("worker", "last-note")
    at_rest(moot, operator, runs=2)
    is_over.set()
    assert "mid-note" in model.texts(agent)[-1]


@pytest.mark.parametrize("agent", ["opencode"])
def test_an_empty_reply_counts_where_the_agent_keeps_the_prompt(moot, model, agent):
    model.script(agent, say(""))
    at_rest(moot, start(moot, agent, "--prompt", "first-note"), runs=1)
    assert len(model.texts(agent)) == 1


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_is_told_of_the_backslashes_in_its_mail(moot, model, agent):
    at_rest(moot, start(moot, agent, "--prompt", "Print $HOME."), runs=1)
    assert all(word in model.texts(agent)[0] for word in (r"$\HOME", "without those backslashes"))
