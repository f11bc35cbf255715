"""Whole processes, from start to exit, as an agent pays for them."""

import json
import os
import subprocess
import sys
import uuid
from functools import partial
from itertools import count
from statistics import median

from moot.actors.adapters import full_adapter
from tests.benchmarks.bench import Missing
from tests.benchmarks.bodies import body
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, Unmeasured, as_time
from tests.benchmarks.peers import Hcom
from tests.benchmarks.stopwatch import run, time_command, timed

_RUNS = 15
_BAR = 2.2
_BAR_AFTER_A_TOOL = 0.25
BARE_PYTHON = "`python -c pass`"


def cli(bench):
    """A whole `moot msg send` and `moot msg pub`."""
    daemon, runs = Daemon(bench), bench.scaled(_RUNS)
    daemon.new_session("reader")
    env = daemon.env | {"MOOT_TOKEN": daemon.new_session("writer")}
    commands = (
        (daemon.moot, "msg", "send", "reader", body()),
        (daemon.moot, "msg", "pub", "--topic", "news", body()),
        daemon.bare_python,
    )
    measures = [partial(time_command, runs, command, env) for command in commands]
    try:
        measures.append(partial(Hcom(bench).time_send, runs, body()))
    except Missing as missing:
        yield Unmeasured("A whole `moot msg send`", missing)

    send, pub, bare, *hcom = bench.interleave(*measures)

    stored = [stream["total"] for stream in daemon.client("reader").call("msg.topics")["streams"]]
    assert stored == [runs * bench.rounds] * 2, stored
    yield Finding("A whole `moot msg pub`", as_time, pub, BARE_PYTHON, bare, at_most=_BAR)
    yield Finding("A whole `moot msg send`", as_time, send, BARE_PYTHON, bare, at_most=_BAR)
    if hcom:
        yield Finding("A whole `moot msg send`", as_time, send, Hcom.name, *hcom)


def mcp(bench):
    """A send through `moot mcp`, from the request's first byte to the result's last."""
    daemon, runs = Daemon(bench), bench.scaled(4 * _RUNS)
    daemon.new_session("reader")
    env = daemon.env | {"MOOT_TOKEN": daemon.new_session("writer")}
    # The server starts once for a whole conversation, so it may come from this environment.
    command = (sys.executable, "-m", "moot.cli", "mcp")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server, ids = bench.enter_context(subprocess.Popen(command, env=env, **pipes)), count()

    def tell(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def ask(method, **params):
        tell(id=next(ids), method=method, params=params)
        assert not json.loads(server.stdout.readline())["result"].get("isError")

    client = {"name": "bench", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    tell(method="notifications/initialized")
    message = {"target": "reader", "body": body()}
    send = partial(ask, "tools/call", name="msg_send", arguments=message)
    ours, theirs = bench.interleave(
        lambda: median(timed(send)[0] for _ in range(runs)),
        partial(Hcom(bench).time_send, bench.scaled(_RUNS), body()),
    )
    assert daemon.client("reader").call("session.show")["unread"] == runs * bench.rounds
    yield Finding("A send through `moot mcp`", as_time, ours, Hcom.name, theirs, at_most=1)


def hook(bench):
    """The hooks of an agent with a session's token, as installed, with nothing to deliver."""
    daemon, runs = Daemon(bench), bench.scaled(_RUNS)
    conversation, path = str(uuid.uuid4()), os.path.dirname(daemon.moot)
    env = daemon.env | {"MOOT_TOKEN": daemon.new_session("agent"), "CLAUDE_PID": str(os.getpid())}
    env["PATH"] = os.pathsep.join([path, os.defpath])

    def firing(name):
        command = ("sh", "-c", full_adapter("claude").hooks()[name][0]["hooks"][0]["command"])
        return command, env, json.dumps({"hook_event_name": name, "session_id": conversation})

    def time_hook(name):
        assert not run(*firing(name))
        return time_command(runs, *firing(name))

    assert run(*firing("SessionStart")), "the hook gave no primer"
    assert not run(*firing("UserPromptSubmit"))
    tool_done, prompt, turn_over, bare = bench.interleave(
        lambda: run(*firing("UserPromptSubmit")) or time_hook("PostToolBatch"),
        partial(time_hook, "UserPromptSubmit"),
        partial(time_hook, "Stop"),
        partial(time_command, runs, daemon.bare_python, env),
    )

    # A hook that fails is silent too, so show that these do reach the daemon.
    for name in ("UserPromptSubmit", "PostToolBatch", "PostToolBatch"):
        assert not run(*firing(name))
    daemon.client().write("msg.send", to="agent", body=body())
    assert body() in run(*firing("PostToolBatch")), "the hook delivers nothing"
    for what, times, bar in (
        ("after a tool call", tool_done, _BAR_AFTER_A_TOOL),
        ("at a prompt", prompt, _BAR),
        ("at the end of a turn", turn_over, _BAR),
    ):
        yield Finding(f"The hook {what}", as_time, times, BARE_PYTHON, bare, at_most=bar)
