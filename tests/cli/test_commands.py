import json
import os
import re
import subprocess

import pytest
import trio

from moot.cli.commands.catalogue import all_commands
from moot.cli.parser.help import format_help
from moot.gateway import connect
from tests.support.imports import assert_nothing_heavy_in, profiled_moot
from tests.support.waiting import eventually


def test_a_message_has_the_promised_keys(moot):
    alice = moot.session("alice")
    published = alice("msg", "pub", "-t", "a/b", "--no-reply", "--thread", "x", "hi").json
    assert alice("message", "sub", "-t", "a/b").json == published
    assert re.fullmatch(r"msg_[0-9a-f]{16}", published.pop("id"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", published.pop("created_at"))
    assert published == {
        "seq": 1,
        "stream": "a/b",
        "body": "hi",
        "sender_id": alice("session", "show").json["id"],
        "sender_name": "alice",
        "thread_id": "x",
        "reply_to": "",
        "no_reply": True,
    }
    sending = moot.spawn("msg", "send", "alice", "--wake", "hello")
    sent = sending.finish().json
    assert (sent["sender_id"], sent["sender_name"]) == (f"pid:{sending.process.pid}", "")
    assert sent["delivery"] == {"path": "next-read"}
    assert "operator" in alice.text("msg", "inbox").out


def test_a_body_comes_from_an_argument_a_file_or_a_pipe(moot):
    (moot.folder / "bom").write_bytes("\ufeffé\r\n".encode())
    (moot.folder / "latin").write_bytes("café".encode("latin-1"))
    (moot.folder / "huge").write_bytes(b"x" * ((4 << 20) + 1))
    publish = ("msg", "pub", "-t", "t")
    moot(*publish, "--file", "bom")
    moot(*publish, input="piped\n")
    moot(*publish, "--", "--looks-like-a-flag")
    for arguments, cause in [
        ((), "empty"),
        (("x", "-f", "bom"), "not both"),
        (("-f", "latin"), "latin is not UTF-8"),
        (("-f", "huge"), "4194304"),
        (("-f", "absent"), "No such file"),
        ((b"\xff",), "not UTF-8"),
    ]:
        assert cause in moot(*publish, *arguments, code=1).error["error"]
    assert moot("msg", "sub", "-t", "t").bodies == ["é\r\n", "piped\n", "--looks-like-a-flag"]


@pytest.mark.parametrize(
    "arguments",
    [
        "nonsense",
        "msg",
        "msg pub x",
        "msg send",
        "msg send a b --parent",
        "msg sub -t t --count 2",
        "msg sub -t t --timeout soon",
        "msg inbox --limit 0",
        "msg ack",
        "--as= msg inbox --ack",
        "msg pub -t t x --key=",
        "msg request",
        "request task",
        "msg jail release --all",
    ],
)
def test_wrong_usage_exits_2_and_starts_nothing(moot, arguments):
    assert moot(*arguments.split(), code=2).error["code"] == "usage"
    assert not moot.home.exists()


def test_every_command_has_help_with_an_example(moot):
    for name, command in all_commands().items():
        assert "moot " in format_help(command).partition("example:")[2], name
    for group in ((), ("msg",), ("room", "context")):
        assert "example:" in moot(*group, "--help").out
    assert re.fullmatch(r"moot \d+\.\d+\.\d+\n", moot("--version").out)


def test_json_is_chosen_by_a_flag_anywhere_or_by_being_an_agent(moot):
    person = moot.with_env(MOOT_AGENT_MODE="")
    assert person("msg", "topics").out == "No topics.\n"
    for arguments in ("--json msg topics", "msg --json topics", "msg topics --json"):
        assert person(*arguments.split()).json == {"streams": []}
    assert person.with_env(CODEX_THREAD_ID="1")("msg", "topics").json == {"streams": []}
    assert person.with_env(MOOT_SESSION_NAME="a").text("rooms").out.startswith("No rooms")
    assert moot("page").out.startswith("moot Page")
    assert moot("page", "--json").json["messages"] == []


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({"MOOT_SESSION_ID": "id-1", "MOOT_SESSION_NAME": "fix login"}, "fix login"),
        ({"GRAITH_SESSION_ID": "id-1", "GRAITH_SESSION_NAME": "g"}, "g"),
        ({"ORBH_SESSION_ID": "id-1"}, "id-1"),
    ],
)
def test_a_session_named_by_the_environment_registers_itself(moot, variables, name):
    for _ in range(2):
        message = moot.with_env(**variables)("msg", "pub", "-t", "t", "x").json
        assert (message["sender_id"], message["sender_name"]) == ("id-1", name)
    assert [s["mode"] for s in moot("session", "list").json["sessions"]] == ["external"]


