import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
import trio
from mcp import Client, MCPError, StdioServerParameters

from moot.cli.commands.catalogue import all_commands
from moot.cli.mcp.tools import all_tools
from moot.cli.parser.arguments import KEY
from tests.support.shell import MOOT
from tests.support.waiting import eventually, until


@asynccontextmanager
async def tools_of(shell, *flags):
    server = StdioServerParameters(command=MOOT, args=[*flags, "mcp"], env=shell.env)
    async with Client(server) as client:
        yield client


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    [content] = result.content
    assert result.is_error == fails, content.text
    return content.text


async def lines(client, tool, **arguments):
    text = await call(client, tool, json=True, **arguments)
    return [json.loads(line) for line in text.split("\n")]


def unread(handle):
    return [message.body for message in handle.read("inbox:").messages]


async def test_the_official_client_lists_the_tools_and_calls_them_as_its_session(moot):
    lead = moot.session("lead")
    ann = lead.session("ann")
    async with tools_of(ann) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {"page", "msg_send", "msg_request", "room_post", "session_list"} <= tools.keys()
        assert tools["msg_pub"].input_schema["required"] == ["topic"]

        body = "--file=notes.txt \x1b[2J 漢字\n"
        [sent] = await lines(client, "msg_send", target="lead", body=body)
        await call(client, "msg_send", parent=True, body="upwards")
        assert sent["sender_name"] == "ann"
        assert unread(lead.client()) == [body, "upwards"]

        asked = lead.client().request("ann", "Ready?")
        assert "Ready?" in await call(client, "page")
        assert await call(client, "msg_inbox") == "Nothing to show."
        await call(client, "msg_respond", id=asked.request_id, body="Yes")
        assert lead.client().wait_requests([asked.request_id]).outcomes[0].answer == "Yes"

        await call(client, "room_create", name="plans")
        await call(client, "room_join", name="plans", notify="mentions")
        await call(client, "room_context_append", name="plans", text="Decided", if_revision=0)
        assert (await lines(client, "room_context_show", name="plans"))[0]["text"] == "Decided"

        for tool, arguments, cause in [
            ("msg_list", {"target": "lead"}, "out of reach"),
            ("msg_send", {"target": "nobody", "body": "x"}, "no session 'nobody'"),
            ("msg_send", {"target": "lead"}, "empty"),
            ("msg_send", {"target": "lead", "file": "notes"}, "no argument file"),
            ("msg_send", {"target": "lead", "body": 7}, "body: Expected a JSON string"),
            ("msg_pub", {"body": "x"}, "needs: topic"),
            ("msg_sub", {"topic": []}, "one or more strings"),
            ("msg_inbox", {"limit": 0}, "1 or more"),
            ("msg_inbox", {"timeout": "soon"}, "timeout: "),
            ("room_join", {"name": "plans", "notify": "loud"}, "one of: all"),
        ]:
            assert cause in await call(client, tool, fails=True, **arguments)


async def test_results_are_brief_unless_the_server_is_started_with_json(moot):
    ann = moot.session("ann")
    long = moot.client().send("ann", "x" * 20_000)
    async with tools_of(ann) as client:
        sent = await call(client, "msg_send", target="operator", body="y" * 5000)
        assert re.fullmatch("Sent. operator [^\n]{,60}", sent)
        inbox = await call(client, "msg_inbox")
        assert (len(inbox) <= 8000, f"msg show {long.id}" in inbox) == (True, True)
        assert "x" * 20_000 in await call(client, "msg_show", id=long.id)
    async with tools_of(ann, "--json") as client:
        assert json.loads(await call(client, "msg_inbox"))["body"] == "x" * 20_000


async def test_an_unknown_tool_is_a_protocol_error(moot):
    async with tools_of(moot) as client:
        with pytest.raises(MCPError, match="no tool 'daemon_stop'") as refusal:
            await client.call_tool("daemon_stop", {})
        assert refusal.value.code == -32602
        await call(client, "session_list")


