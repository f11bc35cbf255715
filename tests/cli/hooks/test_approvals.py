"""The hook for approvals, with a real daemon and a stand-in for the agent."""

import json

import pytest

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def prompt(agent, operator, command="git push"):
    """Starts the hook, and returns the id of its approval."""
    event = agent.event("PermissionRequest", tool_name="Bash", tool_input={"command": command})
    agent.begin(["moot", "hook", agent.kind, "--approvals"], event)
    [approval] = eventually(lambda: operator.approvals().approvals)
    return approval.request_id


def decision(agent):
    return agent.finish().json["hookSpecificOutput"]["decision"]


def test_the_operator_sees_the_call_and_approves_it(moot, agent, operator):
    claude = agent()
    id = prompt(claude, operator, "ls\u200b")
    assert 'May I use Bash in /src/shop?\n  command: "ls\\u200b"\n' in moot.text("approvals").out
    inbox = moot.text("msg", "inbox").out
    assert f"moot approve {id}" in inbox
    assert "respond" not in inbox
    assert moot("approve", id).json["verdict"] == "approved"
    assert decision(claude) == {"behavior": "allow"}
    assert operator.session(claude.conversation).state == "working"
    assert f"approved {id}" in (moot.home / "daemon.log").read_text()


def test_the_list_has_every_approval(moot):
    worker = moot.session("worker").client()
    ids = [worker.ask_approval("Bash", "{}").request_id for _ in range(17)]
    assert [approval["request_id"] for approval in moot("approvals").json["approvals"]] == ids


@pytest.mark.parametrize("is_dead", [False, True])
def test_a_timeout_denies_it_with_or_without_a_daemon(moot, agent, is_dead):
    moot.configure('[sessions]\napproval_timeout = "3s"')
    claude = agent()
    id = prompt(claude, moot.client())
    if is_dead:
        moot.kill_daemon()
    assert decision(claude)["behavior"] == "deny"
    assert "already expired" in moot("approve", id, code=1).err


def test_no_session_can_approve(moot, agent, operator):
    claude, peer = agent(), agent()
    id = prompt(claude, operator)
    with_token = moot.session("other")
    refusals = [
        with_token("approve", id, code=1),
        with_token("--as", "operator", "approve", id, code=1),
        moot("--as", "other", "approve", id, code=1),
        moot.with_env(MOOT_SESSION_NAME="other")("--as", "operator", "approve", id, code=1),
        moot.with_env(CLAUDE_CODE_SESSION_ID="one-without-hooks")("approve", id, code=1),
        peer.shell("moot", "approve", id),
        peer.shell("env", "-u", "CLAUDE_CODE_SESSION_ID", "moot", "approve", id),
    ]
    assert {refusal.error["code"] for refusal in refusals} == {"forbidden"}

    call = {"name": "approve", "arguments": {"id": id}}
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    frames = [
        ("initialize", greeting),
        ("tools/list", {}),
        ("tools/call", call),
    ]
    server = with_token.spawn("mcp")
    replies = []
    for number, (method, params) in enumerate(frames):
        frame = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        server.process.stdin.write(f"{json.dumps(frame)}\n".encode())
        replies.append(server.line())
    assert not [tool for tool in replies[1]["result"]["tools"] if "approv" in tool["name"]]
    assert "error" in replies[2]

    moot("deny", id, "Open a pull request")
    message = "The operator denied this call. Open a pull request"
    assert decision(claude) == {"behavior": "deny", "message": message}


def test_a_session_cannot_turn_approvals_off(moot):
    lead = moot.session("lead")
    child = ("session", "new", "child", "--agent", "claude", "--approvals")
    assert lead(*child, "off", code=1).error["code"] == "forbidden"
    assert lead(*child, "ask").json["approvals"] == "ask"
