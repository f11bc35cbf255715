"""The real agent CLIs on another machine: run by a host, and enrolled by their hooks."""

import subprocess

from tests.support.hosts import Machine
from tests.support.waiting import TIMEOUT

from .model import run, say
from .worker import at_rest, each_agent, sending


@each_agent
def test_on_a_host_it_gets_mail_in_mid_turn_and_resumes_its_conversation(moot, model, agent):
    gpu = Machine(moot, "gpu", config="").start_host()
    reply = run('moot msg send operator "from afar"')
    model.script(agent, sending(moot, reply, "mind the gap"), say("Done."), say("Again."))
    location = ("--host", "gpu", "--cwd", str(moot.folder))
    moot("session", "new", "worker", "--agent", agent, *location, "--prompt", "Begin.")
    first = at_rest(moot)
    assert [text.count("mind the gap") for text in model.texts(agent)] == [0, 1]
    assert moot("msg", "inbox").bodies == ["from afar"]
    moot("msg", "send", "worker", "Once more.")
    assert at_rest(moot, runs=2).conversation == first.conversation
    assert "mind the gap" in model.texts(agent)[-1]
    assert first.usage.input_tokens
    assert "Again." in moot("session", "logs", "worker").out
    assert list(gpu.home.glob("agents"))
    assert not list(moot.home.glob("agents"))


def test_an_enrol_token_brings_in_a_claude_code_that_was_started_by_hand(moot, model):
    laptop = Machine(moot, "laptop", role="enrol")
    laptop("hooks", "install", "claude", "--user")
    model.script("claude", run('moot msg send operator "from afar"'), say("Done."))
    how = {"env": laptop.env, "cwd": moot.folder, "stdin": subprocess.DEVNULL}
    subprocess.run(["claude", "-p", "Begin."], **how, check=True, timeout=TIMEOUT)
    message = moot("msg", "inbox").json
    assert (message["body"], message["sender_name"]) == ("from afar", "claude-project")
    assert moot.client().session("claude-project").reason == "finished"
