"""What moot makes a model read, counted in the requests that the mock model receives.

`pytest -s` prints the figures that docs/performance.md gives.
"""

import re
import tempfile
import time

import pytest

from moot.actors.base.prompt_markers import PAGE_OPENING, SHORT_HINT
from tests.cli.terminal.rig import Tmux, wait_for_a_later_hint_in_an_editor
from tests.support.needs import need
from tests.support.waiting import eventually

from .keyboard import PROMPTS, enter, thinking
from .model import decide, run, say
from .worker import each_agent

ONE_MESSAGE, EACH_FURTHER = 130, 25
RESPOND_LINE = len('\nRespond: moot msg respond req_1a54f0c2a9e00001 "TEXT"')
# A Page ends where its agent's wrapper closes, or else with the string that it came in.
PAGE = re.compile(rf"{re.escape(PAGE_OPENING)}.*?(?=\s*(?:</|&lt;/|\Z))", re.DOTALL)


class Meter:
    """Counts what has reached the model since it was made."""

    def __init__(self, moot, model, agent):
        self._operator, self._requests = moot.client(), model.requests[agent]
        self._calls_before = len(self._requests)
        self._size_before = self._size()

    @property
    def calls(self):
        return len(self._requests) - self._calls_before

    def beside(self, bodies, what):
        """The characters of hints and Pages beside the bodies, once all of those have come."""
        eventually(lambda: all(body in self._requests[-1].text for body in bodies))
        eventually(lambda: self._operator.session("api").state == "awaiting")
        assert [self._requests[-1].text.count(body) for body in bodies] == [1] * len(bodies)
        characters = self._size() - self._size_before - sum(map(len, bodies))
        print(f"{what}: {characters} characters beside the bodies, {self.calls} model calls")
        assert characters > len(PAGE_OPENING)
        return characters

    def _size(self):
        strings = self._requests[-1].strings if self._requests else []
        hints = [hint for text in strings for hint in re.findall("moot: new.*", text)]
        return sum(map(len, hints + [page for text in strings for page in PAGE.findall(text)]))


def slowly(_request):
    """Answer like a real model, whose turn lasts for several messages of a burst."""
    time.sleep(5)
    return say("Noted.")


def send_ten_in_eight_seconds(peer):
    bodies, start = [f"Test {number} of ten has passed." for number in range(10)], time.monotonic()
    for number, body in enumerate(bodies):
        time.sleep(max(0, start + number * 8 / 9 - time.monotonic()))
        peer.send("api", body)
    return bodies


@each_agent
def test_what_mail_costs_in_a_terminal(moot, model, tmux, agent):
    moot("session", "new", "reviewer")
    peer, api = moot.client("reviewer"), moot.client("api")

    meter = Meter(moot, model, agent)
    peer.send("api", "The branch is ready.")
    assert meter.beside(["The branch is ready."], "one message") <= ONE_MESSAGE
    assert meter.calls == 1

    meter = Meter(moot, model, agent)
    peer.create_room("planning")
    api.join("planning")
    posts = [f"Step {number} is done." for number in range(5)]
    api.set_state("needs-input")  # which holds the hint back until all five are there
    for post in posts:
        peer.post("planning", post)
    api.set_state("awaiting")
    assert meter.beside(posts, "five room posts") <= ONE_MESSAGE + 4 * EACH_FURTHER
    assert meter.calls == 1

    meter, model.otherwise = Meter(moot, model, agent), decide(slowly)
    bodies = send_ten_in_eight_seconds(peer)
    assert meter.beside(bodies, "a burst of ten") <= ONE_MESSAGE + 9 * EACH_FURTHER
    assert meter.calls <= 2

    def answer(request):
        api.respond(re.findall(r"moot msg respond (req_\w+)", request.text)[-1], "Yes")
        return say("I have answered.")

    meter = Meter(moot, model, agent)
    model.script(agent, decide(answer))
    peer.request("api", "Is the migration safe?")
    assert meter.beside(["Is the migration safe?"], "a question") <= ONE_MESSAGE + RESPOND_LINE
    assert meter.calls == 1


@pytest.mark.parametrize("agent", ["claude"])
def test_mail_during_a_long_tool_call_follows_it_with_no_hint(moot, model, tmux, agent):
    model.script(agent, run("moot msg sub -t go --wait"))
    enter(tmux, "wait for the signal")
    eventually(lambda: len(model.texts(agent)) == 2)
    meter = Meter(moot, model, agent)
    bodies = send_ten_in_eight_seconds(moot.client())
    moot("msg", "pub", "-t", "go", "now")
    meter.beside(bodies, "ten during a tool call")
    wait_for_a_later_hint_in_an_editor(moot)
    assert (meter.calls, "moot: new" in tmux.screen() + model.texts(agent)[-1]) == (1, False)


@each_agent
def test_a_hint_whose_mail_has_been_read_starts_no_turn(moot, model, tmux, agent):
    enter(tmux, SHORT_HINT)
    tmux.wait_for("read already")
    assert len(model.texts(agent)) == 1
    moot("msg", "send", "api", "real mail")
    eventually(lambda: "real mail" in model.texts(agent)[-1])


@each_agent
def test_mail_is_not_stranded_by_an_esc_in_mid_turn(moot, model, tmux, agent):
    model.script(agent, run("moot session list"))
    with thinking(model, tmux, agent):
        moot("msg", "send", "api", "sent while it thinks")
        wait_for_a_later_hint_in_an_editor(moot)
        assert "moot: new" not in tmux.screen()
        tmux.type("\x1b")
        eventually(lambda: "sent while it thinks" in model.texts(agent)[-1])


@pytest.mark.usefixtures("_claude_asks_first")
@pytest.mark.parametrize("agent", ["claude", "gemini"])
def test_mail_is_not_stranded_by_an_esc_that_closes_a_dialog(moot, model, tmux, agent):
    model.script(agent, run("touch made-by-the-agent"))
    enter(tmux, "make a file")
    eventually(lambda: moot.client().session("api").state == "needs-input")
    moot("msg", "send", "api", "while you wait")
    tmux.wait_for("1. ")
    tmux.type("\x1b")
    eventually(lambda: "while you wait" in model.texts(agent)[-1])
    assert not (moot.folder / "made-by-the-agent").exists()


@pytest.mark.parametrize("agent", ["claude"])
def test_a_burst_costs_a_hand_started_agent_two_turns(moot, model, agent):
    moot("hooks", "install", agent)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        shell = moot.with_env(MOOT_SESSION_NAME="api")
        tmux = Tmux(need("tmux"), shell, f"{short}/socket", "env", agent)
        tmux.wait_for(PROMPTS[agent])
        eventually(
            lambda: any(s.get("listening") for s in moot("session", "list").json["sessions"])
        )
        meter, model.otherwise = Meter(moot, model, agent), decide(slowly)
        bodies = send_ten_in_eight_seconds(moot.client())
        assert meter.beside(bodies, "a burst of ten, by hand") <= ONE_MESSAGE + 9 * EACH_FURTHER
        assert meter.calls <= 2
