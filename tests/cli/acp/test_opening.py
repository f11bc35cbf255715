"""Logging an agent in, and taking up its conversation again."""

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def wake_it_cold(worker, manner):
    worker.start("first", manner=[manner], keep_warm="10ms")
    worker.until("awaiting")
    worker.leaves_no_process()
    worker.operator.send("w", "second")


def test_an_agent_that_demands_a_login_gets_the_one_by_api_key(worker):
    worker.start("first", manner=["locked"])
    eventually(lambda: worker.prompts)
    assert [call["params"] for call in worker.heard("authenticate")] == [{"methodId": "api-key"}]


def test_a_login_that_needs_a_person_is_never_started(worker):
    worker.start("first", manner=["browser"])
    eventually(lambda: worker.operator.session("w").provider_error == "authentication-failed")
    assert worker.heard("authenticate") == []


def test_an_agent_that_can_only_resume_keeps_its_conversation(worker):
    wake_it_cold(worker, "resuming")
    worker.until("awaiting", runs=2)
    assert [len(worker.heard(f"session/{verb}")) for verb in ("new", "resume")] == [1, 1]
    assert worker.heard("authenticate") == []


def test_a_transient_error_of_a_load_keeps_the_conversation(moot, worker):
    wake_it_cold(worker, "flaky")
    eventually(lambda: worker.heard("session/load") and worker.operator.session("w").wake_failures)
    (moot.folder / "go").touch()
    eventually(lambda: worker.operator.session("w").unread == 0)
    assert len(worker.heard("session/new")) == 1


def test_a_conversation_that_is_gone_is_replaced(worker):
    wake_it_cold(worker, "lost")
    assert worker.until("awaiting", runs=2).unread == 0
    assert ["moot carries" in prompt for prompt in worker.prompts] == [True, True]
