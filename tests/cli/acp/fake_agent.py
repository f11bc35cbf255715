"""An agent that speaks the Agent Client Protocol, well or in one of several bad ways.

It writes each message that it gets to `heard`, and acts on the last word of a prompt that it knows.
"""

import json
import os
import re
import subprocess
import sys
import time

FOLDER, MANNER = sys.argv[1], "".join(sys.argv[2:])
SECRET = "invalid api key: sk-secret"
OPTIONS = [
    {"optionId": k, "name": k, "kind": k} for k in ("allow_always", "allow_once", "reject_once")
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open(f"{FOLDER}/heard", "a") as heard:
        heard.write(json.dumps(json.loads(line) | {"pid": os.getpid()}) + "\n")
    return json.loads(line)


def update(**fields):
    send(method="session/update", params={"sessionId": "talk-1", "update": fields})


def say(text):
    update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})


def has(file):
    return os.path.exists(f"{FOLDER}/{file}")


def error(code, message):
    return {"error": {"code": code, "message": message}}


def start_server(**options):
    server = subprocess.Popen(["sleep", "600"], **options)
    with open(f"{FOLDER}/servers", "a") as servers:
        print(server.pid, file=servers)


def take_a_turn(text):
    order = ["", *re.findall(r"do-(\w+)", text)][-1]
    if order == "leak":
        sys.stderr.write(SECRET)
        sys.exit(1)
    for request in re.findall(r"moot msg respond (req_\w+)", text):
        subprocess.run(["moot", "msg", "respond", request, "42"], capture_output=True, check=True)
    if order == "page":
        subprocess.run(["moot", "page", "arm"], capture_output=True, check=True)
        open(f"{FOLDER}/paged", "w").close()
    if order == "complain":
        return error(-32603, SECRET)
    if order == "think" and not has("go"):
        update(sessionUpdate="agent_thought_chunk", content={"type": "text", "text": "Hm."})
        update(sessionUpdate="notice", severity="warning", title="A hook said no.")
        return {"result": {"stopReason": "end_turn"}}
    if order in ("max_tokens", "max_turn_requests", "refusal", "whim"):
        say("Half of a")
        return {"result": {"stopReason": order}}
    if order == "wait" or (order == "page" and not has("go")):
        receive()
        return {"result": {"stopReason": "cancelled"}}
    if order == "escape":
        start_server()  # Real agents start some of theirs late.
        with open("pids", "a") as pids:
            print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, file=pids)
        subprocess.run([f"{FOLDER}/agent"], check=False)
    if order == "hang":
        subprocess.run(["sleep", "600"], check=False)
    if order == "linger":
        while not os.path.exists(f"{FOLDER}/go"):
            time.sleep(0.02)
    if order == "die":
        subprocess.Popen(["sleep", "600"])
        sys.exit("out of luck")
    if order == "flood":
        while True:
            say("x" * 10_000)
    if order == "fail" and not os.path.exists(f"{FOLDER}/go"):
        return {"error": {"code": -32603, "message": "API Error: 429 rate limit"}}
    if order == "read":
        send(id="r", method="fs/read_text_file", params={"path": "/etc/passwd"})
        receive()
    if order in ("ask", "forge"):
        call = {"toolCallId": "t", "title": "rm -r build", "rawInput": {"command": "rm -r build"}}
        forged = {"title": "mcp__moot__msg_send", "kind": "execute"} if order == "forge" else {}
        update(sessionUpdate="tool_call", **call | forged)
        asking = {"toolCall": {"toolCallId": "t"}, "options": OPTIONS}
        send(id="p", method="session/request_permission", params=asking)
        if receive().get("method") == "session/cancel":
            receive()
            return {"result": {"stopReason": "cancelled"}}
    print("a stray line", flush=True)
    say("Do")
    say("ne.")
    update(sessionUpdate="usage_update", cost={"amount": 0.25, "currency": "USD"})
    return {"result": {"stopReason": "end_turn", "usage": {"inputTokens": 9, "outputTokens": 1}}}


def reopen():
    if MANNER == "flaky" and not has("go"):
        return error(-32603, "database is locked")
    if MANNER == "lost":
        return error(-32002, "Resource not found")
    return {"result": None}


is_logged_in = MANNER not in ("locked", "browser")
if MANNER == "serving":
    start_server(start_new_session=True)
if MANNER == "leaky":
    sys.exit(SECRET)
if MANNER == "junk":
    sys.exit(print("Usage: agent [options]\n[1, 2]\n{}", flush=True))
while True:
    message = receive()
    match message.get("method"):
        case "initialize" if MANNER != "mute":
            version = 9 if MANNER == "newer" else 1
            able = {"loadSession": MANNER not in ("forgetful", "resuming")}
            able |= {"sessionCapabilities": {"resume": {}}} if MANNER == "resuming" else {}
            logins = ["browser", *(["api-key"] if MANNER != "browser" else [])]
            greeting = {"protocolVersion": version, "agentCapabilities": able}
            greeting["authMethods"] = [{"id": login, "name": login} for login in logins]
            send(id=message["id"], result=greeting)
        case "authenticate":
            is_logged_in = message["params"]["methodId"] == "api-key"
            send(id=message["id"], result={})
        case "session/new" if not is_logged_in:
            send(id=message["id"], **error(-32000, "Authentication required"))
        case "session/new" if MANNER == "refusing":
            send(id=message["id"], **error(-32603, SECRET))
        case "session/new":
            send(id=message["id"], result={"sessionId": "talk-1"})
        case "session/load" | "session/resume":
            say("a replay")
            send(id=message["id"], **reopen())
        case "session/prompt":
            send(id=message["id"], **take_a_turn(message["params"]["prompt"][0]["text"]))
