"""Starts, scripts and waits for a headless session named `worker`."""

import re

import pytest

from tests.support.waiting import eventually

from .model import decide, run

PRIMER = "moot carries messages"
each_agent = pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])


def start(moot, agent, prompt="Begin."):
    moot("session", "new", "worker", "--agent", agent, "--prompt", prompt)


def at_rest(moot, runs=1, name="worker"):
    operator = moot.client()

    def rested():
        session = operator.session(name)
        assert session.state != "ended", moot("session", "logs", name).out
        return session.state == "awaiting" and session.runs >= runs and session

    return eventually(rested)


def sending(moot, step, *args):
    """Takes the step once the mail is stored, so the mail arrives in mid-turn."""
    return decide(lambda _: moot("msg", "send", "worker", *args) and step)


def respond(answer):
    def with_the_command_on_the_page(request):
        [*_, command] = re.findall(r"moot msg respond req_\w+", request.text)
        return run(f'{command} "{answer}"')

    return decide(with_the_command_on_the_page)
