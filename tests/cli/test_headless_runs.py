"""Headless runs as real processes. A script blocks on a named pipe until its gate is opened."""

import os
import signal

import pytest

from tests.support.shell import is_alive
from tests.support.waiting import eventually

from .runs import lines_of, reaches

pytestmark = pytest.mark.slow_after_first


@pytest.fixture
def gate(moot):
    os.mkfifo(moot.folder / "gate")
    return lambda: (moot.folder / "gate").write_text("go\n")


def test_a_run_gets_its_page_identity_folder_and_path(moot):
    script = moot.script("s", 'cat; echo "$MOOT_SESSION_NAME $PWD $PATH $COLOUR"; moot page')
    moot("daemon", "start")
    creator = moot.with_env(PATH=moot.env["PATH"] + ":/creators")
    creator("session", "new", "w", "--env", "COLOUR=red", "--prompt", "the task", "--", script)
    reaches(moot, "w", "awaiting", runs=1)
    log = moot("session", "logs", "w").out
    assert log.count("  | the task") == 1
    assert f"w {moot.folder} {creator.env['PATH']} red" in log
    assert moot("--as", "w", "msg", "inbox").out == ""
    eventually(lambda: list((moot.home / "runs").iterdir()) == [])


def test_a_profile_resumes_its_own_conversation(moot):
    moot.configure(
        """[agents.mine]
        command = ["sh", "-c", "echo first >> runs; echo thread=t-77"]
        resume = ["sh", "-c", "echo resume $0 >> runs; echo 'HTTP 429'", "{conversation}"]
        conversation_pattern = 'thread=(\\S+)'
        provider_errors = { rate-limit = "HTTP 429" }"""
    )
    moot("session", "new", "w", "--agent", "mine", "--prompt", "1")
    reaches(moot, "w", "awaiting", runs=1)
    moot("msg", "send", "w", "2")
    reaches(moot, "w", "awaiting", provider_error="rate-limit", unread=1)
    assert lines_of(moot, "runs")[:2] == ["first", "resume t-77"]


@pytest.mark.parametrize("upset", ["restart", "kill"])
def test_a_run_and_a_blocked_request_outlive_the_daemon(moot, gate, upset):
    script = moot.script("s", "echo start >> runs; read _ < gate; echo 42 | moot session return")
    asking = moot.spawn("request", "compute", "--name", "w", "--", script)
    eventually(lambda: lines_of(moot, "runs"))
    if upset == "kill":
        moot.kill_daemon()
    moot("daemon", "restart")
    gate()
    assert asking.finish().json["answer"] == "42\n"
    reaches(moot, "w", "ended", reason="finished", runs=1)
    assert lines_of(moot, "runs") == ["start"]


def test_a_run_that_ends_with_no_daemon_is_settled_by_its_real_exit_code(moot, gate):
    script = moot.script("s", "echo start >> runs; read _ < gate; exit 7")
    moot("session", "new", "w", "--prompt", "task", "--", script)
    eventually(lambda: lines_of(moot, "runs"))
    moot.kill_daemon()
    gate()
    eventually(lambda: not moot.processes())
    moot("daemon", "start")
    assert "code 7" in reaches(moot, "w", "ended", reason="exited", unread=1).cause


@pytest.mark.parametrize("attempt", range(3))
@pytest.mark.slow_after_first
def test_a_kill_right_after_the_commit_neither_loses_nor_doubles_the_wake(moot, attempt):
    client = moot.client()
    client.new_session("w", command=[moot.script("s", "cat >> prompts")], cwd=str(moot.folder))
    pid = client.status().pid
    client.send("w", "needle")
    for _ in range(attempt * 3):  # moves the kill along the steps of the wake
        client.whoami()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))
    moot("daemon", "start")
    reaches(moot, "w", "awaiting", unread=0)
    assert lines_of(moot, "prompts").count("  | needle") == 1


def test_twenty_revivals_make_one_run_at_a_time(moot, gate):
    script = moot.script(
        "s",
        "mkdir live || echo >> overlaps\n"
        "[ -e prompts ] || read _ < gate; cat >> prompts; rmdir live",
    )
    moot("session", "new", "w", "--", script)
    moot("session", "kill", "w")
    for send in [moot.spawn("msg", "send", "w", f"m{n}", "--revive") for n in range(20)]:
        send.finish()
    gate()
    reaches(moot, "w", "awaiting", unread=0)
    handed = [line for line in lines_of(moot, "prompts") if line.startswith("  | ")]
    assert sorted(handed) == sorted(f"  | m{n}" for n in range(20))
    assert lines_of(moot, "overlaps") == []


