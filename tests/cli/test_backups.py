import os
import resource
import threading
import tracemalloc
from itertools import count

import pytest

from moot.storage.exports import export_records
from tests.support.database_files import editing
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow_after_first


def bodies(shell, topic):
    return [message.body for message in shell.client().read(topic, all=True).messages]


def test_a_backup_under_write_load_is_one_moment_with_all_that_was_confirmed(moot, tmp_path):
    moot.session("ann")
    for child in ("left", "right"):
        moot.client().new_session(child, parent="ann")
    for _ in range(8):
        moot.client().pub("ballast", "x" * 1_000_000)
    confirmed, done = [], threading.Event()

    def write(ann):
        for number in count(1):
            ann.send_children(str(number))  # two inboxes in one transaction
            confirmed.append(number)
            if done.is_set():
                return

    writer = threading.Thread(target=write, args=[moot.client("ann")])
    writer.start()
    try:
        before = eventually(lambda: len(confirmed))
        moot("backup", "busy.db")
        assert len(confirmed) > before
    finally:
        done.set()
        writer.join()

    elsewhere = moot.with_env(MOOT_HOME=str(tmp_path / "elsewhere"))
    assert elsewhere("restore", "busy.db").json["previous"] == ""
    left, right = inboxes = {}, {}
    records = elsewhere("export").lines
    ids = [r["id"] for r in records if r["type"] == "session" and r["name"] != "ann"]
    for inbox, id in zip(inboxes, ids, strict=True):
        inbox.update((r["seq"], r["body"]) for r in records if r.get("stream") == f"inbox:{id}")
    assert left == right == {number: str(number) for number in range(1, len(left) + 1)}
    assert len(left) >= before


def test_a_restore_brings_all_back_and_keeps_the_old_database_with_its_last_commits(moot):
    ann = moot.session("ann")
    operator = moot.client()
    operator.send("ann", "read")
    operator.send("ann", "unread")
    ann.client().ack("inbox:", through=1)
    operator.create_room("plans")
    operator.append_context("plans", "Decided")
    operator.pub("news", "before")
    exported = moot("export").out
    saved = moot("backup", "saved.db").json
    assert os.stat(saved["file"]).st_mode & 0o777 == 0o600
    assert sorted(os.listdir(moot.folder)) == ["home", "saved.db"]
    operator.pub("news", "after")

    assert "moot daemon stop" in moot("restore", "saved.db", code=1).error["error"]
    moot.kill_daemon()
    previous = moot("restore", "saved.db").json["previous"]
    assert moot("export").out == exported
    assert ann("msg", "inbox").bodies == ["unread"]
    assert moot("msg", "search", "before").bodies == ["before"]
    assert moot("msg", "pub", "-t", "news", "anew").json["seq"] == 2

    moot("daemon", "stop")
    moot("restore", previous)
    assert bodies(moot, "news") == ["before", "after"]


@pytest.mark.slow
def test_a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails(moot):
    assert moot("backup", "early.db", code=1).error["code"] == "no-database"
    moot.client().pub("news", "x" * 100_000)
    (moot.folder / "taken").write_text("mine")
    (moot.folder / "dangling").symlink_to("nowhere")
    for name in ("taken", "dangling", "home"):
        assert moot("backup", name, code=1).error["code"] == "exists"
    assert "No such file" in moot("backup", "no/folder.db", code=1).error["error"]

    def cap_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert "cramped.db" in moot.spawn("backup", "cramped.db", preexec_fn=cap_files).finish(1).err

    moot("daemon", "stop")
    scribble_on(moot.home / "moot.db")
    error = moot("backup", "bad.db", code=1).error
    assert (error["code"], "moot.db is damaged" in error["error"]) == ("storage-damaged", True)
    assert sorted(os.listdir(moot.folder)) == ["dangling", "home", "taken"]
    assert (moot.folder / "taken").read_text() == "mine"