async def test_a_tool_that_can_change_something_is_not_declared_read_only(moot):
    async with tools_of(moot) as client:
        tools = (await client.list_tools()).tools
    read_only = {tool.name for tool in tools if tool.annotations.read_only_hint}
    destructive = {tool.name for tool in tools if tool.annotations.destructive_hint}
    keyed = {
        name for name, tool in all_tools(all_commands()).items() if KEY in tool.command.arguments
    }
    assert {"session_list", "msg_show", "msg_search"} <= read_only
    assert not read_only & {*keyed, *destructive, "page", "msg_inbox", "msg_sub", "room_read"}
    assert {"session_kill", "session_delete", "interrupt", "room_context_edit"} <= destructive
    assert not destructive & {"msg_send", "page"}


async def test_waits_end_and_only_what_a_result_showed_is_marked(moot):
    moot.session("ann")
    operator, ann = moot.client(), moot.client("ann")

    async def listening(wanted):
        return operator.session("ann").listening == wanted

    async with tools_of(moot, "--as", "ann") as client:
        [timed_out] = await lines(client, "msg_inbox", wait=True, timeout=0.05)
        assert timed_out["code"] == "timeout"

        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "msg_inbox", {"wait": True, "ack": True})
            await until(lambda: listening(True))
            await call(client, "session_list")  # a wait holds up no other call
            nursery.cancel_scope.cancel()
        await until(lambda: listening(False), timeout=30)

        bodies = [letter * 20_000 for letter in "abc"]
        for body in bodies:
            operator.send("ann", body)
        first, note = await lines(client, "msg_inbox", ack=True)
        assert (first["body"], "did not fit" in note["note"]) == (bodies[0], True)

        moot.kill_daemon()
        second, *_ = await lines(client, "msg_inbox", ack=True)
        assert second["body"] in bodies[:2]  # the kill may have come before the mark
    assert unread(ann) == bodies[bodies.index(second["body"]) + 1 :]


async def test_the_server_becomes_its_agents_session_once_that_has_registered(moot):
    # This process stands for the agent: both the server and the hook are its children.
    start = {"session_id": "c0ffee", "hook_event_name": "SessionStart", "cwd": "/src/shop"}
    async with tools_of(moot) as client:
        [before] = await lines(client, "msg_pub", topic="log", body="early")
        moot("hook", "claude", input=json.dumps(start | {"source": "startup"}))
        [after] = await lines(client, "msg_pub", topic="log", body="late")
    assert (before["sender_name"], after["sender_name"]) == ("", "claude-shop")


@pytest.mark.slow
def test_a_result_that_cannot_be_written_marks_nothing(moot):
    ann = moot.session("ann")
    moot.client().send("ann", "x" * 1_000_000)  # more than a pipe holds
    server = ann.spawn("mcp")

    def say(**message):
        server.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    greeting = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    say(id=1, method="initialize", params={"protocolVersion": "2025-06-18", **greeting})
    assert server.line()["result"]["serverInfo"]["name"] == "moot"
    say(method="notifications/initialized")
    whole = {"ack": True, "json": True}
    say(id=2, method="tools/call", params={"name": "msg_inbox", "arguments": whole})
    assert eventually(lambda: server.process.stdout.read(100))
    server.process.stdout.close()
    assert server.process.wait() == 1
    assert len(unread(ann.client())) == 1


def test_no_tool_waits_for_ever_or_reaches_out_of_the_sandbox():
    tools = all_tools(all_commands())
    for tool in tools.values():
        assert not {"file", "env", "follow", "as", "command"} & tool.schema["properties"].keys()
    assert tools["page_arm"].parse({}).timeout == 50
    assert tools["msg_request"].parse({"wait": ["req_1"], "timeout": "1h"}).timeout == 50
    assert tools["msg_inbox"].parse({"timeout": "5s"}).timeout == 5


def test_without_the_sdk_the_error_names_the_extra(moot):
    code = "import sys; sys.modules['mcp'] = None; from moot.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "mcp"], env=moot.env, capture_output=True)
    assert done.returncode == 1
    assert "'.[mcp]'" in json.loads(done.stderr)["error"]