def test_a_token_outranks_the_environment_and_is_written_nowhere(moot):
    a, _ = moot.session("a"), moot.session("b")
    forged = a.with_env(MOOT_SESSION_NAME="b")
    assert forged("msg", "pub", "-t", "t", "x").json["sender_name"] == "a"
    assert a("--as", "b", "msg", "inbox", code=1).error["code"] == "forbidden"
    assert moot("--as", "nobody", "msg", "inbox", code=1).error["code"] == "unknown-target"
    assert moot.with_env(MOOT_TOKEN="x")("rooms", code=1).error["code"] == "unauthorized"
    assert moot.home.stat().st_mode & 0o777 == 0o700
    stored = b"".join(path.read_bytes() for path in moot.home.iterdir() if path.is_file())
    assert a.env["MOOT_TOKEN"].rpartition(".")[2].encode() not in stored


def test_ack_marks_only_what_was_printed(moot):
    client = moot.client()
    root = client.pub("t", "1")
    client.pub("t", "2")
    client.pub("t", "3", thread_id=root.id)
    client.pub("t", "4")
    client.pub("u", "5")
    read = ("msg", "sub", "-t", "t", "-t", "u")
    assert moot(*read, "--ack", "--thread", root.id).bodies == ["1", "3"]
    assert moot(*read, "--ack", "--limit", "1").bodies == ["2"]
    assert moot(*read).bodies == ["4", "5"]
    assert moot("msg", "ack", "-t", "t").json == {"unread": 0}
    assert moot(*read, "--all").bodies == list("12345")


def test_mail_that_arrives_while_printing_or_is_never_printed_stays_unread(moot):
    client = moot.client()
    client.send("operator", "x" * 1_000_000)
    reader = moot.spawn("msg", "inbox", "--ack")
    assert reader.process.stdout.read(1) == b"{"
    reader.process.kill()
    reader.process.wait()
    assert len(client.read("inbox:").messages) == 1

    reader = moot.spawn("msg", "inbox", "--ack")
    assert reader.process.stdout.read(1) == b"{"
    client.send("operator", "late")
    reader.finish()
    assert [message.body for message in client.read("inbox:").messages] == ["late"]


@pytest.mark.parametrize("command", [("msg", "inbox", "--ack"), ("page",), ("page", "arm")])
def test_output_into_a_closed_pipe_marks_nothing(moot, command):
    moot.client().send("operator", "precious")
    read_end, write_end = os.pipe()
    os.close(read_end)
    assert moot.spawn(*command, stdout=write_end).finish(code=1).err == ""
    os.close(write_end)
    assert "precious" in moot("page", "arm", "--timeout", "30").out


def test_a_stalled_follower_gets_everything_once_and_in_order(moot):
    client = moot.client()
    follower = moot.spawn("msg", "sub", "-t", "t", "--follow", "--ack", "--limit", "10000")
    client.pub("t", "first")
    assert follower.line()["seq"] == 1

    async def flood():
        async with connect(moot.home) as handle, trio.open_nursery() as nursery:
            for _ in range(9999):
                nursery.start_soon(handle.pub, "t", "x" * 200)

    trio.run(flood)
    assert client.topics("t").streams[0].unread > 8000
    assert [message["seq"] for message in follower.finish().lines] == list(range(2, 10001))
    assert client.topics("t").streams[0].unread == 0


def test_a_barrier_prints_what_came_and_marks_it_only_on_success(moot):
    a, b, _ = moot.session("a"), moot.session("b"), moot.session("c")
    a("msg", "pub", "-t", "t", "from a")
    barrier = ("msg", "sub", "-t", "t", "--wait", "--ack", "--from")
    late = moot(*barrier, "a,b", "--timeout", "0.1", code=3)
    assert (late.bodies, "missing: b" in late.error["error"]) == (["from a"], True)
    doomed = moot.spawn(*barrier, "a,c")
    moot("session", "kill", "c")
    came, failure = doomed.finish(code=4).lines
    assert (came["body"], failure["notice"]["reason"]) == ("from a", "killed")
    waiting = moot.spawn(*barrier, "a,b")
    b("msg", "pub", "-t", "t", "from b")
    assert waiting.finish().bodies == ["from a", "from b"]
    assert moot("msg", "sub", "-t", "t", "--wait", "--timeout", "100ms", code=3).out == ""
    assert len(moot("msg", "sub", "-t", "t", "-a", "-w", "--count", "2").lines) == 2