def scribble_on(path):
    with open(path, "r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 8192)


@pytest.mark.slow
def test_a_restore_refuses_an_unfit_file_and_changes_nothing(moot):
    moot.client().pub("news", "kept")
    moot("backup", "good.db")
    moot("daemon", "stop")
    good = (moot.folder / "good.db").read_bytes()
    files = {"empty": b"", "text": b"hello" * 999, "cut": good[: len(good) // 2], "foreign": b""}
    for name, content in (files | {"scribbled": good, "newer": good}).items():
        (moot.folder / name).write_bytes(content)
    scribble_on(moot.folder / "scribbled")
    for name, sql in [("foreign", "CREATE TABLE t (x)"), ("newer", "PRAGMA user_version = 999")]:
        with editing(moot.folder / name) as connection:
            connection.execute(sql)
    before = sorted(os.listdir(moot.home)), (moot.home / "moot.db").read_bytes()

    for name, code in {
        "missing": "invalid",
        "empty": "storage-foreign",
        "foreign": "storage-foreign",
        "text": "storage-damaged",
        "cut": "storage-damaged",
        "scribbled": "storage-damaged",
        "newer": "storage-newer",
    }.items():
        error = moot("restore", name, code=1).error
        assert (error["code"], name in error["error"]) == (code, True), error
    assert (sorted(os.listdir(moot.home)), (moot.home / "moot.db").read_bytes()) == before

    scribble_on(moot.home / "moot.db")
    moot("restore", "good.db")
    assert bodies(moot, "news") == ["kept"]


def test_a_restore_waits_for_runs_that_the_backup_does_not_know(moot):
    moot("daemon", "start")
    moot("backup", "saved.db")
    agent = moot.script("agent", "touch started; exec sleep 600")
    moot("session", "new", "worker", "--prompt", "Go", "--", agent)
    eventually((moot.folder / "started").exists)
    moot("daemon", "stop")
    assert moot("restore", "saved.db", code=1).error["code"] == "runs-alive"


def test_a_run_that_was_live_in_the_backup_does_not_start_again(moot):
    moot("session", "new", "w", "--prompt", "work", "--", "sleep", "600")
    eventually(lambda: moot.client().session("w").state == "working")
    moot("backup", "saved.db")
    moot("session", "stop", "w")
    eventually(lambda: not os.listdir(moot.home / "runs"))
    moot("daemon", "stop")
    moot("restore", "saved.db")
    moot("daemon", "start")
    session = eventually(lambda: (s := moot.client().session("w")).state == "ended" and s)
    assert (session.runs, session.unread, "restored" in session.cause) == (1, 1, True)


@pytest.mark.parametrize("command", [("backup", "x.db"), ("restore", "x.db"), ("export",)])
def test_a_session_is_refused(moot, command):
    for shell in (moot.with_env(MOOT_TOKEN="a"), moot.with_env(MOOT_SESSION_NAME="ann")):
        assert shell(*command, code=1).error["code"] == "forbidden"
    assert moot("--as", "ann", *command, code=1).error["code"] == "forbidden"


def test_an_export_has_every_kind_of_record_and_messages_as_the_cli_prints_them(moot):
    operator = moot.client()
    operator.new_session("ann")
    operator.new_session("bob", command=["true"], env=["PASSWORD=hunter2"])
    ann = moot.client("ann")
    hostile = '\x1b[2J\u202e\u2028 "漢字"\r\n'
    operator.create_room("plans", hostile)
    ann.join("plans")
    ann.append_context("plans", hostile)
    ann.request("operator", "May I?")
    operator.notify("ann", hostile, source="pr", author="stranger")
    ann.pub("news", "first")
    ann.pub("news", hostile, no_reply=True)
    operator.ack("news", seqs=[2])

    result = moot.text("export")
    of = {}
    for record in result.lines:
        of.setdefault(record.pop("type"), []).append(record)
    printed = moot("msg", "sub", "-t", "news", "--all").lines
    assert [message for message in of["message"] if message["stream"] == "news"] == printed
    assert [session["command"] for session in of["session"]] == [[], ["true"]]
    assert of["room"][0]["context"] == of["jailed"][0]["body"] == hostile
    assert (of["member"][0]["room"], of["request"][0]["status"]) == ("plans", "pending")
    assert {"reader": "operator", "stream": "news", "from": 2, "through": 2} in of["read"]
    assert not any(text in result.out for text in ("hunter2", "\x1b", "\u202e"))


def test_an_export_holds_one_message_at_a_time_and_no_writer_up(moot):
    operator = moot.client()
    for _ in range(40):
        operator.pub("big", "x" * 250_000)
    tracemalloc.start()
    try:
        exported = 0
        for record in export_records(str(moot.home / "moot.db")):
            operator.pub("big", "written meanwhile")
            exported += record.get("stream") == "big"
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert exported == 40
    assert peak < 2_500_000
