"""One set of tests for four real agents that speak the Agent Client Protocol."""

import json
import re
import threading
from pathlib import Path

from tests.support.waiting import eventually

from .dialects import INPUT, OUTPUT
from .model import decide, fail, run, say, use
from .peers import PEERS, each_peer, runners


def start(moot, agent, *flags, keep_warm="10m"):
    command = json.dumps(PEERS[agent].command)
    moot.configure(
        f'[agents.peer]\nprotocol = "acp"\ncommand = {command}\nkeep_warm = "{keep_warm}"'
    )
    moot("session", "new", "worker", "--agent", "peer", *flags)
    return moot.client()


def at_rest(moot, operator, runs):
    def rested():
        session = operator.session("worker")
        assert session.state != "ended", moot("session", "logs", "worker").out
        return (
            session.state == "awaiting" and session.runs >= runs and not session.unread and session
        )

    return eventually(rested, timeout=120)


@each_peer
def test_a_warm_agent_answers_asks_remembers_and_is_interrupted(moot, model, agent):
    def tool(name, **arguments):
        return use(PEERS[agent].tool.format(name), **arguments)

    def respond(request):
        return tool(
            "msg_respond", id=re.findall(r"respond (req_\w+)", request.text)[-1], body="Yes"
        )

    (moot.folder / "secret.txt").write_text("open-sesame")
    operator = start(moot, agent)
    operator.new_session("expert")
    asking = tool("msg_request", target="expert", body="Your view?", no_wait=True)
    model.script(agent, decide(respond), asking)
    question = f"Is @secret.txt or @{moot.folder}/secret.txt safe?"
    assert operator.ask("worker", question, timeout=120).answer == "Yes"
    at_rest(moot, operator, runs=1)
    assert [m.body for m in moot.client("expert").page().requests] == ["Your view?"]
    warm = runners(moot)

    # The daemon is restarted, and then the agent interrupted, while its model thinks.
    is_thinking, is_interrupted = threading.Event(), threading.Event()
    model.script(
        agent, decide(lambda _: is_thinking.set() or (is_interrupted.wait(120) and say("Late.")))
    )
    operator.send("worker", "first-note")
    assert is_thinking.wait(120)
    moot("daemon", "restart")
    operator.interrupt("worker", "second-note")
    at_rest(moot, operator, runs=3)
    is_interrupted.set()
    assert all(word in model.texts(agent)[-1] for word in (question, "first-note", "second-note"))
    assert not any("open-sesame" in json.dumps(request.body) for request in model.requests[agent])
    assert len(warm) == 1
    assert runners(moot) == warm
    operator.kill("worker")
    eventually(lambda: len(moot.processes()) == 1)


@each_peer
def test_it_is_reloaded_after_keep_warm_and_outlasts_a_provider_error(moot, model, agent):
    operator = start(moot, agent, "--prompt", "first-note", keep_warm="10ms")
    assert at_rest(moot, operator, runs=1).usage.tokens == INPUT + OUTPUT
    eventually(lambda: len(moot.processes()) == 1)
    model.otherwise = fail(401)
    operator.send("worker", "second-note")
    eventually(lambda: operator.session("worker").provider_error, timeout=120)
    model.otherwise = say("Done.")
    assert all(word in model.texts(agent)[-1] for word in ("first-note", "second-note"))
    assert operator.session("worker").unread == 1
    first, *_, last = ("msg_respond" in json.dumps(r.body["tools"]) for r in model.requests[agent])
    assert last == first


@each_peer
def test_a_permission_is_approved_and_denied(moot, model, agent):
    def touch(name):
        command = f"touch {moot.folder.parent / name}"
        leave = {"sandbox_permissions": "require_escalated", "justification": "To write."}
        return use("exec_command", cmd=command, **leave) if agent == "codex" else run(command)

    def decide_on(name, verb):
        def pending():
            return [a for a in operator.approvals().approvals if name in a.text]

        moot(verb, eventually(pending, timeout=120)[0].request_id)

    # By default these two have their own models judge each call first.
    settings = Path(moot.env["HOME"], ".claude", "settings.json")
    settings.parent.mkdir(exist_ok=True)
    settings.write_text('{"permissions": {"defaultMode": "default"}}')
    moot.env["INITIAL_AGENT_MODE"] = "workspace-write"
    model.script(agent, touch("allowed"), touch("forbidden"))
    operator = start(moot, agent, "--approvals", "ask", "--prompt", "Begin.")
    decide_on("allowed", "approve")
    decide_on("forbidden", "deny")
    at_rest(moot, operator, runs=1)
    made = [(moot.folder.parent / name).exists() for name in ("allowed", "forbidden")]
    assert made == [True, False]