def test_a_reader_hears_of_pruned_messages_on_stderr(moot):
    moot.configure("[messages]\nmax_per_stream = 1")
    for body in "abc":
        moot.client().pub("t", body)
    moot("daemon", "reload")
    eventually(lambda: moot.client().topics("t").streams[0].total == 1)
    result = moot("msg", "sub", "-t", "t", "--ack")
    assert (result.bodies, json.loads(result.err)["missed"]) == (["c"], 2)
    assert moot("msg", "sub", "-t", "t").err == ""


def test_a_request_prints_its_id_at_once_and_then_its_outcome(moot):
    a, b = moot.session("a"), moot.session("b")
    asking = a.spawn("msg", "request", "b", "why?")
    id = asking.note()["request_id"]
    b("msg", "send", "a", "in between")
    b("msg", "respond", id, "because")
    assert asking.finish().json == {"request_id": id, "status": "answered", "answer": "because"}
    assert a.text("msg", "request", "--wait", id).out == "because\n"
    assert a("msg", "inbox").bodies == ["in between"]
    listed = a.text("msg", "list").out
    assert listed.index("why?") < listed.index("because") < listed.index("in between")
    late = a("msg", "request", "b", "?", "--timeout", "0.1", code=3)
    assert f"moot msg request --wait {late.json['request_id']}" in late.error["error"]


def test_a_gather_gives_each_request_one_outcome(moot):
    a, b, _, _ = (moot.session(name) for name in "abcd")
    ids = [a("msg", "request", to, "?", "--no-wait").json["request_id"] for to in "bcd"]
    gather = a.spawn("msg", "request", "--wait", *ids)
    moot("session", "kill", "c")
    assert gather.line()["notice"]["reason"] == "killed"
    b("msg", "respond", ids[0], "!")
    assert gather.line()["answer"] == "!"
    assert a("msg", "request", "--wait", ids[0], ids[2], "--any").json["answer"] == "!"
    a("msg", "request", "--cancel", ids[2])
    result = gather.finish(code=4)
    assert (result.json["status"], result.error["pending"]) == ("cancelled", [ids[1]])


def test_room_commands_move_the_cursor_and_the_context(moot):
    a = moot.session("a")
    moot("room", "create", "Design review", "--topic", "x" * 60)
    a("room", "join", "design REVIEW", "--notify", "mentions")
    assert moot("room", "post", "design review", "@a @b").json["unreached"] == ["@b"]
    read = ("room", "read", "design review", "--since-cursor")
    assert [len(a(*read, *flags).lines) for flags in (["--no-advance"], [], [])] == [1, 1, 0]
    assert moot(*read, code=1).error["code"] == "not-a-member"
    a("room", "context", "append", "design review", input="one")
    a("room", "context", "edit", "design review", "--search", "one", "--replace", "two")
    context = moot("room", "context", "show", "design review").json
    assert context == {"room": "Design review", "revision": 2, "text": "two"}
    assert moot.text("room", "context", "history", "design review").out.count(" a ") == 2
    assert ["x" * 60 in moot.text("rooms", *flags).out for flags in ([], ["--wide"])] == [
        False,
        True,
    ]


def test_jail_commands_hold_show_and_release(moot):
    a = moot.session("a")
    id = moot("msg", "notify", "a", "secret", "--source", "pr", "--author", "x").json["id"]
    assert "secret" not in moot("msg", "jail", "list").out
    assert a("msg", "jail", "show", id, code=1).error["code"] == "forbidden"
    assert "secret" in moot.text("msg", "jail", "show", id).out
    moot("msg", "jail", "release", "--all", "--author", "x")
    assert a("msg", "inbox", "--ack").json["system"] is True
    notified = moot("msg", "notify", "a", "green", "--source", "ci").json
    assert a("msg", "inbox").json.items() <= notified.items()


def test_a_repeat_with_a_key_prints_the_first_message(moot):
    first, second = (moot("msg", "pub", "-t", "t", "--key", "k", "x").json for _ in range(2))
    assert first == second