@pytest.mark.slow
def test_a_command_that_does_not_exist_has_a_cause_and_keeps_its_mail(moot):
    notice = moot("request", "task", "--name", "w", "--", "no-such-program", code=4).json["notice"]
    assert (notice["reason"], "no-such-program" in notice["detail"]) == ("exited", True)
    session = reaches(moot, "w", "ended", unread=1, runs=4)
    assert "No such file" in session.cause


@pytest.mark.parametrize(("verb", "state"), [("stop", "awaiting"), ("kill", "ended")])
def test_a_command_that_hangs_and_ignores_signals_is_ended_with_its_children(moot, verb, state):
    moot.configure('[sessions]\nstop_grace = "200ms"')
    script = moot.script("s", "trap '' TERM INT HUP; sleep 999 & echo $$ $! > pids; wait")
    moot("session", "new", "w", "--prompt", "task", "--", script)
    pids = eventually(lambda: lines_of(moot, "pids"))[0].split()
    assert moot("session", verb, "w").json["state"] == state
    eventually(lambda: len(moot.processes()) == 1)
    assert [pid for pid in pids if is_alive(int(pid))] == []
    assert moot("msg", "list", "w").json["body"] == "task"


def test_a_flood_of_output_leaves_a_bounded_log_and_no_stragglers(moot):
    script = moot.script("s", "sleep 999 & yes flood | head -c 50000000; echo the end")
    moot("session", "new", "w", "--prompt", "task", "--", script)
    reaches(moot, "w", "awaiting", runs=1)
    assert sum(path.stat().st_size for path in (moot.home / "logs").rglob("*.log")) < 5 << 20
    logs = moot("session", "logs", "w")
    assert (logs.out[-8:], logs.error["skipped"] > 40_000_000) == ("the end\n", True)
    eventually(lambda: len(moot.processes()) == 1)


def test_a_run_whose_runner_dies_is_lost_and_its_agent_ended(moot):
    script = moot.script("s", "echo $$ $PPID > pids; exec sleep 999")
    asking = moot.spawn("request", "task", "--name", "w", "--", script)
    agent, runner = map(int, eventually(lambda: lines_of(moot, "pids"))[0].split())
    eventually(lambda: list(moot.home.glob("runs/*/group")))
    os.kill(runner, signal.SIGKILL)
    assert "lost" in asking.finish(code=4).json["notice"]["detail"]
    assert not is_alive(agent)


def test_an_interrupt_ends_the_process_before_the_next_starts(moot):
    script = moot.script(
        "s",
        "trap 'echo ended >> runs; exit 1' TERM; grep '  | ' >> runs; sleep 999 & wait",
    )
    moot("session", "new", "w", "--prompt", "first", "--", script)
    eventually(lambda: lines_of(moot, "runs"))
    moot("interrupt", "w", "second")
    eventually(lambda: len(lines_of(moot, "runs")) == 3)
    assert lines_of(moot, "runs") == ["  | first", "ended", "  | second"]


def test_the_death_of_an_external_process_ends_its_session_even_across_a_restart(moot):
    a = moot.session("a")
    process = moot.spawn("msg", "sub", "-t", "t", "--wait").process
    moot("session", "new", "b", "--pid", str(process.pid))
    asking = a.spawn("msg", "request", "b", "?")
    asking.note()
    moot("daemon", "restart")
    process.kill()
    assert str(process.pid) in asking.finish(code=4).json["notice"]["detail"]


def test_a_worker_process_that_asks_its_lead_releases_it(moot):
    moot.configure("[sessions]\nallow_commands = true")
    lead = moot.session("lead")
    script = moot.script("s", "moot msg request lead 'which?' | moot session return")
    outcome = lead("request", "task", "--", script, code=4).json
    question = outcome["notice"]["request"]
    assert (outcome["notice"]["cycle"], question["body"]) == (["lead", "worker", "lead"], "which?")
    lead("msg", "respond", question["request_id"], "the red one")
    assert "the red one" in lead("msg", "request", "--wait", outcome["request_id"]).json["answer"]
