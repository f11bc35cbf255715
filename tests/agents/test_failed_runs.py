"""Headless runs of the real agent CLIs that are cut short, or that their provider fails."""

import threading
from pathlib import Path

import pytest

from tests.support.waiting import TIMEOUT, eventually

from .model import break_off, decide, fail, hang_up, run, say, stay_silent
from .worker import at_rest, each_agent, start

NOBODY_LISTENS = "http://127.0.0.1:9"


def assert_it_backs_off(moot, kind):
    session = at_rest(moot)
    assert (session.provider_error, session.unread) == (kind, 1)
    assert session.retry_at


@each_agent
def test_interrupts_during_its_start_lose_nothing(moot, model, agent):
    moot("session", "new", "worker", "--agent", agent)
    operator = moot.client()
    operator.send("worker", "note-a")
    spawned = set()  # a run's folder has this record once its agent has been spawned
    for note in ("note-b", "note-c"):
        spawned |= eventually(lambda: set(moot.home.glob("runs/*/group")) - spawned)  # noqa: B023
        moot("interrupt", "worker", note)
    eventually(lambda: operator.session("worker").unread == 0)
    assert [n for n in ("note-a", "note-b", "note-c") if n not in model.texts(agent)[-1]] == []


@each_agent
@pytest.mark.parametrize("has_answered", [False, True])
def test_a_stopped_run_has_read_its_mail_once_the_model_answers(moot, model, agent, has_answered):
    begun, over = threading.Event(), threading.Event()

    def think(_):
        begun.set()
        over.wait(TIMEOUT)
        return say("Too late.")

    model.script(agent, *[run("moot rooms")] * has_answered, decide(think))
    start(moot, agent, "Remember the heron.")
    try:
        assert begun.wait(TIMEOUT)
        moot("session", "stop", "worker")
        assert at_rest(moot).unread == (0 if has_answered else 1)
    finally:
        over.set()
    moot("msg", "send", "worker", "Go on.")
    at_rest(moot, runs=2)
    assert "Remember the heron." in model.texts(agent)[-1]


@each_agent
def test_a_dropped_connection_is_waited_out(moot, model, agent):
    model.otherwise = hang_up()
    start(moot, agent, "Remember the heron.")
    assert_it_backs_off(moot, "server-error")

    model.otherwise = say("Done.")
    eventually(lambda: moot.client().session("worker").unread == 0)
    assert "Remember the heron." in model.texts(agent)[-1]


@each_agent
@pytest.mark.parametrize(
    "failure", [break_off(), stay_silent(), fail(408)], ids=["cut", "empty", "timeout"]
)
def test_any_other_failure_is_a_provider_error(moot, model, agent, failure):
    model.otherwise = failure
    start(moot, agent)
    session = at_rest(moot)
    assert session.provider_error
    assert session.unread == 1


@each_agent
def test_a_refused_connection_is_a_provider_error(moot, model, agent):
    config = Path(moot.env["HOME"], ".codex", "config.toml")
    config.write_text(config.read_text().replace(model.url, NOBODY_LISTENS))
    moot.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), NOBODY_LISTENS)
    start(moot, agent)
    assert_it_backs_off(moot, "server-error")


@pytest.mark.parametrize("command", [["claude", "-p"], ["codex", "exec", "-"], ["gemini"]])
def test_a_users_own_command_is_waited_for_too(moot, model, command):
    model.otherwise = hang_up()
    moot("session", "new", "worker", "--prompt", "Begin.", "--", *command)
    assert_it_backs_off(moot, "server-error")
