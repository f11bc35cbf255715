import json

import pytest

from tests.support.hosts import Machine, outcome
from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .worker import FAKE

pytestmark = pytest.mark.slow_after_first


def test_a_command_of_ones_own_answers_a_request_and_then_leaves(moot, worker):
    asked = moot("request", "What is it?", "--name", "w", "--acp", "--", *FAKE, str(moot.folder))
    assert asked.json["answer"] == "42"
    worker.operator = moot.client()
    worker.until("awaiting")
    assert moot("session", "logs", "w").out.count("Done.") == 1
    [server] = worker.heard("session/new")[0]["params"]["mcpServers"]
    assert (server["name"], server["args"][-1]) == ("moot", "mcp")
    moot("session", "kill", "w")
    worker.leaves_no_process()


def test_it_stays_warm_through_a_restart_of_the_daemon(moot, worker):
    worker.start("do-linger")
    eventually(lambda: worker.prompts)
    moot.kill_daemon()
    (moot.folder / "go").touch()
    moot("daemon", "start")
    assert worker.until("awaiting").unread == 0
    moot("daemon", "restart")
    moot("msg", "send", "w", "second")
    worker.until("awaiting", runs=2)
    assert [("moot carries" in p, "second" in p) for p in worker.prompts] == [
        (True, False),
        (False, True),
    ]
    assert len(set(worker.pids)) == 1
    usage = moot("session", "show", "w").json["usage"]
    assert (usage["tokens"], usage["cost_usd"]) == (20, 0.25)


@pytest.mark.parametrize(("manner", "opened"), [((), 1), (("forgetful",), 2)])
def test_after_keep_warm_it_is_reloaded_or_begins_anew(moot, worker, manner, opened):
    worker.start("first", manner=manner, keep_warm="100ms")
    worker.until("awaiting")
    worker.leaves_no_process()
    moot("msg", "send", "w", "second")
    worker.until("awaiting", runs=2)
    assert (len(worker.heard("session/new")), len(worker.heard("session/load"))) == (
        opened,
        2 - opened,
    )
    assert "a replay" not in moot("session", "logs", "w").out


@pytest.mark.parametrize(("order", "agents"), [("do-wait", 1), ("do-hang", 2)])
def test_an_interrupt_loses_no_mail_even_if_the_cancel_is_ignored(moot, worker, order, agents):
    worker.start(order)
    eventually(lambda: worker.prompts)
    moot("interrupt", "w", "do-nothing")
    assert worker.until("awaiting", runs=2).unread == 0
    assert order in worker.prompts[1]
    assert len(set(worker.pids)) == agents
    assert ("ignored the cancel" in moot("session", "logs", "w").out) == (agents == 2)
    moot("session", "kill", "w")
    worker.leaves_no_process()


@pytest.mark.parametrize(
    ("order", "cause"),
    [("do-die", "exited with code 1"), ("do-flood", "flooded")],
)
def test_an_agent_that_breaks_off_ends_with_its_cause_and_keeps_its_mail(worker, order, cause):
    worker.start(order)
    session = worker.until("ended")
    assert (session.reason, session.unread, cause in session.cause) == ("exited", 1, True)
    worker.leaves_no_process()


@pytest.mark.parametrize(
    ("manner", "cause"),
    [
        ("junk", "exited with code 0"),
        ("newer", "version 9"),
        pytest.param("mute", "did not answer `initialize`", marks=pytest.mark.slow),
    ],
)
def test_an_agent_that_does_not_start_says_why_and_keeps_its_mail(moot, worker, manner, cause):
    worker.start("x", manner=[manner])
    eventually(lambda: cause in worker.operator.session("w").cause)
    assert worker.operator.kill("w").state == "ended"
    assert worker.operator.session("w").unread == 1
    worker.leaves_no_process()


def test_a_provider_error_backs_off_and_keeps_the_mail(moot, worker):
    worker.start("do-fail")
    eventually(lambda: worker.operator.session("w").provider_error == "rate-limit")
    (moot.folder / "go").touch()
    eventually(lambda: worker.operator.session("w").unread == 0)
    assert "do-fail" in worker.prompts[-1]


def test_what_moot_does_not_offer_is_answered_as_an_unknown_method(worker):
    worker.start("do-read")
    worker.until("awaiting")
    assert [answer["error"]["code"] for answer in worker.heard()] == [-32601]


@pytest.mark.parametrize("order", ["do-ask", "do-forge"])
def test_without_approvals_a_permission_is_refused(worker, order):
    worker.start(order)
    worker.until("awaiting")
    assert worker.heard()[0]["result"]["outcome"]["optionId"] == "reject_once"


@pytest.mark.parametrize(
    ("verb", "outcome"),
    [
        ("approve", {"outcome": "selected", "optionId": "allow_once"}),
        ("deny", {"outcome": "selected", "optionId": "reject_once"}),
        ("stop", {"outcome": "cancelled"}),
    ],
)
def test_a_permission_is_put_to_the_operator(moot, worker, verb, outcome):
    worker.start("do-ask", "--approvals", "ask")
    [approval] = eventually(lambda: worker.operator.call("approval.list")["approvals"])
    assert "rm -r build" in approval["input"]
    moot("daemon", "restart")
    moot(*(("session", "stop", "w") if verb == "stop" else (verb, approval["request_id"])))
    worker.until("awaiting")
    assert worker.heard()[0]["result"]["outcome"] == outcome
    assert worker.operator.call("approval.list")["approvals"] == []


def test_a_queue_runs_it_for_each_task_and_leaves_no_process(moot, worker):
    moot("queue", "create", "night", "--acp", "--", *FAKE, str(moot.folder))
    moot("queue", "add", "night", "--lines", input="one\ntwo\n")
    moot("queue", "wait", "night")
    assert [task["answer"] for task in moot("queue", "show", "night").json["tasks"]] == ["42"] * 2
    worker.operator = moot.client()
    worker.leaves_no_process()


def test_another_environment_gets_another_agent(moot, worker):
    worker.start("first")
    worker.until("awaiting")
    moot.with_env(A_KEY="new")("session", "resume", "w", "second")
    worker.until("awaiting", runs=2)
    first, second = worker.pids
    assert (is_alive(first), is_alive(second)) == (False, True)


def test_a_warm_agent_whose_token_was_rotated_is_replaced_and_can_act(moot, worker):
    worker.start("hello")
    worker.until("awaiting")
    worker.operator.rotate_token("w")
    assert worker.operator.ask("w", "What is it?").answer == "42"
    assert len(set(worker.pids)) == 2


def test_on_a_host_it_stays_warm_until_its_token_is_revoked(moot, worker):
    command = json.dumps([*FAKE, str(moot.folder)])
    Machine(
        moot, "gpu", config=f'[agents.fake]\nprotocol = "acp"\ncommand = {command}'
    ).start_host()
    worker.operator = operator = moot.client()
    operator.new_session("w", agent="fake", host="gpu")
    for run in (1, 2, 3):
        assert outcome(operator, operator.request("w", "What is it?").request_id).answer == "42"
        worker.until("awaiting", runs=run)
        if run == 2:
            operator.rotate_token("w")
    assert worker.pids[0] == worker.pids[1] != worker.pids[2]
    [server] = worker.heard("session/new")[0]["params"]["mcpServers"]
    assert {"name": "MOOT_URL", "value": operator.status().url} in server["env"]