def test_a_reader_that_leaves_half_way_through_a_write_marks_nothing(moot):
    moot.client().send("operator", "x" * 300_000)
    reader = moot.with_env(PYTHONUNBUFFERED="1").spawn("msg", "inbox", "--ack").process
    assert reader.stdout.read(1) == b"{"
    reader.stdout.close()
    assert (reader.wait(), len(moot("msg", "inbox").lines)) == (1, 1)


def test_a_repeated_flag_is_never_dropped(moot):
    moot.session("a")("msg", "pub", "-t", "t", "x")
    moot.session("b")
    barrier = ("msg", "sub", "-t", "t", "--wait", "--timeout", "0")
    assert "missing: b" in moot(*barrier, "--from", "b", "--from", "a", code=3).error["error"]
    for command in (("ack",), ("pub", "x")):
        assert "only once" in moot("msg", *command, "-t", "u", "-t", "t", code=2).error["error"]
    assert "empty" in moot("msg", "sub", "-t", "t", "--thread", "", "--ack", code=2).error["error"]
    assert moot("msg", "sub", "-t", "t").bodies == ["x"]


def test_a_stored_write_whose_output_fails_does_not_look_refused(moot):
    read_end, write_end = os.pipe()
    os.close(read_end)
    publishing = moot.spawn("msg", "pub", "-t", "t", "x", stdout=write_end)
    os.close(write_end)
    assert publishing.finish(code=5).error["code"] == "output-lost"
    assert moot("msg", "sub", "-t", "t").bodies == ["x"]


def test_a_reader_can_wait_for_automated_messages_alone(moot):
    a = moot.session("a")
    moot("msg", "send", "a", "from a person")
    wait = ("msg", "inbox", "--wait", "--from", "system")
    a(*wait, "--timeout", "0", code=3)
    moot("msg", "notify", "a", "green", "--source", "ci")
    assert a(*wait).bodies == moot("msg", "search", "green", "--from", "system").bodies == ["green"]


def test_a_session_id_that_stands_for_another_session_makes_no_twin(moot):
    id = moot("session", "new", "alice").json["id"]
    for alias in ("alice", id[:8]):
        shell = moot.with_env(MOOT_SESSION_ID=alias)
        assert shell("session", "show").json["id"] == id
        stranger = shell.with_env(MOOT_SESSION_NAME="bob")
        assert stranger("msg", "inbox", code=1).error["code"] == "name-taken"
    assert len(moot("session", "list").json["sessions"]) == 1


def test_each_line_of_a_file_is_published_however_it_was_saved(moot):
    saved = "\ufeffone\r\n\r\ntwo \r\n".encode()
    assert moot("msg", "pub", "-t", "t", "--lines", "--json", input=saved).json["count"] == 2
    assert moot("msg", "sub", "-t", "t", "--json").bodies == ["one", "two"]
    assert "No line has" in moot("msg", "pub", "-t", "t", "--lines", " \n", code=1).err


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
def test_a_send_imports_nothing_heavy(moot, tmp_path, form):
    moot("daemon", "start")
    send = [*profiled_moot(tmp_path / "path"), "msg", "send", "operator", "two\nlines", *form]
    profile = subprocess.run(send, env=moot.env, capture_output=True, text=True, check=True)
    assert_nothing_heavy_in(profile.stderr, "moot.cli.parser.bodies")


def test_a_post_in_no_thread_is_printed_as_it_is_read(moot):
    moot("room", "create", "r")
    posted = moot("room", "post", "r", "hi").json
    assert posted["thread_id"] == moot("room", "read", "r").json["thread_id"] == ""


def test_an_empty_host_does_not_mean_this_machine(moot):
    refused = moot("session", "new", "far", "--host", "", "--", "true", code=2)
    assert "Is a variable unset?" in refused.error["error"]


def test_a_search_does_not_ask_for_an_answer_to_what_it_finds(moot):
    moot.session("reader")
    id = moot("msg", "request", "reader", "Is it safe?", "--no-wait").json["request_id"]
    found = eventually(lambda: moot.text("msg", "search", "safe").out)
    assert found.endswith(f"  | Is it safe?\n  This is the request {id}.\n")


def test_a_search_names_whose_inbox_has_what_it_finds(moot):
    writer = moot.session("writer")
    moot.session("reader")
    writer("msg", "send", "reader", "Is it safe?")
    found = eventually(lambda: moot.text("msg", "search", "safe").out)
    assert found.startswith("#1  writer  in reader's inbox  ")
    assert writer.text("msg", "search", "safe").out == found
