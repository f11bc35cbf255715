"""Queues and messages for later, through the real command, daemon and processes."""

import os
import time
from collections import Counter

import pytest

from moot.cli.parser.times import parse_time
from moot.storage.errors import MootError
from tests.support.waiting import eventually

# It notes each try in the file `tries`, and then does what its task is named for.
WORKER = """
task=$(sed -n 's/^  | \\(task-.*\\)/\\1/p')
echo "$task" >>tries
try=$(grep -cx "$task" tries)
case $task-$try in
    task-crashes-[0-9]|task-crashes-once-1) echo "Out of memory" >&2; exit 9;;
    task-hangs-1) exec sleep 600;;
    task-limited-1) moot session set-state awaiting --error rate-limit; exit 1;;
    task-outlives-1) while [ ! -e daemon-was-killed ]; do sleep 0.1; done;;
esac
moot session return "$task is done in $FLAVOUR"
"""


@pytest.mark.slow
def test_a_night_of_crashes_ends_with_an_outcome_for_every_task(moot):
    names = ["first", "outlives", "crashes", "crashes-once", "hangs", "limited", "last"]
    (moot.folder / "tasks.txt").write_text("".join(f"task-{name}\n" for name in names))
    moot("daemon", "start")
    operator = moot.client()
    create = ("queue", "create", "night", "--workers", "2", "--run-timeout", "20s")
    moot.with_env(FLAVOUR="vanilla")(*create, "--", moot.script("worker", WORKER))
    added = moot("queue", "add", "night", "--lines", "--file", "tasks.txt").lines
    eventually(lambda: operator.queue("night").queue.done)
    moot.kill_daemon()
    (moot.folder / "daemon-was-killed").touch()
    moot("daemon", "start")
    eventually(lambda: operator.queue("night").queue.done >= len(names) - 2)

    waited = moot.text("queue", "wait", "night", code=4).out
    assert waited.startswith("night: 6 done, 1 failed\n")
    assert "After 3 attempts" in waited
    assert "code 9" in waited
    tasks = moot("queue", "show", "night").json["tasks"]
    assert [task["request_id"] for task in tasks] == [task["request_id"] for task in added]
    assert [task["answer"] for task in tasks] == [
        None if name == "crashes" else f"task-{name} is done in vanilla" for name in names
    ]
    assert [task["attempts"] for task in tasks] == [1, 1, 3, 2, 2, 1, 1]
    tries = Counter((moot.folder / "tries").read_text().split())
    assert [tries[f"task-{name}"] for name in names] == [1, 1, 3, 2, 2, 2, 1]
    eventually(lambda: {session.state for session in operator.sessions().sessions} == {"ended"})
    eventually(lambda: len(moot.processes()) == 1)

    outages, _, morning = moot.text("status").out.partition("\n\n")
    assert "the daemon crashed" in outages
    failed, task, retry = morning.splitlines()[1:4]
    assert morning.startswith("Needs you (1)\n  failed-task")
    assert "After 3 attempts" in failed
    assert "code 9" in failed
    assert task.strip() == "| task-crashes"
    assert retry.split()[:5] == ["moot", "queue", "retry", "night", "3"]
    assert "queue night  6 done, 1 failed" in morning
    assert "Usage: unknown: 12 runs reported nothing" in morning
    assert morning.count("\n") <= 24
    assert "and has ended" not in moot.text("doctor").out  # no worker is to be resumed


@pytest.mark.parametrize(
    "saved",
    ["\ufeffone a\r\n\r\n \t\r\ntwo ü\u2028b \r\n", "\none a\rtwo ü\u2028b"],
    ids=["windows", "no-last-newline"],
)
def test_a_list_gives_the_same_tasks_however_it_was_saved(moot, saved):
    operator = moot.client()
    operator.create_queue("q")
    added = moot("queue", "add", "q", "--lines", input=saved).lines
    assert [task["status"] for task in added] == ["pending"] * 2
    assert [task.excerpt for task in operator.queue("q").tasks] == ["one a", "two ü\u2028b"]


def test_a_script_takes_a_task_whole_and_exits_3_when_there_is_none(moot):
    operator, body = moot.client(), "long " * 5000
    operator.create_queue("q")
    [id] = operator.add_tasks("q", body).request_ids
    assert moot("queue", "take", "q").json == {"request_id": id, "body": body, "attempt": 1}
    assert moot("queue", "take", "q", code=3).error["code"] == "timeout"
    operator.respond(id, "\x1b[2Jdone")
    assert moot("queue", "wait", "q").json["status"] == "settled"
    assert r"\x1b[2Jdone" in moot.text("queue", "show", "q").out


def test_a_confined_session_may_not_choose_a_queues_command(moot):
    agent = moot.session("agent")
    assert agent("queue", "create", "q", "--", "true", code=1).error["code"] == "forbidden"
    assert agent("queue", "create", "q", "--agent", "claude").json["workers"] == 4


def test_a_message_for_later_outlasts_a_killed_daemon(moot):
    moot("msg", "send", "operator", "soon", "--in", "2s")
    later = moot("msg", "send", "operator", "later", "--at", "2099-01-01 07:30").json
    moot.kill_daemon()
    assert moot("msg", "inbox", "--wait").bodies == ["soon"]
    assert [m["id"] for m in moot("msg", "scheduled").json["scheduled"]] == [later["id"]]
    moot("msg", "scheduled", "--cancel", later["id"])
    assert moot.client().scheduled().scheduled == ()


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("in_berlin")
def test_a_time_is_read_in_the_users_zone_and_never_guessed():
    assert parse_time("2031-07-04 07:30") == "2031-07-04T05:30:00+00:00"
    assert parse_time("2031-10-26T02:30+01:00") == "2031-10-26T01:30:00+00:00"
    for text in ("2031-10-26 02:30", "2031-03-30 02:30", "9", "9:00", "03/04", "2031-05-04"):
        with pytest.raises(MootError, match="ambiguous"):
            parse_time(text)
    with pytest.raises(MootError, match="no time"):
        parse_time("25:00")


@pytest.mark.parametrize("making", [("queue", "create"), ("session", "new")])
def test_a_program_that_cannot_start_is_named_at_once(moot, making):
    moot.configure('[agents.typo]\ncommand = ["no-such-agent"]')
    assert "no-such-agent is not on the PATH" in moot(*making, "a", "--agent", "typo").err
    assert "true is not on the PATH" in moot(*making, "b", "--env", "PATH=/x", "--", "true").err
    assert moot(*making, "c", "--", "true").err == ""


def test_a_task_that_follows_after_is_not_taken_for_an_id(moot):
    adding = moot.spawn("queue", "add", "q", "--after", "req_1a54f0c2a9e00001", "Sum up")
    assert "Put the task before --after" in adding.finish(code=2).error["error"]


@pytest.mark.parametrize(("agent_mode", "has_a_bar"), [("0", True), ("1", False)])
def test_only_a_person_is_shown_the_progress_of_a_wait(moot, agent_mode, has_a_bar):
    moot("queue", "create", "q")
    screen, terminal = os.openpty()
    waiting = moot.with_env(MOOT_AGENT_MODE=agent_mode).spawn("queue", "wait", "q", stderr=terminal)
    waiting.process.communicate()
    os.write(terminal, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert (waiting.process.returncode, b"0 of 0" in shown) == (0, has_a_bar)
