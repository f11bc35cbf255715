"""What a person does at an agent's TUI."""

import threading
import time
from contextlib import contextmanager

from tests.support.waiting import TIMEOUT

from .model import decide, say

PROMPTS = {"claude": "❯", "codex": "›", "gemini": "Type your message"}  # noqa: RUF001


def enter(tmux, text):
    tmux.type(text)
    tmux.wait_for(text)
    time.sleep(0.3)  # an Enter that comes at once is taken for part of a paste
    tmux.type("\r")


def choose_yes(tmux):
    """Only once, since a second key might answer the next dialog."""
    tmux.wait_for("1. ")
    time.sleep(1)  # Claude Code ignores a choice in a dialog's first moments, and shows no sign
    tmux.type("1")


@contextmanager
def thinking(model, tmux, agent):
    """Holds the agent at the start of a turn."""
    begun, over = threading.Event(), threading.Event()

    def think(_):
        begun.set()
        over.wait()
        return say("Too late.")

    model.script(agent, decide(think))
    try:
        enter(tmux, "think hard")
        assert begun.wait(TIMEOUT)
        yield
    finally:
        over.set()
